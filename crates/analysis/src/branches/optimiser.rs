//! One binary's branches and ranges at its own addresses, as optimisers take them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use skidless_binary::Binary;
use skidless_engine::{BinaryId, BinaryInfo, Profile, Selection};
use skidless_findings::{Finding, Kind};

use super::code::Code;
use super::findings::{NoBranches, require_history};
use super::scan::scan;
use super::trace::{Taken, Trace};
use crate::findings;

/// Straight-line code, from its first instruction to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub start: u64,
    pub last: u64,
    /// The branch that led to it was in the same function.
    pub from_within: bool,
}

pub struct BinaryProfile {
    /// Where the binary's first executable segment begins.
    pub code_start: u64,
    /// By source and target, either of which is `None` outside the binary.
    pub branches: BTreeMap<(Option<u64>, Option<u64>), Taken>,
    pub ranges: BTreeMap<Range, u64>,
    pub findings: Vec<Finding>,
}

/// Why there is nothing to give an optimiser.
#[derive(Debug, thiserror::Error)]
pub enum EmptyProfile {
    #[error(transparent)]
    NoBranches(#[from] NoBranches),
    #[error(
        "it has another build id ({found}) than the {name} that was recorded ({recorded}); give \
         the recorded build, or record this one"
    )]
    OtherBuild { name: String, recorded: String, found: String },
    #[error("the recording has no samples in that binary{0}")]
    NoSamples(String),
    #[error(transparent)]
    Unreadable(#[from] skidless_engine::Error),
}

fn hex(id: Option<&[u8]>) -> String {
    id.map_or("none".into(), skidless_binary::build_id_text)
}

fn has_same_name(info: &BinaryInfo, binary: &Binary) -> bool {
    let recorded = Path::new(OsStr::from_bytes(info.path())).file_name();
    recorded.is_some() && recorded == binary.path().and_then(Path::file_name)
}

/// Finds the binary in the recording by its build id, or by its name where none was recorded.
fn recorded_as(binary: &Binary, profile: &Profile) -> Vec<BinaryId> {
    let is_it = |info: &BinaryInfo| {
        info.build_id().map_or_else(|| has_same_name(info, binary), |id| binary.is_build(id))
    };
    profile.binaries.iter().filter(|(_, info)| is_it(info)).map(|(id, _)| id).collect()
}

impl BinaryProfile {
    pub fn of(
        binary: &Binary,
        profile: &Profile,
        selection: &Selection,
    ) -> Result<Self, EmptyProfile> {
        require_history(profile)?;
        let ids = recorded_as(binary, profile);
        let code = Code { profile, given: Some((&ids, binary)) };
        let (trace, tally) = scan(code, selection, false)?;
        let code_start = binary.code_start().unwrap_or_default().0;
        let (branches, ranges) = (BTreeMap::new(), BTreeMap::new());
        let mut own = Self { code_start, branches, ranges, findings: trace.findings(profile) };
        own.add(&trace, code);
        if own.branches.is_empty() {
            return Err(why_empty(binary, &ids, &trace, profile));
        }
        own.findings.extend(findings::of(profile, &tally));
        if ids.iter().any(|&id| profile.binaries.info(id).build_id().is_none()) {
            let message = "the recording has no build id for the binary, so it was matched by name";
            let remedy =
                "make sure that it is the recorded build, since another misleads an optimiser";
            own.findings.push(Finding::new(Kind::UnverifiedBinary, message).remedy(remedy));
        }
        Ok(own)
    }

    fn add(&mut self, trace: &Trace, code: Code<'_>) {
        for &(edge, taken) in &trace.edges {
            let ends = (code.address(edge.from), code.address(edge.to));
            if ends != (None, None) {
                *self.branches.entry(ends).or_default() += taken;
            }
        }
        for (edges, passes) in &trace.runs {
            let run = trace.run(edges);
            if let Some((start, last)) = code.address(run.start()).zip(code.address(run.exit.from))
            {
                let from_within = code.symbol(run.entry.from) == code.symbol(run.start());
                *self.ranges.entry(Range { start, last, from_within }).or_default() += passes.count;
            }
        }
    }
}

fn why_empty(binary: &Binary, ids: &[BinaryId], trace: &Trace, profile: &Profile) -> EmptyProfile {
    let mut binaries = profile.binaries.iter().map(|(_, info)| info);
    if let Some(namesake) = binaries.find(|it| ids.is_empty() && has_same_name(it, binary)) {
        let (recorded, found) = (hex(namesake.build_id()), hex(binary.build_id()));
        return EmptyProfile::OtherBuild {
            name: namesake.name.escape_debug().to_string(),
            recorded,
            found,
        };
    }
    let mut counts = BTreeMap::<BinaryId, u64>::new();
    for (edge, taken) in &trace.edges {
        edge.from.binary.inspect(|&id| *counts.entry(id).or_default() += taken.count);
    }
    let hottest = counts.into_iter().max_by_key(|it| it.1).map(|(id, _)| profile.binaries.info(id));
    EmptyProfile::NoSamples(match hottest {
        Some(info) => format!(
            "; most branches are in {:?}, whose build id is {}",
            String::from_utf8_lossy(info.path()),
            hex(info.build_id())
        ),
        None => ", and no selected sample has branches in any other".into(),
    })
}
