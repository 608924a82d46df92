//! The overview of an IBS recording: rates and latencies for each place in the code.

mod estimate;
pub mod findings;
mod metrics;

pub use estimate::Estimate;
pub use metrics::Metric;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use skidless_engine::{
    Error, EventId, Field, Fold, Key, Profile, Resolver, Sample, Selection, Tally, Value, Weight,
};
use skidless_findings::{Finding, Kind};
use skidless_hardware::ibs::{self, Unit};

use crate::groups::Groups;
use crate::table::Names;
use estimate::Moments;

/// What a period counts, and so what rates are weighted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Ops,
    Cycles,
    Fetches,
}

impl Basis {
    fn of(sample: &ibs::Sample) -> Self {
        match (sample.unit(), sample.cnt_ctl()) {
            (Unit::Fetch, _) => Self::Fetches,
            (Unit::Op, Some(true)) => Self::Ops,
            (Unit::Op, _) => Self::Cycles,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ops => "ops",
            Self::Cycles => "cycles",
            Self::Fetches => "fetches",
        }
    }

    pub fn unit(self) -> Unit {
        if self == Self::Fetches { Unit::Fetch } else { Unit::Op }
    }
}

pub struct Row<'p> {
    pub values: Vec<Value<'p>>,
    pub weight: Weight,
    /// For each of [`Metric::of`] the unit.
    pub estimates: Vec<Option<Estimate>>,
}

/// One event's rows, heaviest first.
pub struct Overview<'p> {
    pub event: EventId,
    pub basis: Basis,
    /// Whether the hardware dropped the samples that were not slow.
    pub(crate) only_slow: bool,
    /// The sum of the rows. It has no values.
    pub all: Row<'p>,
    pub rows: Vec<Row<'p>>,
}

#[derive(Clone, Copy, Default)]
struct Measures {
    weight: Weight,
    only_slow: bool,
    moments: [Moments; metrics::COUNT],
}

impl AddAssign for Measures {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.only_slow |= other.only_slow;
        self.moments.iter_mut().zip(other.moments).for_each(|(sum, more)| *sum += more);
    }
}

impl Measures {
    fn row<'p>(&self, unit: Unit, values: Vec<Value<'p>>) -> Row<'p> {
        let estimates = Metric::of(unit).iter().zip(&self.moments);
        let estimates =
            estimates.map(|(metric, it)| if metric.is_rate { it.rate() } else { it.mean() });
        Row { values, weight: self.weight, estimates: estimates.collect() }
    }
}

type Tables = BTreeMap<(EventId, Basis), Groups<Key, Measures>>;

struct Collector<'q> {
    fields: &'q [Field],
    keys: Vec<Key>,
    tables: Tables,
}

impl Fold for Collector<'_> {
    type Part = Tables;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let Some(registers) = sample.ibs() else { return };
        self.keys.clear();
        self.keys.extend(self.fields.iter().map(|field| field.read(sample, resolver)));
        let table = self.tables.entry((sample.event, Basis::of(&registers))).or_default();
        // The record's own period, even in an event that sums a latency.
        let (measures, period) = (table.entry(&self.keys), sample.period().unwrap_or(1));
        measures.weight += Weight { period, samples: 1 };
        measures.only_slow |= registers.ld_lat_threshold().is_some()
            || registers.op_l3_miss_only().or(registers.fetch_l3_miss_only()) == Some(true);
        for (moments, metric) in measures.moments.iter_mut().zip(Metric::of(registers.unit())) {
            if let Some(value) = (metric.read)(&registers) {
                *moments += Moments::of(period, value);
            }
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Tables {
        self.tables
    }
}

/// An overview for each selected event that has valid IBS samples.
pub fn overviews<'p>(
    profile: &'p Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Vec<Overview<'p>>, Tally), Error> {
    let new = || Collector { fields, keys: Vec::new(), tables: Tables::new() };
    let (parts, tally) = profile.scan(selection, new)?;
    let (mut tables, mut names) = (Tables::new(), Names::new(profile));
    for (section, groups) in parts.into_iter().flatten() {
        tables.entry(section).or_default().merge(groups, |key| names.of(key));
    }
    let overview = |((event, basis), groups): ((_, Basis), Groups<Key, Measures>)| {
        let (mut all, mut rows) = (Measures::default(), Vec::new());
        for (keys, measures) in groups.iter() {
            all += *measures;
            let values = keys.iter().map(|&key| profile.show(key)).collect();
            rows.push((measures.row(basis.unit(), values), keys));
        }
        rows.sort_unstable_by(|(a, a_keys), (b, b_keys)| {
            (Reverse(a.weight), &a.values, a_keys).cmp(&(Reverse(b.weight), &b.values, b_keys))
        });
        let rows = rows.into_iter().map(|(row, _)| row).collect();
        Overview {
            event,
            basis,
            only_slow: all.only_slow,
            all: all.row(basis.unit(), Vec::new()),
            rows,
        }
    };
    Ok((tables.into_iter().map(overview).collect(), tally))
}

impl Overview<'_> {
    /// Why its rates may not be those of all ops or fetches.
    pub fn findings(&self, profile: &Profile) -> impl Iterator<Item = Finding> {
        let (name, recorded) =
            (&profile.event(self.event).name, profile.recorded_event(self.event));
        let mut counts =
            profile.inputs.iter().flat_map(|it| it.event_ids.iter().zip(&it.health.events));
        let was_filtered = counts.any(|(&event, counts)| event == recorded && counts.filtered > 0);
        [
            (
                self.basis == Basis::Cycles,
                Kind::WeightedByCycles,
                "are weighted by cycles instead of ops, so slow ops count for more; record -e ibs_op/cnt_ctl=1/ -R",
            ),
            (
                self.only_slow,
                Kind::HardwareFilter,
                "are of the slow samples that the hardware kept; record without l3missonly and ldlat",
            ),
            (was_filtered, Kind::FilteredRates, "are of the samples that a filter kept; use the unfiltered recording"),
        ]
        .into_iter()
        .filter(|(applies, ..)| *applies)
        .map(move |(_, kind, what)| Finding::new(kind, format!("the rates of {name} {what}")))
    }
}
