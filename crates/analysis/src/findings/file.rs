//! Findings about the file itself: damage, what was skipped, and what the recorder noted.

use skidless_engine::{Input, Tally};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::{Damage, Note, RecordType};

pub(super) fn of(input: &Input) -> Vec<Finding> {
    let metadata = &input.metadata;
    let mut findings: Vec<Finding> = metadata.damage.iter().map(|&it| damage(it)).collect();
    if input.wrapper_damaged {
        let message = "the file's compression is cut or corrupt; all that comes before is read";
        findings.push(Finding::new(Kind::Truncated, message));
    }
    // These were settled when the recording was made, and the recorder has said so.
    let is_news = |it: &Finding| !matches!(it.kind, Kind::UserOnly | Kind::SoftwarePmu);
    findings.extend(noted(input).filter(Finding::is_warning).map(|it| {
        let is_notable = is_news(&it);
        it.warn_if(is_notable)
    }));
    let is_noted = findings.iter().any(|finding| finding.kind == Kind::SubstitutedEvent);
    findings.extend(substitution(input).filter(|_| !is_noted));
    findings.extend(skipped(input));
    findings.dedup();
    findings
}

/// The warnings and figures that were stored in the file when it was written.
pub(super) fn noted(input: &Input) -> impl Iterator<Item = Finding> {
    input.metadata.notes.iter().filter_map(Note::as_finding)
}

fn damage(damage: Damage) -> Finding {
    const REPAIR: &str = "`skidless repair` makes a file that perf reads";
    match damage {
        Damage::HeaderCut => {
            Finding::new(Kind::Truncated, "the file ends within its header and has no samples")
                .remedy("record again")
        }
        Damage::Unfinished => Finding::new(
            Kind::Unfinished,
            format!(
                "the recorder was stopped or is still running; every whole sample is read, and {REPAIR}"
            ),
        ),
        Damage::Cut { offset } => Finding::new(
            Kind::Truncated,
            format!(
                "the data is cut short at byte {offset}; every whole sample before is read, and {REPAIR}"
            ),
        ),
        Damage::Corrupt { offset } => Finding::new(
            Kind::Corrupt,
            format!(
                "the data is corrupt at byte {offset}; only the samples before are read, and {REPAIR}"
            ),
        ),
        Damage::FeaturesCut => Finding::new(
            Kind::Truncated,
            format!(
                "the samples are whole, but event names or build ids after them are cut off; {REPAIR}"
            ),
        ),
    }
}

/// Where there is no PMU, perf records a clock in the place of cycles without a word. It leaves two
/// traces: a precision that no clock has, and a command line that asks for no clock.
fn substitution(input: &Input) -> Option<Finding> {
    let mut events = input.metadata.events.list().iter().zip(&input.capabilities);
    let (clock, _) = events.find(|(_, it)| it.counts_cpu_time() && !it.comes_in_bursts())?;
    let words = &input.metadata.features.command_line;
    let mentions =
        |text| words.iter().take_while(|word| *word != "--").any(|word| word.contains(text));
    let asked_for_cycles = mentions("cycles");
    let by_default = !words.is_empty() && clock.attr.precise_ip > 0;
    let message = "perf sampled a software clock because it could not count cycles: addresses are \
                   not precise, and code that runs with interrupts off is not seen";
    ((asked_for_cycles || by_default) && !mentions("-clock"))
        .then(|| Finding::new(Kind::SubstitutedEvent, message).warn_if(asked_for_cycles))
}

fn skipped(input: &Input) -> impl Iterator<Item = Finding> {
    let (health, skipped) = (&input.health, &input.metadata.skipped);
    let unknown = || health.records.iter().filter(|(kind, _)| kind.name().is_none());
    let listed = |numbers: Vec<u64>| {
        numbers.iter().take(8).map(u64::to_string).collect::<Vec<_>>().join(", ")
    };
    let types = listed(unknown().map(|(kind, _)| kind.0.into()).collect());
    let features = listed(skipped.features.iter().copied().collect());
    let has_aux = health.records.contains_key(&RecordType::AUXTRACE);
    [
        Finding::if_any(Kind::UnknownRecords, unknown().map(|(_, count)| count).sum(), |count| {
            format!("skipped {} of unknown type ({types}); a newer skidless may read them", counted(count, "record"))
        }),
        Finding::if_any(Kind::UnknownFeatures, skipped.features.len() as u64, |count| {
            format!("skipped {} ({features}), which no result depends on", counted(count, "header feature"))
        })
        .map(|finding| finding.warn_if(false)),
        Finding::if_any(Kind::LargerAttr, skipped.larger_attrs, |count| {
            format!("skipped the newest options of {}, from a later kernel", counted(count, "event"))
        })
        .map(|finding| finding.warn_if(false)),
        Finding::if_any(Kind::MalformedRecords, health.malformed_records + skipped.malformed, |count| {
            format!("skipped {} too short for their fields; names may be missing", counted(count, "record"))
        }),
        Finding::if_any(Kind::UnidentifiedSamples, health.unidentified_samples, |count| {
            format!("skipped {} of no event that the file describes", counted(count, "sample"))
        }),
        Finding::if_any(Kind::AuxNotDecoded, skipped.aux_bytes.max(has_aux.into()), |bytes| {
            format!("{bytes} bytes of AUX trace are not decoded; `perf inject --itrace` turns them into samples")
        }),
        Finding::if_any(Kind::OutOfOrder, health.late_samples, |count| {
            format!("{} came later than the recorder promised; all are sorted into place", counted(count, "sample"))
        })
        .map(|finding| finding.warn_if(false)),
    ]
    .into_iter()
    .flatten()
}

pub(super) fn of_scan(scanned: &Tally) -> impl Iterator<Item = Finding> {
    [
        Finding::if_any(Kind::MalformedSamples, scanned.malformed, |count| {
            let samples = counted(count, "sample");
            format!("skipped {samples} that do not fit their event's layout; the file is corrupt, or from a newer kernel")
        }),
        Finding::if_any(Kind::MissingCallchains, scanned.missing_deferred_chains, |count| {
            format!("the deferred user part of {} never came", counted(count, "stack"))
        }),
    ]
    .into_iter()
    .flatten()
}
