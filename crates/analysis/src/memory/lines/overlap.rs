//! When threads used a line at the same time, for recordings that have no snoops.

use std::ops::RangeInclusive;

use skidless_engine::Weight;

/// What a thread did with the line.
pub(super) const READ: u64 = 1;
pub(super) const MAYBE_WRITTEN: u64 = 2;
/// The software PMU saw another thread change the line while this one was held.
pub(super) const CHANGED: u64 = 3;

/// Fewer bursts may have met a thread's start or a hand-over.
const FEWEST_CHANGES: usize = 3;
/// The nanoseconds around such a burst for which the line counts as contended.
const AROUND_CHANGE: u64 = 50_000_000;

/// The time, the thread and what it did, in that order.
pub(super) type Use = ([u64; 3], Weight);

/// In order, and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Times(Vec<(u64, u64)>);

impl Times {
    pub fn always() -> Self {
        Self(vec![(0, u64::MAX)])
    }

    pub fn contains(&self, time: u64) -> bool {
        self.0.get(self.0.partition_point(|span| span.1 < time)).is_some_and(|span| span.0 <= time)
    }

    /// It must not end before any earlier span.
    fn add(&mut self, span: RangeInclusive<u64>) {
        let mut start = *span.start();
        while let Some(joined) = self.0.pop_if(|last| last.1 >= start) {
            start = start.min(joined.0);
        }
        self.0.push((start, *span.end()));
    }

    pub fn around_changes(uses: &[Use]) -> Self {
        let (mut times, changes) = (Self::default(), uses.iter().filter(|it| it.0[2] == CHANGED));
        if changes.clone().count() >= FEWEST_CHANGES {
            for &([time, ..], _) in changes {
                times.add(time.saturating_sub(AROUND_CHANGE)..=time.saturating_add(AROUND_CHANGE));
            }
        }
        times
    }

    /// Around where a thread uses the line again within `window`, another has used it in between, and some
    /// thread may have written. A line that is only handed over does not come back so soon.
    pub fn of_turns(uses: &[Use], window: u64) -> Self {
        let (mut times, mut last) = (Self::default(), foldhash::HashMap::default());
        if uses.iter().all(|it| it.0[2] == READ) {
            return times;
        }
        for (index, &([time, thread, _], _)) in uses.iter().enumerate() {
            if let Some((before, since)) = last.insert(thread, (index, time))
                && before + 1 < index
                && time - since <= window
            {
                times.add(since.saturating_sub(window)..=time.saturating_add(window));
            }
        }
        times
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(uses: &[(u64, u64)]) -> Vec<(u64, u64)> {
        let write =
            |&(time, thread): &(u64, u64)| ([time, thread, MAYBE_WRITTEN], Weight::default());
        Times::of_turns(&Vec::from_iter(uses.iter().map(write)), 10).0
    }

    #[test]
    fn only_threads_that_take_quick_turns_overlap() {
        assert_eq!(turns(&[(0, 1), (1, 1), (2, 2), (3, 2), (4, 3)]), []);
        assert_eq!(turns(&[(0, 1), (1, 2), (20, 2), (21, 1)]), []);
        assert_eq!(turns(&[(0, 1), (1, 2), (2, 1), (3, 2), (50, 2)]), [(0, 13)]);
    }
}
