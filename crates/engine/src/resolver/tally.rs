//! How far the stacks of a scan can be believed.

use std::collections::BTreeMap;

use crate::{BinaryId, Cut};

#[derive(Clone, Debug, Default)]
pub struct StackTally {
    /// Stacks of which [`crate::Resolver::cut`] was asked.
    pub judged: u64,
    /// By the reason, and the binary in which the walk went wrong.
    pub cut: BTreeMap<(Cut, Option<BinaryId>), u64>,
    /// They have more frames than [`crate::Options::max_stack`].
    pub shortened: u64,
    /// They reach their root, but skip the caller of a function without a frame pointer.
    pub with_gaps: u64,
    /// They were unwound by a frame pointer where there were no tables.
    pub guessed: u64,
    /// A field took its value from beyond a gap.
    pub doubtful_callers: u64,
    /// A field took its value from a precise sample's stack, which began after the function returned.
    pub late_callers: u64,
}

impl StackTally {
    pub(crate) fn merge(&mut self, other: Self) {
        self.judged += other.judged;
        for (reason, count) in other.cut {
            *self.cut.entry(reason).or_default() += count;
        }
        self.shortened += other.shortened;
        self.with_gaps += other.with_gaps;
        self.guessed += other.guessed;
        self.doubtful_callers += other.doubtful_callers;
        self.late_callers += other.late_callers;
    }
}
