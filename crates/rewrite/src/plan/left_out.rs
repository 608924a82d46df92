//! What the inputs hold, or have lost, that an output cannot show by itself.

use skidless_engine::{Input, Profile};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::{Damage, RecordType, SampleType};

use crate::rewriter::label;

pub(super) fn of(profile: &Profile) -> Vec<Finding> {
    let mut findings = Vec::new();
    for input in &profile.inputs {
        let subject = if profile.inputs.len() > 1 { label(input) } else { "the original".into() };
        let found = [damage(input), aux(input), records(input), samples(input)];
        findings.extend(found.into_iter().flatten().map(|finding| finding.about(&subject)));
    }
    findings
}

fn damage(input: &Input) -> Option<Finding> {
    let message = match input.metadata.damage[..] {
        [] if !input.wrapper_damaged => return None,
        [Damage::FeaturesCut] => "was cut after its samples, so names or build ids may be missing",
        [Damage::Unfinished, ..] => "was never finished, so its last samples may be missing",
        [Damage::Corrupt { .. }, ..] => "was corrupt, so the samples after that point are missing",
        _ => "was cut short, so its last samples are missing",
    };
    Some(Finding::new(Kind::Repaired, message))
}

fn aux(input: &Input) -> Option<Finding> {
    let mut events = input.metadata.events.list().iter();
    let in_samples = events.any(|event| event.attr.sample_type.contains(SampleType::AUX));
    let finding = Finding::new(Kind::AuxLeftOut, "has an AUX trace, which is left out");
    (in_samples || input.health.records.contains_key(&RecordType::AUXTRACE))
        .then(|| finding.remedy("to keep it as samples, run `perf inject --itrace` on it first"))
}

/// Whether a record of this type is neither copied nor restated by the header.
fn is_lost(kind: RecordType) -> bool {
    match kind {
        RecordType::SIMPLEPERF_SPLIT
        | RecordType::SIMPLEPERF_SPLIT_END
        | RecordType::SIMPLEPERF_EVENT_ID
        | RecordType::SIMPLEPERF_TRACING_DATA => false,
        RecordType::STAT => true,
        _ => kind.name().is_none() || kind > RecordType::COMPRESSED2,
    }
}

fn records(input: &Input) -> Option<Finding> {
    let lost = || input.health.records.iter().filter(|(kind, _)| is_lost(**kind));
    let name = |kind: &RecordType| kind.name().map_or_else(|| kind.0.to_string(), String::from);
    let types: Vec<String> = lost().take(8).map(|(kind, _)| name(kind)).collect();
    let count = lost().map(|(_, count)| count).sum();
    let finding = Finding::if_any(Kind::RecordsLeftOut, count, |count| {
        format!(
            "has {} of a type that is left out ({})",
            counted(count, "record"),
            types.join(", ")
        )
    });
    finding.map(|it| it.remedy("keep it if you need them"))
}

fn samples(input: &Input) -> Option<Finding> {
    let count = input.health.unidentified_samples + input.health.malformed_records;
    let message = |count| format!("has {} too damaged to be copied", counted(count, "record"));
    Finding::if_any(Kind::RecordsLeftOut, count, message)
}
