//! Accumulated periods: how far a counter advanced from one kept sample to the next.
//!
//! That depends on the samples in between, so it takes a pass of its own in order of time. The pass
//! is made when a worker first asks.

use std::sync::OnceLock;

use foldhash::HashMap;
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags, Part, SampleType};

use crate::{EventId, Item, Profile, Resolver, Sample, Selection, Selector, Sequence};

/// The warning that goes with accumulated periods, in a report or in a file.
pub fn accumulated_warning() -> Finding {
    let message = "periods include those of dropped samples, so shares say where the counter ran \
                   and not where the matches are";
    Finding::new(Kind::AccumulatedPeriods, message)
        .remedy("leave out --accumulate-period for a profile")
}

/// A sample's place among all records, and the event that it is kept for.
type Kept = (u64, EventId);

/// One instance of an event: its input, id, CPU and thread, as far as those tell instances apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Counter(usize, EventId, Option<u64>, Option<u32>, Option<i32>);

impl Counter {
    pub fn of(sample: &Sample<'_>) -> Self {
        let (attr, input) = (sample.attr(), sample.input);
        let (per_cpu, per_thread) =
            input.health.events[sample.owner as usize].opened_per_cpu_and_thread.unwrap_or((
                true,
                attr.flags.contains(AttrFlags::ENABLE_ON_EXEC)
                    || !attr.sample_type.contains(SampleType::CPU),
            ));
        let tid = sample.task().filter(|_| per_thread).map(|(_, tid)| tid);
        Self(input.number, sample.event, sample.id(), sample.cpu().filter(|_| per_cpu), tid)
    }
}

/// What all workers of a scan share.
pub struct Accumulator<'s> {
    pub(crate) profile: &'s Profile,
    pub(crate) selection: &'s Selection,
    /// Sorted.
    periods: OnceLock<Vec<(Kept, u64)>>,
}

impl<'s> Accumulator<'s> {
    pub fn new(profile: &'s Profile, selection: &'s Selection) -> Self {
        Self { profile, selection, periods: OnceLock::new() }
    }

    fn period(&self, kept: Kept) -> Option<u64> {
        let periods = self.periods.get_or_init(|| self.add_up());
        Some(periods[periods.binary_search_by_key(&kept, |entry| entry.0).ok()?].1)
    }

    fn add_up(&self) -> Vec<(Kept, u64)> {
        let with_own_periods = Selection { accumulate: false, ..self.selection.clone() };
        let inner = Accumulator::new(self.profile, &with_own_periods);
        let new = || Steps { selector: Selector::new(&inner), steps: Vec::new() };
        let mut counts = HashMap::<Counter, u64>::default();
        let mut at_last_kept = HashMap::<(Counter, EventId), u64>::default();
        let mut periods = Vec::new();
        // A file that cannot be read fails the scan that asked, too.
        let _ = self.profile.scan_in_order(&Selection::default(), new, |worker| {
            for (counter, step) in worker.steps.drain(..) {
                let count = counts.entry(counter).or_default();
                match step {
                    Step::Advance(period) => *count = count.wrapping_add(period),
                    Step::Keep(kept) => {
                        let before = at_last_kept.insert((counter, kept.1), *count);
                        periods.push((kept, count.wrapping_sub(before.unwrap_or(0))));
                    }
                }
            }
            Ok(())
        });
        periods.sort_unstable();
        periods
    }
}

enum Step {
    Advance(u64),
    Keep(Kept),
}

struct Steps<'s> {
    selector: Selector<'s>,
    steps: Vec<(Counter, Step)>,
}

impl Sequence for Steps<'_> {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        let Item::Sample(sample) = item else { return };
        let Some(period) = sample.accumulated() else { return };
        let counter = Counter::of(sample);
        self.steps.push((counter, Step::Advance(period)));
        self.selector.select(sample, resolver, |kept, _| {
            self.steps.push((counter, Step::Keep((kept.at.order, kept.event))));
        });
    }
}

impl Sample<'_> {
    /// The count since the previous kept sample of the same counter. It includes what was dropped
    /// when the file was written.
    pub fn accumulated(&self) -> Option<u64> {
        match self.accumulator {
            Some(accumulator) => accumulator.period((self.at.order, self.event)),
            None if self.input.stores_accumulated[self.owner as usize] => {
                self.word(Part::StreamId).filter(|&stored| stored != 0).or(self.period)
            }
            None => self.period,
        }
    }
}
