//! The time under each of the software PMU's calls.
//!
//! A burst shows the arguments at a call site, but seldom a long call's end. The stacks of the timer
//! measure the time under each site. So that time is shared among the site's calls.

use foldhash::HashMap;
use skidless_engine::{Error, EventId, Fold, Profile, Resolver, Sample, Selection, Site, SiteId};
use skidless_perfdata::SampleType;
use skidless_pmu::software::{CallWeights, Product};

/// `None` for any other sample.
pub(super) fn weights_of(sample: &Sample<'_>) -> Option<CallWeights> {
    CallWeights::parse(
        sample.raw().filter(|_| sample.capabilities().emulated == Some(Product::Calls))?,
    )
}

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
struct Times {
    measured: u64,
    /// By the bursts: of the calls that returned, and of those that did not.
    drawn: [u64; 2],
}

/// By return address. Without the timer's stacks it is empty, and the bursts' own shares stand.
#[derive(Default)]
pub(super) struct CallTimes {
    sites: HashMap<Site, Times>,
    /// A site that no sample found may still have had half of this.
    timer_period: u64,
    /// That of the whole recording.
    pub cpu_time: Option<u64>,
}

struct Sums {
    timer: EventId,
    sites: HashMap<SiteId, Times>,
    callers: Vec<SiteId>,
}

impl Fold for Sums {
    type Part = Vec<(Site, Times)>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if sample.event == self.timer {
            self.callers.clear();
            self.callers.extend(resolver.stack(sample).iter().filter_map(|frame| frame.site));
            self.callers.sort_unstable_by_key(|site| site.index());
            self.callers.dedup();
            for &site in &self.callers {
                let sum = &mut self.sites.entry(site).or_default().measured;
                *sum = sum.saturating_add(sample.period.unwrap_or(0));
            }
        } else if let Some(weights) = weights_of(sample)
            && let Some(site) = resolver.caller(sample).and_then(|frame| frame.site)
        {
            let sum =
                &mut self.sites.entry(site).or_default().drawn[usize::from(weights.is_unfinished)];
            *sum = sum.saturating_add(weights.time.max(1));
        }
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Self::Part {
        self.sites.into_iter().map(|(id, times)| (resolver.site(id), times)).collect()
    }
}

impl CallTimes {
    pub fn of(profile: &Profile) -> Result<Self, Error> {
        let has_calls = profile.capabilities().any(|it| it.emulated == Some(Product::Calls));
        let has_stacks =
            |it: &EventId| profile.event(*it).attr.sample_type.contains(SampleType::CALLCHAIN);
        let Some(timer) = profile.timer_of_bursts().filter(|_| has_calls).filter(has_stacks) else {
            return Ok(Self::default());
        };
        let new = || Sums { timer, sites: HashMap::default(), callers: Vec::new() };
        let (parts, tally) = profile.scan(&Selection::default(), new)?;
        let mut sites = HashMap::<Site, Times>::default();
        for (site, Times { measured, drawn }) in parts.into_iter().flatten() {
            let sum = sites.entry(site).or_default();
            sum.measured = sum.measured.saturating_add(measured);
            sum.drawn = [0, 1].map(|kind| sum.drawn[kind].saturating_add(drawn[kind]));
        }
        let all = tally.events[timer.0 as usize];
        Ok(Self {
            sites,
            timer_period: all.period / all.samples.max(1),
            cpu_time: Some(all.period),
        })
    }

    /// The nanoseconds that a call from `site` stands for, with its callees.
    pub fn time(&self, weights: CallWeights, site: Option<Site>) -> u64 {
        let Some(Times { measured, drawn }) = site.and_then(|it| self.sites.get(&it)) else {
            return weights.time;
        };
        let [returned, unfinished] = drawn.map(|it| it as f64);
        let unseen = (returned + unfinished).min(self.timer_period as f64 / 2.0);
        let factor = (*measured as f64).max(unseen) / (returned + unfinished).max(1.0);
        // Time that the bursts did not account for is in the calls whose end they did not reach.
        let factor = match weights.is_unfinished {
            _ if factor <= 1.0 || unfinished == 0.0 => factor,
            true => (*measured as f64 - returned) / unfinished,
            false => 1.0,
        };
        (weights.time.max(1) as f64 * factor) as u64
    }
}
