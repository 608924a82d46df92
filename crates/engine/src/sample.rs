//! A sample, with what only the whole recording can say about it.

use skidless_pmu::software::BURST_SPAN;

use crate::filter::Accumulator;
use crate::{Capabilities, EventId, Input, Moment};

/// Dereferences to the record's own fields. A record that reads a group of counters gives one of
/// these for each member.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub(crate) fields: skidless_perfdata::Sample<'a>,
    /// The index in its file of the event that made the record.
    pub(crate) owner: u32,
    pub input: &'a Input,
    /// A recorded event, or one that is derived from it.
    pub event: EventId,
    /// How many events the sample stands for; times its latency, for an event that sums one.
    pub period: Option<u64>,
    pub at: Moment,
    /// `None` if the scan drops nothing.
    pub(crate) accumulator: Option<&'a Accumulator<'a>>,
}

impl Sample<'_> {
    /// Those of the event that made the record.
    #[inline]
    pub fn capabilities(&self) -> &Capabilities {
        &self.input.capabilities[self.owner as usize]
    }

    /// Whether hardware captured its address before the interrupt came. IBS's own events do so
    /// without `precise_ip`.
    #[inline]
    pub(crate) fn is_precise(&self) -> bool {
        self.attr().is_precise() || self.capabilities().trigger == crate::Trigger::Ibs
    }

    /// A number that the samples of one burst share, with well mixed bits. `None` for a sample that
    /// was drawn by itself.
    #[inline]
    pub fn burst(&self) -> Option<u64> {
        let (_, tid) = self.task().filter(|_| self.capabilities().comes_in_bursts())?;
        let word = (self.time()? / BURST_SPAN) ^ (tid as u64).rotate_right(22);
        let mix = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Some(mix(mix(word)).rotate_left(32))
    }
}

impl<'a> std::ops::Deref for Sample<'a> {
    type Target = skidless_perfdata::Sample<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.fields
    }
}
