//! The time under each of the software PMU's calls.
//!
//! A burst shows the arguments at a call site, but seldom a long call's start or end. The stacks of
//! the timer measure the time under each site. So that time is shared among the site's calls.

use foldhash::HashMap;
use skidless_engine::{Error, EventId, Field, Fold, Frame, Key, Profile, Resolver, Sample};
use skidless_engine::{Selection, Site};
use skidless_perfdata::SampleType;
use skidless_pmu::software::{CallWeights, Product};

/// A site that took over this many times what its calls in bursts account for has other, longer calls.
const LARGEST_FACTOR: f64 = 3.0;
/// A function that is twice on the stack for one part in this many of its time is recursive.
const RECURSIVE: u64 = 10;

/// `None` for any other sample.
pub(super) fn weights_of(sample: &Sample<'_>) -> Option<CallWeights> {
    let is_call = sample.capabilities().emulated == Some(Product::Calls);
    CallWeights::parse(sample.raw().filter(|_| is_call)?)
}

/// What the timer says of a function whose calls are in bursts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Measured {
    /// From 0 to 1: the share of its time that is in calls like those that the bursts saw.
    pub seen: f64,
    /// The share of all CPU time that one nanosecond of those calls stands for.
    pub cpu_share: Option<f64>,
    /// Then a call's time leaves out its callees', which would count many times.
    pub is_recursive: bool,
}

/// What nanoseconds are added up for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sum {
    /// The timer's, by each return address or function that is on the stack.
    Under(Site),
    In(Key),
    InTwice(Key),
    /// The bursts', with the callees, by the return address and whether the call was unfinished.
    Drawn(Key, Option<Site>, bool),
    /// The bursts', without the callees.
    Own(Key),
}

#[derive(Default)]
pub(super) struct CallTimes {
    /// For the calls that returned within their bursts, and for those that did not.
    factors: HashMap<Site, [f64; 2]>,
    functions: HashMap<Key, Measured>,
}

struct Adder {
    timer: EventId,
    function: Field,
    sums: HashMap<Sum, u64>,
    frames: Vec<Frame>,
    on_stack: HashMap<Sum, u32>,
}

impl Fold for Adder {
    type Part = HashMap<Sum, u64>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let (period, sums) = (sample.period.unwrap_or(0), &mut self.sums);
        let mut add = |sum, time| {
            _ = sums.entry(sum).and_modify(|it| *it = it.saturating_add(time)).or_insert(time)
        };
        if sample.event == self.timer {
            resolver.call_path(sample, &mut self.frames);
            for &frame in &self.frames {
                let function = Sum::In(self.function.read_frame(frame, resolver));
                let site = frame.site.map(|id| Sum::Under(resolver.site(id)));
                site.into_iter()
                    .chain([function])
                    .for_each(|it| *self.on_stack.entry(it).or_default() += 1);
            }
            for (sum, count) in self.on_stack.drain() {
                add(sum, period);
                if let (Sum::In(function), 2..) = (sum, count) {
                    add(Sum::InTwice(function), period);
                }
            }
        } else if let Some((weights, entry)) = weights_of(sample).zip(resolver.frame(sample)) {
            let function = self.function.read_frame(entry, resolver);
            let site = resolver.caller(sample).and_then(|it| it.site).map(|id| resolver.site(id));
            add(Sum::Drawn(function, site, weights.is_unfinished), weights.time.max(1));
            add(Sum::Own(function), period);
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.sums
    }
}

/// From the time under a site, and that of its calls in bursts.
fn factors(measured: f64, [returned, unfinished]: [f64; 2]) -> [f64; 2] {
    match measured / (returned + unfinished) {
        // Time that the bursts did not account for is in the calls whose end they did not reach.
        factor if factor > 1.0 && unfinished > 0.0 => [1.0, (measured - returned) / unfinished],
        factor => [factor.min(LARGEST_FACTOR); 2],
    }
}

impl CallTimes {
    /// Without the timer's stacks, the bursts' own shares stand.
    pub fn of(profile: &Profile) -> Result<Self, Error> {
        let has_calls = profile.capabilities().any(|it| it.emulated == Some(Product::Calls));
        let Some(timer) = profile.timer_of_bursts().filter(|_| has_calls) else {
            return Ok(Self::default());
        };
        let (parts, tally) = profile.scan(&Selection::default(), || {
            let (sums, frames, on_stack) = Default::default();
            Adder { timer, function: Field::known("sym"), sums, frames, on_stack }
        })?;
        let mut sums = HashMap::<Sum, u64>::default();
        for (sum, time) in parts.into_iter().flatten() {
            sums.entry(sum).and_modify(|it| *it = it.saturating_add(time)).or_insert(time);
        }
        let has_stacks = profile.event(timer).attr.sample_type.contains(SampleType::CALLCHAIN);
        let all = tally.events[timer.0 as usize];
        Ok(Self::from_sums(
            &sums,
            has_stacks.then_some(all.period),
            all.period / all.samples.max(1),
        ))
    }

    fn from_sums(sums: &HashMap<Sum, u64>, cpu_time: Option<u64>, timer_period: u64) -> Self {
        let sum = |key| sums.get(&key).copied().unwrap_or(0);
        let calls = || {
            sums.iter().filter_map(|(key, &time)| match *key {
                Sum::Drawn(function, site, is_unfinished) => Some((
                    function,
                    site.filter(|_| cpu_time.is_some()),
                    usize::from(is_unfinished),
                    time,
                )),
                _ => None,
            })
        };
        let mut drawn = HashMap::<Site, [u128; 2]>::default();
        for (_, site, kind, time) in calls() {
            site.inspect(|&site| drawn.entry(site).or_default()[kind] += u128::from(time));
        }
        let all_drawn = |site: &Site| drawn[site].iter().sum::<u128>() as f64;
        // A site that no sample found may still have had half of the timer's period.
        let under = |site: &Site| {
            (sum(Sum::Under(*site)) as f64).max(all_drawn(site).min(timer_period as f64 / 2.0))
        };
        let factors = drawn
            .iter()
            .map(|(site, times)| (*site, factors(under(site), times.map(|it| it as f64))));
        let factors = HashMap::from_iter(factors);
        // What each function's calls stand for, and its part of the time under their sites. A function
        // that ends in a tail call is on no stack for most of that.
        let mut times = HashMap::<Key, [u128; 2]>::default();
        for (function, site, kind, time) in calls() {
            let scales =
                site.map_or([1.0; 2], |it| [factors[&it][kind], under(&it) / all_drawn(&it)]);
            let sums = times.entry(function).or_default().iter_mut();
            sums.zip(scales).for_each(|(sum, scale)| *sum += (time as f64 * scale) as u128);
        }
        let measure = |(function, [seen, under_sites]): (Key, [u128; 2])| {
            let on_stack = sum(Sum::In(function));
            let is_recursive = sum(Sum::InTwice(function)) > on_stack / RECURSIVE;
            let (seen, all) = match is_recursive {
                true => (sum(Sum::Own(function)).into(), on_stack.into()),
                false => (seen, under_sites.max(on_stack.into())),
            };
            let (seen, all) = (seen.max(1) as f64, all.max(1) as f64);
            let cpu_share = cpu_time.map(|cpu_time| (all / cpu_time as f64).min(1.0) / seen);
            let seen = if is_recursive { 1.0 } else { (seen / all).min(1.0) };
            (function, Measured { seen, cpu_share, is_recursive })
        };
        Self { factors, functions: times.into_iter().map(measure).collect() }
    }

    pub fn measured(&self, function: Key) -> Option<Measured> {
        self.functions.get(&function).copied()
    }

    /// The nanoseconds that a call from `site` stands for. `None` for those of its period.
    pub fn time(&self, weights: CallWeights, function: Key, site: Option<Site>) -> Option<u64> {
        let factors = site.and_then(|it| self.factors.get(&it)).unwrap_or(&[1.0; 2]);
        let time = weights.time.max(1) as f64 * factors[usize::from(weights.is_unfinished)];
        self.measured(function).is_none_or(|it| !it.is_recursive).then_some(time as u64)
    }
}
