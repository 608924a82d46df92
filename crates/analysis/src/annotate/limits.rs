//! Why an annotation shows less than source and instructions, or shows them in the wrong place.

use skidless_binary::Binary;
use skidless_engine::{EventInfo, Profile};
use skidless_findings::{Finding, Kind};

use super::{Annotation, Sampled};

pub(super) fn of(
    annotation: &Annotation<'_>,
    profile: &Profile,
    wants_source: bool,
) -> Option<Finding> {
    let id = annotation.function.binary;
    let (info, binary) = (profile.binaries.info(id), profile.binaries.load(id));
    let name = &info.name;
    if binary.and_then(Binary::machine).is_none() {
        let why = match info.failure() {
            Some(failure) => failure.to_string(),
            None if info.is_in_kernel() => "its code is not at hand; give --vmlinux".into(),
            None => {
                "no file holds its code; have it write a jitdump, as node --perf-prof does".into()
            }
        };
        return Some(Finding::new(
            Kind::NoCode,
            format!("only addresses are shown for {name}: {why}"),
        ));
    }
    if annotation.name.is_none() {
        let message = format!(
            "{name} is stripped, so where its functions begin is unknown and only the sampled \
             places are shown; install its debug file, or set DEBUGINFOD_URLS"
        );
        return Some(Finding::new(Kind::StrippedBinary, message));
    }
    let message =
        format!("no source lines for {name}; build it with -g, or install its debug file");
    let has_lines = annotation.lines.iter().any(|line| line.source.is_some());
    (wants_source && !has_lines).then(|| Finding::new(Kind::NoLineTable, message))
}

impl Sampled {
    /// Says which events' samples are not at the instruction that cost the time.
    pub fn skid_findings(&self, profile: &Profile) -> impl Iterator<Item = Finding> {
        self.events.iter().zip(&self.skids).filter_map(|(&event, &skids)| {
            let EventInfo { name, capabilities, .. } = profile.event(event);
            let message = if capabilities.precision == skidless_engine::Precision::BranchTarget {
                format!(
                    "samples of {name} lie at branch targets, so their shares do not single out an \
                     instruction; read the executions beside it, or record without -b"
                )
            } else {
                skids.then(|| {
                    format!(
                        "{name} is not precise: its samples skid past the instruction that caused \
                         them, so the likely cause is marked; where the CPU can, record cycles:pp"
                    )
                })?
            };
            Some(Finding::new(Kind::Skid, message))
        })
    }
}
