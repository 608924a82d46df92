//! Accesses grouped by fields and ranked by their latency.
//!
//! Every address may be distinct, so rows are sorted on disk once they outgrow a few megabytes:
//! first by key, which brings each row's latencies together in order, and then by cost.

use std::io;

use skidless_engine::{
    EventId, Field, Fold, Key, Profile, Resolver, Sample, Selection, Tally, Weight,
};
use skidless_pmu::sample::Operation;

use super::repeats::Repeats;
use super::shapes::{Packer, Shape, Shapes, join};
use super::sorter::{Merge, Run, Sorter};
use super::sums::{Sums, each_group};
use super::{Error, Latencies};

#[derive(Clone, Default)]
pub struct Query {
    pub keys: Vec<Field>,
    /// Only accesses that are known to be of this kind.
    pub operation: Option<Operation>,
    /// Only accesses by code that has a symbol.
    pub only_named_code: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    pub weight: Weight,
    pub latencies: Latencies,
    /// What rows are ranked by. As in perf, an access without a latency costs 1.
    cost: u64,
}

impl Measures {
    pub fn percent_of(&self, whole: &Self) -> f64 {
        100.0 * self.cost as f64 / whole.cost.max(1) as f64
    }

    /// From each latency in rising order, where 0 stands for none.
    fn of(counts: impl Iterator<Item = (u64, Weight)> + Clone, by_period: bool) -> Self {
        let timed = counts.clone().filter(|&(latency, _)| latency > 0);
        let latencies = Latencies::of(timed.map(|(latency, weight)| (latency, weight.samples)));
        let weight: Weight = counts.map(|(_, weight)| weight).sum();
        let cycles = latencies.total.saturating_add(weight.samples - latencies.samples);
        Self { weight, latencies, cost: if by_period { weight.period } else { cycles } }
    }

    /// In an order that sorts the costliest first.
    fn to_words(self) -> ([u64; 3], [u64; 6]) {
        let Latencies { samples, total, percentiles: [p50, p90, p99, most] } = self.latencies;
        let rank = [self.cost, self.weight.samples, self.weight.period].map(|word| !word);
        (rank, [samples, total, p50, p90, p99, most])
    }

    fn from_words(
        [cost, samples, period]: [u64; 3],
        [timed, total, percentiles @ ..]: [u64; 6],
    ) -> Self {
        let latencies = Latencies { samples: timed, total, percentiles };
        Self { weight: Weight { period: !period, samples: !samples }, latencies, cost: !cost }
    }
}

/// The software PMU knows no latencies, and its periods are time.
pub fn is_by_period(profile: &Profile, event: EventId) -> bool {
    profile.event(event).capabilities.comes_in_bursts()
}

/// An event that has accesses.
#[derive(Clone, Debug)]
pub struct Section {
    pub event: EventId,
    pub whole: Measures,
    /// For each key, whether any row has a value.
    pub has_values: Vec<bool>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub measures: Measures,
    pub keys: Vec<Key>,
}

pub struct Table {
    pub sections: Vec<Section>,
    pub rows: Rows,
    /// Selected samples that say nothing about memory.
    pub other_samples: u64,
    /// The nanoseconds of the selected samples of the timer beside the software PMU.
    pub cpu_time: u64,
}

/// Those of each section in turn, the costliest first.
pub struct Rows {
    shapes: Vec<Shape>,
    merge: Merge,
}

impl Rows {
    /// `None` once the rows of `section` have been taken.
    pub fn next_of(&mut self, section: &Section) -> Result<Option<Row>, Error> {
        let row = self.merge.first().and_then(|record| {
            let (&[event, rank @ .., shape], rest) = record.split_first_chunk::<5>()?;
            let (numbers, &latencies) = rest.split_last_chunk()?;
            let (mut numbers, blanks) =
                (numbers.iter().copied(), &self.shapes[shape as usize].keys);
            (event == u64::from(section.event.0)).then(|| Row {
                measures: Measures::from_words(rank, latencies),
                keys: blanks.iter().map(|&blank| join(blank, &mut numbers)).collect(),
            })
        });
        if row.is_some() {
            self.merge.advance().map_err(Error::Spill)?;
        }
        Ok(row)
    }
}

struct Counter<'a> {
    query: &'a Query,
    packer: Packer<'a>,
    repeats: Repeats,
    sums: Sums,
    /// Then the other events belong to the same recording, and leaving them out is no news.
    has_bursts: bool,
    other_samples: u64,
}

impl Fold for Counter<'_> {
    type Part = (io::Result<Vec<Run>>, u64);

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let access = *resolver.access(sample);
        if !access.is_known() {
            self.other_samples += u64::from(!self.has_bursts);
            return;
        }
        let mut function = || resolver.frame(sample)?.site.and_then(|it| resolver.function(it));
        if self.query.operation.is_some_and(|it| access.operation != Some(it))
            || (self.query.only_named_code && function().is_none())
        {
            return;
        }
        let words = self.repeats.words(sample, resolver, |resolver, words| {
            let keys = self.query.keys.iter().map(|field| field.read(sample, resolver));
            self.packer.pack(sample.event, keys, words);
        });
        words.push(access.latency.unwrap_or(0));
        self.sums.add(words, Weight::of(sample));
        words.pop();
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        (self.sums.finish(), self.other_samples)
    }
}

pub fn table(
    profile: &Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Table, Tally), Error> {
    let shapes = Shapes::default();
    let has_bursts = profile.capabilities().any(|it| it.has_timed_accesses());
    let (parts, tally) = profile.scan(selection, || Counter {
        query,
        packer: Packer::new(&shapes),
        repeats: Repeats::new(&query.keys),
        sums: Sums::default(),
        has_bursts,
        other_samples: 0,
    })?;
    let (mut runs, mut other_samples) = (Vec::new(), 0);
    for (part, others) in parts {
        runs.extend(part.map_err(Error::Spill)?);
        other_samples += others;
    }
    let (shapes, places) = shapes.into_sorted(profile, &query.keys);
    let (merge, wholes) = rank(runs, &shapes, &places, profile).map_err(Error::Spill)?;
    let sections = (0..).map(EventId).zip(wholes).filter(|(_, whole)| whole.weight.samples > 0);
    let section = |(event, whole)| {
        let own = || shapes.iter().filter(|shape| shape.event == event);
        let has_values = |column| own().any(|shape| shape.keys[column] != Key::Absent);
        Section { event, whole, has_values: (0..query.keys.len()).map(has_values).collect() }
    };
    let sections = sections.map(section).collect();
    let cpu_time = super::cpu_time(profile, &tally);
    Ok((Table { sections, rows: Rows { shapes, merge }, other_samples, cpu_time }, tally))
}

fn renumbered(runs: Vec<Run>, places: &[u32]) -> io::Result<Vec<Run>> {
    let mut sums = Sums::default();
    each_group(runs, |key, weights| {
        let key = [&[places[key[0] as usize].into()], &key[1..]].concat();
        weights.iter().for_each(|&([], weight)| sums.add(&key, weight));
    })?;
    sums.finish()
}

/// Gives the rows by cost, and the whole of each event.
fn rank(
    runs: Vec<Run>,
    shapes: &[Shape],
    places: &[u32],
    profile: &Profile,
) -> io::Result<(Merge, Vec<Measures>)> {
    let mut wholes = vec![foldhash::HashMap::<u64, Weight>::default(); profile.events().len()];
    // Shapes that have one label, as in two builds of a program, have to be brought together.
    let is_merged = shapes.len() < places.len();
    let runs = if is_merged { renumbered(runs, places)? } else { runs };
    let mut sorter = Sorter::default();
    each_group(runs, |key, latencies| {
        let place = if is_merged { key[0] } else { places[key[0] as usize].into() };
        let event = shapes[place as usize].event.0;
        let counts = latencies.iter().map(|&([latency], weight)| (latency, weight));
        let whole = &mut wholes[event as usize];
        counts.clone().for_each(|(latency, weight)| *whole.entry(latency).or_default() += weight);
        let (rank, latencies) =
            Measures::of(counts, is_by_period(profile, EventId(event))).to_words();
        sorter.push(&[&[event.into()], &rank, &[place], &key[1..], &latencies]);
    })?;
    let wholes = (0..).map(EventId).zip(wholes).map(|(event, counts)| {
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        Measures::of(counts.iter().copied(), is_by_period(profile, event))
    });
    Ok((Merge::new(sorter.finish()?)?, wholes.collect()))
}
