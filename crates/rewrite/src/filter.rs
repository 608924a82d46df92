//! A recording with only the selected samples, and with derived events as events of its own.
//!
//! Every event of the output accounts for the whole of the event that it came from: its samples and
//! its dropped samples add up to that one's, and so do the periods.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_engine::filter::{Accumulator, accumulated_warning};
use skidless_engine::{EventId, Fold, Profile, Resolver, Sample, Selection, Selector, Weight};
use skidless_perfdata::{Note, SampleType};

use crate::rewriter::Rewriter;
use crate::write::{self, Change};
use crate::{Error, OutputFile, Written, plan};

/// What became of the samples that an event of the output was chosen from.
pub struct Outcome {
    pub event: String,
    pub kept: u64,
    pub dropped: u64,
}

/// Writes `output`. Events that had no samples to choose from have no outcome.
pub fn filter(
    profile: &Profile,
    selection: &Selection,
    output: OutputFile,
) -> Result<(Written, Vec<Outcome>), Error> {
    let (mut rewriter, accumulator) = (plan::of(profile)?, Accumulator::new(profile, selection));
    let weights = Weights::scan(&rewriter, &accumulator, selection.accumulate)?;
    let sources = sources(&rewriter);
    let is_stale = |note: &Note| {
        [Note::DROPPED_PERIOD, Note::ACCUMULATED_IN_STREAM_ID].contains(&&*note.key)
            || (note.key == Note::PSEUDO_EVENTS && selection.events.is_some())
    };
    rewriter.notes.retain(|note| !is_stale(note));
    let mut plan =
        Plan { rewriter, selection, weights, places: HashMap::default(), outcomes: Vec::new() };
    sources.iter().for_each(|(&place, source)| plan.divide(place, source));
    let Plan { mut rewriter, places, outcomes, .. } = plan;
    let (warning, notes) = (accumulated_warning(), &mut rewriter.notes);
    let is_noted = notes.iter().filter_map(Note::as_finding).any(|it| it.kind == warning.kind);
    if selection.accumulate && !is_noted {
        notes.push(Note::finding(rewriter.events[0].ids[0], &warning));
    }
    let (written, _) = write::one(&rewriter, output, || {
        let (mut selector, places) = (Selector::new(&accumulator), &places);
        move |sample, resolver, out| {
            let from = out.event_of(sample);
            selector.select(sample, resolver, |kept, resolver| {
                let (place, stores) = places[&(from, kept.event)];
                let stream_id = stores.then(|| kept.accumulated().unwrap_or(0));
                out.write(
                    kept,
                    Change { event: Some(place), stream_id, callchain: None },
                    resolver,
                );
            });
        }
    })?;
    Ok((written, outcomes))
}

/// An event of the input, with what earlier filters took from it.
struct Source {
    event: EventId,
    dropped_samples: u64,
    dropped_period: Option<u64>,
    stores_accumulated: bool,
}

/// Gives the recorded events by their places.
fn sources(rewriter: &Rewriter<'_>) -> BTreeMap<usize, Source> {
    let mut sources = BTreeMap::new();
    for (input, translation) in rewriter.profile.inputs.iter().zip(&rewriter.translations) {
        for (index, &event) in input.event_ids.iter().enumerate() {
            let new = Source {
                event,
                dropped_samples: 0,
                dropped_period: Some(0),
                stores_accumulated: false,
            };
            let source = sources.entry(translation.place(input, index)).or_insert(new);
            source.dropped_samples =
                source.dropped_samples.saturating_add(input.health.events[index].filtered);
            let periods = source.dropped_period.zip(input.dropped_period(index));
            source.dropped_period = periods.map(|(sum, more)| sum.saturating_add(more));
            source.stores_accumulated |=
                input.notes_on(index, Note::ACCUMULATED_IN_STREAM_ID).next().is_some();
        }
    }
    sources
}

/// The weights of all samples and of the kept ones, by the place of the recorded event.
#[derive(Default)]
struct Weights {
    all: HashMap<usize, Weight>,
    /// A sample that sums a latency counts here with its own period.
    kept: HashMap<(usize, EventId), Weight>,
}

struct WeightsFold<'s> {
    rewriter: &'s Rewriter<'s>,
    selector: Selector<'s>,
    accumulates: bool,
    weights: Weights,
}

impl Fold for WeightsFold<'_> {
    type Part = Weights;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let place = self.rewriter.translations[sample.input.number].events[&sample.event];
        *self.weights.all.entry(place).or_default() += Weight::of(sample);
        self.selector.select(sample, resolver, |kept, _| {
            *self.weights.kept.entry((place, kept.event)).or_default() +=
                Weight::of(if self.accumulates { kept } else { sample });
        });
    }

    fn finish(self, _: &mut Resolver<'_>) -> Weights {
        self.weights
    }
}

impl Weights {
    fn scan(
        rewriter: &Rewriter<'_>,
        accumulator: &Accumulator<'_>,
        accumulates: bool,
    ) -> Result<Self, Error> {
        let new = || WeightsFold {
            rewriter,
            selector: Selector::new(accumulator),
            accumulates,
            weights: Self::default(),
        };
        let mut sum = Self::default();
        for part in rewriter.profile.scan(&Selection::default(), new)?.0 {
            part.all.into_iter().for_each(|(key, it)| *sum.all.entry(key).or_default() += it);
            part.kept.into_iter().for_each(|(key, it)| *sum.kept.entry(key).or_default() += it);
        }
        Ok(sum)
    }
}

/// Where the samples go that come from a place and are selected as an event, and whether they hold
/// their accumulated periods there.
type Places = HashMap<(usize, EventId), (usize, bool)>;

struct Plan<'p> {
    rewriter: Rewriter<'p>,
    selection: &'p Selection,
    weights: Weights,
    places: Places,
    outcomes: Vec<Outcome>,
}

impl Plan<'_> {
    /// The first of a source's events takes its place, and so keeps its losses. A source that is not
    /// selected at all stays, to say that its samples were dropped.
    fn divide(&mut self, from: usize, source: &Source) {
        let profile = self.rewriter.profile;
        let derived = profile.derived_events().filter(|it| it.1 == source.event).map(|it| it.0);
        let mut events = Vec::from_iter([source.event].into_iter().chain(derived));
        events.retain(|&event| self.selection.has_event(profile, event));
        let (&first, others) = events.split_first().unwrap_or((&source.event, &[]));
        for &event in others {
            let place = self.rewriter.add_event(from, &profile.event(event).name);
            self.rewriter.filtered.insert(place, source.dropped_samples);
            self.account((from, event), place, source);
        }
        self.rewriter.events[from].name = Some(profile.event(first).name.clone());
        self.account((from, first), from, source);
    }

    fn account(&mut self, (from, event): (usize, EventId), place: usize, source: &Source) {
        let Self { rewriter, weights, .. } = self;
        let all = weights.all.get(&from).copied().unwrap_or_default();
        let kept = weights.kept.get(&(from, event)).copied().unwrap_or_default();
        let dropped = all.samples.saturating_sub(kept.samples);
        let filtered = rewriter.filtered.entry(place).or_default();
        *filtered = filtered.saturating_add(dropped);
        if all.samples > 0 {
            let event = rewriter.profile.event(event).name.clone();
            self.outcomes.push(Outcome { event, kept: kept.samples, dropped });
        }

        let (accumulates, sums) =
            (self.selection.accumulate, rewriter.profile.has_own_periods(event));
        let stores = source.stores_accumulated || (!accumulates && (dropped > 0 || sums));
        let output = &mut rewriter.events[place];
        if accumulates || sums {
            output.attr.sample_type |= SampleType::PERIOD;
        }
        let note = |key: &str, value| Note { event_id: output.ids[0], key: key.into(), value };
        if let Some(before) =
            source.dropped_period.filter(|_| dropped > 0 || source.dropped_samples > 0)
        {
            let period = all.period.saturating_add(before).saturating_sub(kept.period);
            rewriter.notes.push(note(Note::DROPPED_PERIOD, period.to_string()));
        }
        if stores {
            rewriter.notes.push(note(Note::ACCUMULATED_IN_STREAM_ID, String::new()));
            output.attr.sample_type |= SampleType::STREAM_ID;
        }
        self.places.insert((from, event), (place, stores));
    }
}
