//! How far a recording can be trusted.

use skidless_engine::{Error, Field, Profile, Selection};
use skidless_findings::Finding;

use crate::findings::{self, Losses};
use crate::table::{Query, tables};

#[derive(Clone, Debug, Default)]
pub struct EventSummary {
    pub name: String,
    pub samples: u64,
    /// Samples whose address is that of the instruction that caused the event.
    pub exact: u64,
    pub throttled_nanoseconds: u64,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    /// Nothing is cut off, unfinished or corrupt.
    pub complete: bool,
    pub samples: u64,
    pub lost: u64,
    /// Records other than samples that were lost, where the recording counts them apart.
    pub lost_records: u64,
    /// Samples that a filter dropped on purpose.
    pub dropped: u64,
    /// Their period, unless the filter did not say.
    pub dropped_period: Option<u64>,
    pub out_of_order: u64,
    pub events: Vec<EventSummary>,
    pub findings: Vec<Finding>,
}

/// Resolves every frame of the selected samples, to learn which binaries are missing.
pub fn check(profile: &Profile, selection: &Selection) -> Result<Verdict, Error> {
    let query = Query { keys: vec![Field::known("sym")], children: true, ..Query::default() };
    let (tables, tally) = tables(profile, selection, &query)?;
    let mut findings = findings::of(profile, &tally);
    findings.extend(tables.iter().filter_map(|table| findings::interrupts_off(table, profile)));
    findings.extend(crate::branches::noise(profile, selection)?);
    findings.extend(findings::figures(profile));
    let losses: Vec<Losses> = profile.inputs.iter().map(Losses::of).collect();
    let sum = |count: fn(&Losses) -> u64| losses.iter().map(count).fold(0, u64::saturating_add);
    Ok(Verdict {
        complete: tally.malformed == 0 && profile.inputs.iter().all(|input| input.is_complete()),
        samples: tally.samples(),
        lost: sum(Losses::samples),
        lost_records: sum(|losses| losses.side_band),
        dropped: sum(|losses| losses.filtered),
        dropped_period: dropped_period(profile),
        out_of_order: profile.inputs.iter().map(|input| input.health.late_samples).sum(),
        events: summaries(profile),
        findings,
    })
}

fn dropped_period(profile: &Profile) -> Option<u64> {
    let inputs = profile.inputs.iter();
    let mut periods =
        inputs.flat_map(|it| (0..it.event_ids.len()).map(|event| it.dropped_period(event)));
    periods.try_fold(0u64, |sum, period| Some(sum.saturating_add(period?)))
}

fn summaries(profile: &Profile) -> Vec<EventSummary> {
    let named = |event: &skidless_engine::EventInfo| EventSummary {
        name: event.name.clone(),
        ..EventSummary::default()
    };
    let mut summaries: Vec<EventSummary> = profile.events().iter().map(named).collect();
    for input in &profile.inputs {
        for (event, counts) in input.event_ids.iter().zip(&input.health.events) {
            let summary = &mut summaries[event.0 as usize];
            summary.samples += counts.samples;
            summary.exact += counts.exact;
            summary.throttled_nanoseconds =
                summary.throttled_nanoseconds.saturating_add(counts.throttled_nanoseconds);
        }
    }
    summaries.truncate(summaries.len() - profile.derived_events().count());
    let mut events = profile.events().iter();
    summaries.retain(|summary| {
        events.next().is_some_and(|it| !it.attr.is_dummy()) || summary.samples > 0
    });
    summaries
}
