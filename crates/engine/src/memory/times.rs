//! The time at each access of the software PMU.
//!
//! A burst shows which data an instruction touches, but not how long that takes. The timer beside it
//! measures the time at each instruction. So that time is shared among the instruction's accesses.

use foldhash::HashMap;

use crate::{Error, EventId, Fold, Profile, Resolver, Sample, Selection, Site};

/// What the periods of burst samples at each place are multiplied by.
#[derive(Default)]
pub(crate) struct AccessTimes(HashMap<(EventId, Site), f64>);

struct Sums {
    timer: EventId,
    /// The timer's by their cause, and the accesses' by their instruction.
    periods: HashMap<(EventId, Site), u64>,
}

impl Fold for Sums {
    type Part = HashMap<(EventId, Site), u64>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if (sample.event == self.timer || sample.capabilities().has_timed_accesses())
            && let Some(cause) = resolver.cause(sample)
        {
            let sum = self.periods.entry((sample.event, resolver.site(cause))).or_default();
            *sum = sum.saturating_add(sample.period.unwrap_or(0));
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.periods
    }
}

impl Profile {
    /// The timer that ran beside the bursts, if it has samples in every input that has such bursts.
    pub fn timer_of_bursts(&self) -> Option<EventId> {
        let timer = self.timer_event().filter(|it| self.event(*it).samples > 0)?;
        let is_timed = |input: &crate::Input| {
            let mut events = input.event_ids.iter().zip(&input.health.events);
            events.any(|(&event, counts)| event == timer && counts.samples > 0)
                || !input
                    .capabilities
                    .iter()
                    .any(|it| it.comes_in_bursts() && it.counts_nanoseconds)
        };
        self.inputs.iter().all(is_timed).then_some(timer)
    }

    /// Prepares [`Selection::by_measured_time`]. False if the recording has no such accesses.
    pub fn measure_accesses(&self) -> Result<bool, Error> {
        let has_accesses = self.capabilities().any(|it| it.has_timed_accesses());
        let Some(timer) = self.timer_of_bursts().filter(|_| has_accesses) else { return Ok(false) };
        if self.access_times.get().is_some() {
            return Ok(true);
        }
        let new = || Sums { timer, periods: HashMap::default() };
        let mut periods = HashMap::<_, u128>::default();
        for (key, period) in self.scan(&Selection::default(), new)?.0.into_iter().flatten() {
            *periods.entry(key).or_default() += u128::from(period);
        }
        let factors = periods.iter().filter_map(|(&(event, site), &recorded)| {
            // Without the code, no sample has a cause, and the bursts' own shares are all there is.
            self.binaries.load(site.binary).filter(|_| event != timer)?.cause_of(site.position)?;
            let measured = periods.get(&(timer, site)).copied().unwrap_or(0);
            Some(((event, site), measured as f64 / recorded.max(1) as f64))
        });
        self.access_times.get_or_init(|| AccessTimes(factors.collect()));
        Ok(true)
    }
}

impl Resolver<'_> {
    /// The nanoseconds that a sample of an access stands for.
    pub(crate) fn measured_period(&mut self, sample: &Sample<'_>) -> Option<u64> {
        let site = self.cause(sample).map(|id| self.site(id));
        let event = self.profile.recorded_event(sample.event);
        let times = self.profile.access_times.get().zip(site);
        match times.and_then(|(times, site)| times.0.get(&(event, site))) {
            Some(factor) => Some((sample.period? as f64 * factor).round() as u64),
            None => sample.period,
        }
    }
}
