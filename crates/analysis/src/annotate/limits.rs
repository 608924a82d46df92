//! Why an annotation shows less than source and instructions, or shows them in the wrong place.

use skidless_binary::{Position, SymbolKind, Unavailable};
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
    let no_code = |why: &str| {
        Finding::new(Kind::NoCode, format!("only addresses are shown for {name}: {why}"))
    };
    if let Some(failure) = info.failure() {
        return Some(
            match failure {
                Unavailable::Changed => Finding::new(
                    Kind::StaleBinary,
                    format!("code or lines of {name} are missing: {failure}"),
                ),
                _ => no_code(&failure.to_string()),
            }
            .remedy(failure.remedy()),
        );
    }
    let Some(binary) = binary.filter(|it| it.machine().is_some()) else {
        return Some(match info.is_in_kernel() {
            true => no_code("its code is not at hand").remedy("give --vmlinux"),
            false => no_code("no file holds its code")
                .remedy("have the program write a jitdump, as node --perf-prof does"),
        });
    };
    let first = annotation.function.hits.keys().next().map(|&at| Position(at));
    if binary.is_reduced() && first.is_some_and(|at| binary.bytes_at(at, 1).is_none()) {
        let finding = no_code("the file has gone, and the cache holds it without its code");
        return Some(finding.remedy("put the file back, or give --symfs a folder that holds it"));
    }
    let Some(symbol) = annotation.function.symbol else {
        let finding = Finding::new(
            Kind::StrippedBinary,
            format!("{name} is stripped, so its functions have no names"),
        );
        return Some(finding.remedy("install its debug file, or set DEBUGINFOD_URLS"));
    };
    // The linker writes the stubs, so no flag can give them lines.
    let is_stub = binary.symbol(symbol).kind == SymbolKind::Plt;
    if !wants_source || is_stub || annotation.lines.iter().any(|line| line.source.is_some()) {
        return None;
    }
    let (what, remedy) = match binary.has_line_table() {
        true => {
            (format!("{} in {name}", binary.name(symbol)), "build that function's file with -g")
        }
        false => (name.clone(), "build it with -g, or install its debug file"),
    };
    Some(Finding::new(Kind::NoLineTable, format!("no source lines for {what}")).remedy(remedy))
}

impl Sampled {
    /// Says which events' samples are not at the instruction that cost the time.
    pub fn skid_findings(&self, profile: &Profile) -> impl Iterator<Item = Finding> {
        (0..self.events.len()).filter_map(|column| self.skid_finding(column, profile))
    }

    /// The same for the event at this place in [`Self::events`].
    pub fn skid_finding(&self, column: usize, profile: &Profile) -> Option<Finding> {
        let EventInfo { name, capabilities, .. } = profile.event(self.events[column]);
        if capabilities.precision == skidless_engine::Precision::BranchTarget {
            let message = format!(
                "samples of {name} lie at branch targets, so their shares do not single out an \
                     instruction"
            );
            let remedy = "read the executions beside it, or record without -b";
            return Some(Finding::new(Kind::Skid, message).remedy(remedy));
        }
        let message = format!(
            "{name} is not precise: its samples skid past the instruction that caused them, so \
                 the likely cause is marked"
        );
        self.skids[column].then(|| {
            Finding::new(Kind::Skid, message).remedy("where the CPU can, record cycles:pp")
        })
    }
}
