//! Profiles in other tools' formats, a module for each.

pub mod bolt;
pub mod firefox;
pub mod llvm;
mod numbering;
pub mod parquet;
pub mod pprof;

use skidless_analysis::findings;
use skidless_engine::{BinaryId, EventId, Profile, Selection, Tally};
use skidless_findings::{Finding, Kind};

/// What an export of samples is to hold.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub profile: &'a Profile,
    pub selection: &'a Selection,
    /// Whether to read and write source lines.
    pub lines: bool,
}

/// What the reader of an export of samples must know.
fn findings_of(profile: &Profile, tally: &Tally) -> Vec<Finding> {
    let mut findings = findings::of(profile, tally);
    findings.retain(|finding| finding.is_warning());
    if tally.kept == 0 {
        let message = match profile.events().iter().all(|event| event.samples == 0) {
            true => "the recording has no samples, so the export is empty; record for longer",
            false => "no sample matches the selection, so the export is empty",
        };
        findings.push(Finding::new(Kind::NoSamples, message));
    }
    findings
}

/// The recorded one, or else that of the file that was used.
fn build_id(profile: &Profile, id: BinaryId) -> Option<String> {
    let binaries = &profile.binaries;
    let bytes = binaries.info(id).build_id().or_else(|| binaries.load(id)?.build_id())?;
    Some(skidless_binary::build_id_text(bytes))
}

fn counts_nanoseconds(profile: &Profile, event: EventId) -> bool {
    profile.event(event).capabilities.counts_nanoseconds
}

/// Nanoseconds since 1970, if the recording ties its clock to the date.
fn start_date(profile: &Profile) -> Option<u64> {
    let clock = profile.inputs.first()?.metadata.features.clock_data?;
    clock.wall_time.checked_add(profile.time_span()?.0)?.checked_sub(clock.clock_time)
}
