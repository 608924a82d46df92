//! One thread's waits that were not seen, by their length.
//!
//! The chance of seeing a wait grows with its length. So time may pass only between waits of nearly
//! the same length, or the longer would take that of the shorter.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use crate::watch::Look;

const MILLISECOND: u64 = 1_000_000;
/// So lengths in one class differ by less than a fifth.
const CLASSES_FOR_DOUBLING: u32 = 4;
/// How long unseen waits are kept for the next look at their class, and how many classes away the
/// look may be that they go to after that. Those without any look have no known place.
const FALLBACKS: [(u64, u32); 2] =
    [(200 * MILLISECOND, 1), (5000 * MILLISECOND, CLASSES_FOR_DOUBLING - 1)];
/// A look holds a whole stack, so it is not kept for ever.
const LONGEST_KEPT: u64 = 20_000 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Amount {
    pub nanoseconds: u64,
    pub elapsed: u64,
    pub count: u64,
    pub longest: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.nanoseconds += other.nanoseconds;
        self.elapsed += other.elapsed;
        self.count += other.count;
        self.longest = self.longest.max(other.longest);
    }
}

#[derive(Default)]
pub(super) struct Classes {
    /// Each with the time at which the first of them ended.
    unseen: BTreeMap<u32, (Amount, u64)>,
    last_looks: BTreeMap<u32, Arc<Look>>,
}

fn class_of(length: u64) -> u32 {
    ((length as f64).log2() * f64::from(CLASSES_FOR_DOUBLING)) as u32
}

impl Classes {
    pub fn add_unseen(&mut self, wait: Amount, time: u64) {
        self.unseen.entry(class_of(wait.longest)).or_insert((Amount::default(), time)).0 += wait;
    }

    /// Gives the unseen waits that go to this one.
    pub fn add_seen(&mut self, length: u64, look: &Arc<Look>) -> Amount {
        self.last_looks.insert(class_of(length), Arc::clone(look));
        let unseen = self.unseen.remove(&class_of(length)).unwrap_or_default().0;
        Amount { longest: 0, ..unseen }
    }

    /// Takes the unseen waits that have been kept for long enough, or `all`, each with its look.
    pub fn take_due(&mut self, time: u64, all: bool) -> Vec<(Amount, Option<Arc<Look>>)> {
        let mut due = Vec::new();
        self.unseen.retain(|&own, &mut (unseen, since)| {
            let has_waited = |patience| all || time.saturating_sub(since) > patience;
            let Some(&(_, reach)) = FALLBACKS.iter().rfind(|it| has_waited(it.0)) else {
                return true;
            };
            let near = self.last_looks.range(own.saturating_sub(reach)..=own + reach);
            match near.min_by_key(|it| it.0.abs_diff(own)) {
                Some((_, look)) => {
                    due.push((Amount { longest: 0, ..unseen }, Some(Arc::clone(look))))
                }
                None if has_waited(FALLBACKS[1].0) => due.push((unseen, None)),
                None => return true,
            }
            false
        });
        self.last_looks.retain(|_, look| look.began + LONGEST_KEPT > time);
        due
    }
}
