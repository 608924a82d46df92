//! Fields of one entry of a branch stack.

use std::sync::Arc;

use skidless_perfdata::{BranchFlags, SampleType};
use skidless_pmu::sample::branch_type_name;

use super::Kind::{Text, Unsigned};
use super::{Field, Key, Kind, Reader, code, source};
use crate::branches::Hop;
use crate::{Frame, Resolver};

/// IBS keeps its branch in the raw data.
const NEEDS: SampleType = SampleType::BRANCH_STACK.union(SampleType::RAW);

/// A field of frames, the stem of its names at a branch's two ends, and what it is at each.
#[rustfmt::skip]
const AT_ENDS: [(&str, &str, [&str; 2]); 5] = [
    ("sym", "symbol", ["a branch's function (record -b)", "a branch target's function (record -b)"]),
    ("dso", "dso", ["a branch's binary (record -b)", "a branch target's binary (record -b)"]),
    ("ip", "addr", ["a branch's address (record -b)", "a branch target's address (record -b)"]),
    ("symoff", "symoff", ["a branch's `symoff` (record -b)", "a branch target's `symoff` (record -b)"]),
    ("srcline", "srcline", ["a branch's line (record -b)", "a branch target's line (record -b)"]),
];

fn of_branch(
    name: impl Into<String>,
    about: &'static str,
    kind: Kind,
    read: impl Fn(Hop, &mut Resolver<'_>) -> Key + Send + Sync + 'static,
) -> Field {
    Field::new(name, about, kind, Reader::Branch(Arc::new(read))).needing(NEEDS)
}

fn at_ends(field: &Field, stem: &str, [from, to]: [&'static str; 2]) -> [Field; 2] {
    let at = |suffix: &str, about, end: fn(Hop) -> Frame| {
        let (kind, field) = (field.kind, field.clone());
        of_branch(format!("{stem}_{suffix}"), about, kind, move |hop, resolver| {
            field.read_frame(end(hop), resolver)
        })
    };
    [at("from", from, |hop| hop.from), at("to", to, |hop| hop.to)]
}

fn of_flags(
    name: &str,
    about: &'static str,
    spell: fn(BranchFlags) -> Option<&'static str>,
) -> Field {
    of_branch(name, about, Text, move |hop, resolver| {
        spell(hop.flags).map_or(Key::Absent, |word| {
            resolver.text((word, u64::MAX), || word) // A word is its own source.
        })
    })
}

pub(super) fn fields() -> Vec<Field> {
    let of_frames: Vec<Field> = code::fields().into_iter().chain(source::fields()).collect();
    let ends = AT_ENDS.into_iter().filter_map(|(name, stem, about)| {
        Some(at_ends(of_frames.iter().find(|field| field.name == name)?, stem, about))
    });
    let flags = [
        of_flags("mispredict", "Y if a branch was mispredicted, N if not (record -b)", |flags| {
            flags.mispredicted().map(|missed| if missed { "Y" } else { "N" })
        }),
        of_branch("cycles", "cycles since the branch before (record -b)", Unsigned, |hop, _| {
            hop.flags.cycles().map_or(Key::Absent, |cycles| Key::Unsigned(cycles.into()))
        }),
        of_flags("branch_type", "COND, CALL, RET and so on (record -j any,save_type)", |flags| {
            branch_type_name(flags.kind(), flags.new_kind())
        }),
        of_flags("in_tx", "T for a branch in a transaction (record -b)", |flags| {
            Some(if flags.in_transaction() { "T" } else { "." })
        }),
        of_flags("abort", "A for the abort of a transaction (record -b)", |flags| {
            Some(if flags.aborted() { "A" } else { "." })
        }),
    ];
    ends.flatten().chain(flags).collect()
}
