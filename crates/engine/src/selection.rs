//! Which samples a scan delivers, and as which events.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use crate::Rule;
use crate::filter::{Accumulator, Evaluator, Filter};
use crate::ibs::{Bundle, BundleWeight, Bundler};
use crate::index::Block;
use crate::{EventId, Fading, Field, Key, Profile, Resolver, Sample, Weight};

/// Nanoseconds.
pub type TimeSpan = RangeInclusive<u64>;

/// The default selects every sample, as its recorded event.
#[derive(Clone, Default)]
pub struct Selection {
    /// If there are any, a sample outside all of them counts nowhere.
    pub times: Vec<TimeSpan>,
    /// The same for CPUs.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// A sample that fails it counts nowhere either.
    pub filter: Option<Filter>,
    /// A sample whose field has none of the values is hidden, and still counts in the totals.
    pub lists: Vec<(Field, Vec<String>)>,
    /// A sample is delivered once for each of these that it belongs to. `None` is the recorded ones.
    pub events: Option<Vec<EventId>>,
    /// Whether samples are delivered with their accumulated periods instead of their own.
    pub accumulate: bool,
    /// Whether the parts of `wall-time` were selected only for its sake.
    pub only_wall_time: bool,
    /// Whether each period of time is divided among the threads that shared it.
    pub latency: bool,
    /// Whether the software PMU's accesses stand for the time that [`Profile::measure_accesses`] found.
    pub by_measured_time: bool,
    /// Makes older samples weigh less.
    pub fading: Option<Fading>,
}

impl Selection {
    pub fn has_time(&self, time: u64) -> bool {
        self.times.is_empty() || self.times.iter().any(|span| span.contains(&time))
    }

    pub fn has_cpu(&self, cpu: Option<u32>) -> bool {
        self.cpus.is_empty() || cpu.is_some_and(|cpu| self.cpus.iter().any(|it| it.contains(&cpu)))
    }

    /// Whether samples are delivered as this event.
    pub fn has_event(&self, profile: &Profile, event: EventId) -> bool {
        match &self.events {
            Some(events) => events.contains(&event),
            None => profile.derivation(event).is_none(),
        }
    }

    pub fn is_everything(&self) -> bool {
        let Self { times, cpus, filter, lists, events, accumulate, latency, .. } = self;
        (times.is_empty() && cpus.is_empty() && lists.is_empty())
            && (filter.is_none() && events.is_none() && !accumulate && !latency)
    }

    pub(crate) fn may_include(&self, block: &Block) -> bool {
        let (earliest, latest) = (block.earliest.time, block.latest.time);
        let overlaps = |span: &TimeSpan| *span.start() <= latest && earliest <= *span.end();
        // Blocks have time 0 in a recording whose side-band has no times.
        self.times.is_empty() || earliest == 0 || self.times.iter().any(overlaps)
    }
}

/// What becomes of the samples of one recorded event.
struct Route<'s> {
    itself: bool,
    catalogue: Option<Box<Bundler>>,
    /// Each with its condition, unless it takes every sample.
    defined: Vec<(EventId, Option<Evaluator<'s>>)>,
}

impl<'s> Route<'s> {
    /// `None` if nothing does.
    fn new(recorded: EventId, profile: &'s Profile, selection: &Selection) -> Option<Self> {
        let is_wanted = |event| selection.has_event(profile, event);
        let defined =
            Vec::from_iter(profile.derived_events().filter_map(|derived| match derived {
                (id, base, Rule::Defined(filter)) if base == recorded && is_wanted(id) => {
                    Some((id, Some(Evaluator::new(filter))))
                }
                (id, base, Rule::OffCpu) if base == recorded && is_wanted(id) => Some((id, None)),
                _ => None,
            }));
        let catalogue = Bundler::new(profile, recorded, is_wanted).map(Box::new);
        let itself = is_wanted(recorded);
        (itself || catalogue.is_some() || !defined.is_empty()).then_some(Self {
            itself,
            catalogue,
            defined,
        })
    }
}

/// Takes a sample as one event, or with a bundle of the catalogue's.
pub(crate) type Receiver<'r> =
    dyn FnMut(&Sample<'_>, Option<(Bundle, BundleWeight)>, &mut Resolver<'_>) + 'r;

/// A worker's use of a selection.
pub struct Selector<'s> {
    accumulator: &'s Accumulator<'s>,
    pub(crate) selects_all: bool,
    filter: Option<Evaluator<'s>>,
    /// For each list, whether it has a key's value.
    listed: Vec<HashMap<Key, bool>>,
    /// By recorded event.
    routes: Vec<Option<Route<'s>>>,
    /// What has yet to be added to the tally; `None` if the receiver takes no bundles.
    bundles: Option<HashMap<Bundle, BundleWeight>>,
}

impl<'s> Selector<'s> {
    pub fn new(accumulator: &'s Accumulator<'s>) -> Self {
        let Accumulator { profile, selection, .. } = *accumulator;
        let recorded = (0..profile.events.list.len() as u32).map(EventId);
        Self {
            accumulator,
            selects_all: selection.is_everything()
                && !selection.by_measured_time
                && selection.fading.is_none(),
            filter: selection.filter.as_ref().map(Evaluator::new),
            listed: vec![HashMap::default(); selection.lists.len()],
            routes: recorded.map(|event| Route::new(event, profile, selection)).collect(),
            bundles: None,
        }
    }

    /// After this, [`Self::tally_bundles`] must end the work.
    pub(crate) fn deliver_bundles(&mut self) {
        let Selection { accumulate, fading, .. } = self.accumulator.selection;
        self.bundles = (!accumulate && fading.is_none()).then(HashMap::default);
    }

    pub(crate) fn tally_bundles(self, resolver: &mut Resolver<'_>) {
        for (Bundle { recorded, members }, weight) in self.bundles.into_iter().flatten() {
            let bundlers = self.routes[recorded.0 as usize].iter().flat_map(|it| &it.catalogue);
            for (event, weight) in bundlers.flat_map(|bundler| bundler.expand(members, weight)) {
                resolver.tally.events[event.0 as usize] += weight;
            }
        }
    }

    /// Gives `receive` a sample of a recorded event once for each event that it is selected as.
    pub fn select(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        mut receive: impl FnMut(&Sample<'_>, &mut Resolver<'_>),
    ) {
        self.route(sample, resolver, &mut |sample, _, resolver| receive(sample, resolver));
    }

    pub(crate) fn route(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        receive: &mut Receiver<'_>,
    ) {
        if self.routes[sample.event.0 as usize].is_none() || !self.counts(sample, resolver) {
            return;
        }
        let (is_shown, accumulator) = (self.shows(sample, resolver), self.accumulator);
        let Some(route) = &mut self.routes[sample.event.0 as usize] else { return };
        let mut delivery = Delivery { accumulator, is_shown, receive, events: 0 };
        if route.itself {
            delivery.send(sample, sample.event, sample.period, resolver);
        }
        if let Some(bundler) = &route.catalogue
            && let Some(registers) = sample.ibs()
            && let Some((bundle, weight)) = bundler.bundle(&registers, Weight::of(sample))
        {
            if let Some(bundles) = &mut self.bundles {
                *bundles.entry(bundle).or_default() += weight;
                delivery.send_bundle(sample, (bundle, weight), resolver);
            } else {
                for (event, weight) in bundler.expand(bundle.members, weight) {
                    delivery.send(sample, event, Some(weight.period), resolver);
                }
            }
        }
        for (event, evaluator) in &mut route.defined {
            if evaluator.as_mut().is_none_or(|it| it.matches(sample, resolver)) {
                delivery.send(sample, *event, sample.period, resolver);
            }
        }
        resolver.tally.kept += u64::from(is_shown && delivery.events > 0);
        resolver.tally.repeats += delivery.events.saturating_sub(1);
    }

    fn counts(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
        let selection = self.accumulator.selection;
        // A wait may reach into the selected time from outside it.
        let is_judged_later = selection.times.is_empty() || sample.capabilities().waits.is_some();
        (is_judged_later || selection.has_time(sample.time().unwrap_or(sample.at.time)))
            && (selection.cpus.is_empty() || selection.has_cpu(sample.cpu()))
            && self.filter.as_mut().is_none_or(|filter| filter.matches(sample, resolver))
    }

    fn shows(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
        let mut lists = self.accumulator.selection.lists.iter().zip(&mut self.listed);
        lists.all(|((field, values), listed)| {
            let key = field.read(sample, resolver);
            *listed
                .entry(key)
                .or_insert_with(|| values.iter().any(|it| resolver.profile.is_named(key, it)))
        })
    }
}

/// One sample on its way to its events.
struct Delivery<'d, 'r> {
    accumulator: &'d Accumulator<'d>,
    is_shown: bool,
    receive: &'d mut Receiver<'r>,
    events: u64,
}

impl Delivery<'_, '_> {
    #[inline]
    fn send(
        &mut self,
        sample: &Sample<'_>,
        event: EventId,
        period: Option<u64>,
        resolver: &mut Resolver<'_>,
    ) {
        let mut sample = Sample { event, period, accumulator: Some(self.accumulator), ..*sample };
        let selection = self.accumulator.selection;
        if selection.by_measured_time && sample.capabilities().has_timed_accesses() {
            sample.period = resolver.measured_period(&sample);
        }
        if selection.latency || sample.capabilities().waits.is_some() {
            let Some(period) = selection.period_in_time(&sample, resolver) else { return };
            sample.period = period;
        }
        if selection.accumulate {
            // A hidden sample's period is part of the next shown one's.
            sample.period = if self.is_shown { sample.accumulated() } else { Some(0) };
        }
        if let Some(fading) = &selection.fading {
            sample.period = Some(fading.period(&sample));
        }
        self.events += 1;
        resolver.tally.events[event.0 as usize] += Weight::of(&sample);
        if self.is_shown {
            (self.receive)(&sample, None, resolver);
        }
    }

    #[inline]
    fn send_bundle(
        &mut self,
        sample: &Sample<'_>,
        bundle: (Bundle, BundleWeight),
        resolver: &mut Resolver<'_>,
    ) {
        self.events += u64::from(bundle.0.members.count_ones());
        if self.is_shown {
            (self.receive)(sample, Some(bundle), resolver);
        }
    }
}
