//! How many records of each type a recording has, in the text of `perf report --stats`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use skidless_engine::{Input, Profile};
use skidless_perfdata::{RecordType, SampleType};

use crate::escape;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut records = BTreeMap::<RecordType, u64>::new();
    for input in &profile.inputs {
        let samples = (&RecordType::SAMPLE, &sample_records(input));
        for (&kind, count) in input.health.records.iter().chain([samples]) {
            *records.entry(kind).or_default() += count;
        }
    }
    let total: u64 = records.values().sum();
    writeln!(out, "\nAggregated stats:\n{:>20} events: {total:10}", "TOTAL")?;
    for (kind, count) in records.into_iter().filter(|&(_, count)| count > 0) {
        let name = kind.name().map_or_else(|| format!("TYPE_{}", kind.0), str::to_owned);
        let percent = 100.0 * count as f64 / total as f64;
        writeln!(out, "{name:>20} events: {count:10}  ({percent:4.1}%)")?;
    }
    for (id, event) in (0..).zip(profile.events()) {
        let counts =
            profile.inputs.iter().flat_map(|it| it.event_ids.iter().zip(&it.health.events));
        let lost = counts.filter(|(of, _)| of.0 == id).map(|(_, counts)| {
            counts.lost_in_hardware.saturating_add(counts.lost_in_ring.unwrap_or(0))
        });
        let lines =
            [("SAMPLE", event.samples), ("LOST_SAMPLES", lost.fold(0, u64::saturating_add))];
        if lines.iter().any(|&(_, count)| count > 0) {
            writeln!(out, "{} stats:", escape::for_terminal(&event.name))?;
        }
        for (name, count) in lines.into_iter().filter(|&(_, count)| count > 0) {
            writeln!(out, "{name:>20} events: {count:10}")?;
        }
    }
    Ok(())
}

/// A group's member that is only read in its leader's samples has no records of its own.
fn sample_records(input: &Input) -> u64 {
    let events = input.metadata.events.list().iter().zip(&input.health.events);
    let sampled = events.filter(|(event, _)| {
        event.attr.sample_period != 0 || !event.attr.sample_type.contains(SampleType::READ)
    });
    sampled.map(|(_, counts)| counts.samples).sum::<u64>() + input.health.unidentified_samples
}
