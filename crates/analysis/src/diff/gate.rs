//! The decision of `diff --fail-above`: something grew, nothing did, or the recordings cannot tell.

use skidless_engine::{EventId, Weight};
use skidless_findings::{Finding, Kind, share, was_stopped};

use super::noise::Change;
use super::{Comparison, Row, Side, Table};

/// A limit of 0 asks for any growth beyond the noise, so no number of samples could resolve it.
/// The noise must then be under this percentage of the earlier total.
const RESOLUTION_FOR_ANY_GROWTH: f64 = 25.0;

/// After these, nobody knows how much of the run the recording lacks.
const INCOMPLETE: [Kind; 12] = [
    Kind::Truncated,
    Kind::Unfinished,
    Kind::Corrupt,
    Kind::Repaired,
    Kind::MalformedSamples,
    Kind::UnidentifiedSamples,
    Kind::SizeLimit,
    Kind::Overwritten,
    Kind::Multiplexed,
    Kind::NotArmed,
    Kind::ProgramsNotFollowed,
    Kind::ThreadsNotStopped,
];

/// A row, or else the table's total, that grew by more than the limit and the noise.
pub type Regression<'c, 'p> = (&'c Table<'p>, Option<&'c Row<'p>>, Change);

pub enum Outcome<'c, 'p> {
    Passed,
    Regressed(Vec<Regression<'c, 'p>>),
    /// With the reasons.
    Undecided(Vec<Finding>),
}

/// Judges each event's total and rows against a limit, which is `percent` of the earlier total.
pub fn judge<'c, 'p>(comparison: &'c Comparison<'p>, percent: f64) -> Outcome<'c, 'p> {
    let [earlier_gaps, later_gaps] = comparison.side_findings.each_ref().map(|findings| {
        Vec::from_iter(findings.iter().filter(|it| INCOMPLETE.contains(&it.kind)).cloned())
    });
    let different_levels = comparison.findings.iter().filter(|it| it.kind == Kind::DifferentLevels);
    let mut doubts = Vec::from_iter(earlier_gaps.into_iter().chain(different_levels.cloned()));
    let [earlier_end, later_end] = early_ends(comparison.sides);
    doubts.extend(earlier_end);
    // What the earlier recording lacks looks like growth. What the later lacks can only hide some.
    let can_show_growth = doubts.is_empty();
    doubts.extend(later_gaps.into_iter().chain(later_end));
    let mut regressions = Vec::new();
    for table in &comparison.tables {
        let gate = Gate::new(comparison.sides, table, percent);
        let grown = changes(table).filter(|(_, change)| gate.has_certainly_grown(change));
        regressions.extend(grown.map(|(row, change)| (table, row, change)));
        doubts.extend(gate.doubt_from_losses(comparison.sides).or_else(|| gate.doubt_from_noise()));
    }
    if can_show_growth && !regressions.is_empty() {
        Outcome::Regressed(regressions)
    } else if doubts.is_empty() {
        Outcome::Passed
    } else {
        Outcome::Undecided(doubts)
    }
}

/// A command that crashed did only part of its work, and so may one that ended unlike the other.
fn early_ends(sides: [Side<'_>; 2]) -> [Option<Finding>; 2] {
    let statuses = sides.map(|side| {
        let figures = crate::findings::figures(side.profile).into_iter();
        figures.filter(|it| it.kind == Kind::CommandStatus).find_map(|it| it.count)
    });
    [0, 1].map(|side| {
        let (status, other) = (statuses[side]?, statuses[1 - side]);
        let is_sound = match was_stopped(status) {
            true => other.is_some_and(was_stopped),
            false => status < 128 && other == Some(status),
        };
        let message = format!(
            "{}: the command ended with status {status}, so it may have done only part of its work",
            sides[side].name()
        );
        (!is_sound).then(|| {
            Finding::new(Kind::CommandStatus, message).remedy("record a run that ends well")
        })
    })
}

fn changes<'c, 'p>(table: &'c Table<'p>) -> impl Iterator<Item = (Option<&'c Row<'p>>, Change)> {
    [(None, table.total)].into_iter().chain(table.rows.iter().map(|row| (Some(row), row.change)))
}

/// Estimates the period of the samples that were lost, or that throttling kept from being taken.
fn missing_period(side: Side<'_>, events: &[EventId], recorded: Weight, other: Weight) -> f64 {
    let mut missing_samples = 0.0;
    for input in &side.profile.inputs {
        let health = &input.health;
        let counts_by_event = health.events.iter().any(|it| it.lost_in_ring.is_some());
        let span = health.time_span.map_or(0, |(first, last)| last - first) as f64;
        missing_samples += if counts_by_event { 0.0 } else { health.lost_records as f64 };
        for (_, it) in input.event_ids.iter().zip(&health.events).filter(|it| events.contains(it.0))
        {
            // Pauses are summed over CPUs, so they can exceed the span.
            let paused = it.throttled_nanoseconds as f64;
            let running = (span - paused).max(span / 100.0).max(1.0);
            missing_samples += it.lost_in_ring.unwrap_or(0) as f64
                + it.lost_in_hardware as f64
                + it.samples as f64 * paused / running;
        }
    }
    let typical = if recorded.samples > 0 { recorded } else { other };
    missing_samples * typical.period as f64 / typical.samples.max(1) as f64
}

/// The limit and the losses of one event, as periods. Any one row may have had all the losses.
struct Gate<'c, 'p> {
    table: &'c Table<'p>,
    percent: f64,
    limit: f64,
    missing: [f64; 2],
}

impl<'c, 'p> Gate<'c, 'p> {
    fn new(sides: [Side<'_>; 2], table: &'c Table<'p>, percent: f64) -> Self {
        let totals = [table.total.before, table.total.after];
        let missing = [0, 1].map(|side| {
            let events = &table.sections[side].events;
            missing_period(sides[side], events, totals[side], totals[1 - side])
        });
        Self { table, percent, limit: totals[0].period as f64 * percent / 100.0, missing }
    }

    fn has_certainly_grown(&self, change: &Change) -> bool {
        let limit = self.limit + self.missing[0] * self.percent / 100.0;
        change.difference() as f64 - self.missing[0] > limit.max(change.noise)
    }

    fn doubt_from_losses(&self, sides: [Side<'_>; 2]) -> Option<Finding> {
        let side = usize::from(self.missing[1] >= self.missing[0]);
        let may_have_grown = |(_, change): (_, Change)| {
            change.difference() as f64 + self.missing[1] > self.limit.max(change.noise)
        };
        (self.missing[side] > 0.0 && changes(self.table).any(may_have_grown)).then(|| {
            let recorded = [self.table.total.before, self.table.total.after][side].period;
            let missing = self.missing[side] as u64;
            let message = format!(
                "{}: up to {} of the selected {} is in samples that were lost or throttled",
                sides[side].name(),
                share(missing, missing.saturating_add(recorded)),
                self.table.sections[side].name,
            );
            Finding::new(Kind::LostSamples, message).remedy("record with a larger -m or a lower -F")
        })
    }

    /// There are too few samples if the noise is above the limit, unless the total clearly shrank.
    fn doubt_from_noise(&self) -> Option<Finding> {
        let (total, event) = (self.table.total, &self.table.sections[1].name);
        let earlier = total.before.period as f64;
        let percent = if self.percent > 0.0 { self.percent } else { RESOLUTION_FOR_ANY_GROWTH };
        let resolution = earlier * percent / 100.0;
        let is_too_noisy = total.noise + (total.difference() as f64).min(0.0) > resolution;
        // A row's noise allows for the number of rows, so it can be above the total's.
        let is_unclear = |change: &Change| {
            let growth = change.difference() as f64;
            growth > resolution && growth <= change.noise
        };
        let unclear = changes(self.table).map(|it| it.1).find(is_unclear);
        let noise = unclear.or(is_too_noisy.then_some(total))?.noise;
        let message = match total.before.period {
            0 => format!("{event}: the earlier recording has no samples, and the later too few"),
            _ => format!(
                "{event}: there are too few samples, whose noise is {:.1}% of the earlier total",
                100.0 * noise / earlier
            ),
        };
        let times = (noise / resolution).powi(2).ceil();
        let remedy = match times.is_finite() {
            true => format!("record {times} times as many, with a higher -F or a longer run"),
            false => "record with -c 1, or judge only other events with --event".into(),
        };
        Some(Finding::new(Kind::TooFewSamples, message).remedy(remedy))
    }
}
