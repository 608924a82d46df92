//! The overview of an IBS recording: rates and latencies for each place in the code.

mod estimate;
mod metrics;

pub use estimate::Estimate;
pub use metrics::Metric;

use std::cmp::Reverse;
use std::ops::AddAssign;

use skidless_engine::{
    Error, EventId, Field, Key, Pending, Profile, Sample, Scan, Selection, Tally, Value, Weight,
};
use skidless_findings::{Finding, Kind};
use skidless_hardware::ibs::{self, Unit};

use crate::aggregate::{Grouped, Labels, Measure, group_by};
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

impl Measure for Measures {
    #[inline]
    fn add_sample(&mut self, sample: &Sample<'_>) {
        let Some(registers) = sample.ibs() else { return };
        // The record's own period, even in an event that sums a latency.
        let period = sample.period().unwrap_or(1);
        self.weight += Weight { period, samples: 1 };
        self.only_slow |= registers.ld_lat_threshold().is_some()
            || registers.op_l3_miss_only().or(registers.fetch_l3_miss_only()) == Some(true);
        for (moments, metric) in self.moments.iter_mut().zip(Metric::of(registers.unit())) {
            if let Some(value) = (metric.read)(&registers) {
                *moments += Moments::of(period, value);
            }
        }
    }
}

/// An overview for each selected event that has valid IBS samples.
pub fn overviews<'p>(
    profile: &'p Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Vec<Overview<'p>>, Tally), Error> {
    Scan::alone(profile, selection, |scan| request(scan, profile, fields))
}

/// The same, from a scan that may serve other views too.
pub fn request<'a, 'p: 'a>(
    scan: &mut Scan<'a>,
    profile: &'p Profile,
    fields: &[Field],
) -> Pending<'a, Vec<Overview<'p>>> {
    let basis = Field::of_sample(
        "basis",
        "what the period counts",
        skidless_engine::Kind::Unsigned,
        |sample, _| Some(Key::Unsigned(Basis::of(&sample.ibs()?) as u64)),
    );
    let fields = [fields, &[basis]].concat();
    group_by(scan, &fields).map(move |grouped: Grouped<Measures>, _| {
        let (mut labels, mut overviews) = (Labels::new(profile, &fields), Vec::new());
        for event in grouped.events() {
            let groups = grouped.rows(&[event], &mut labels);
            overviews.extend([Basis::Ops, Basis::Cycles, Basis::Fetches].into_iter().filter_map(
                |basis| {
                    let own = groups.iter().filter_map(|(keys, measures)| {
                        Some((keys.strip_suffix(&[Key::Unsigned(basis as u64)])?, measures))
                    });
                    overview(event, basis, own, profile)
                },
            ));
        }
        overviews
    })
}

/// `None` without any group.
fn overview<'g, 'p>(
    event: EventId,
    basis: Basis,
    groups: impl Iterator<Item = (&'g [Key], &'g Measures)>,
    profile: &'p Profile,
) -> Option<Overview<'p>> {
    let (mut all, mut rows) = (Measures::default(), Vec::new());
    for (keys, measures) in groups {
        all += *measures;
        rows.push((
            measures.row(basis.unit(), keys.iter().map(|&key| profile.show(key)).collect()),
            keys,
        ));
    }
    rows.sort_unstable_by(|(a, a_keys), (b, b_keys)| {
        (Reverse(a.weight), &a.values, a_keys).cmp(&(Reverse(b.weight), &b.values, b_keys))
    });
    let (only_slow, rows) = (all.only_slow, Vec::from_iter(rows.into_iter().map(|(row, _)| row)));
    (!rows.is_empty()).then(|| Overview {
        event,
        basis,
        only_slow,
        all: all.row(basis.unit(), Vec::new()),
        rows,
    })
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
