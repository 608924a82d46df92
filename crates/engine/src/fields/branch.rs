//! Fields of one entry of a branch stack.

use std::sync::Arc;

use skidless_perfdata::{BranchFlags, SampleType};
use skidless_pmu::sample::branch_type_name;

use super::Kind::{Text, Unsigned};
use super::{End, Field, Key, Kind, Reader, Role, code, source};
use crate::Resolver;
use crate::branches::Hop;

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
    [(End::From, "from", from), (End::To, "to", to)].map(|(end, suffix, about)| {
        let title = match (field.role, end) {
            (Role::Function, End::From) => Some("Source Symbol"),
            (Role::Function, End::To) => Some("Target Symbol"),
            (Role::Binary, End::From) => Some("Source Shared Object"),
            (Role::Binary, End::To) => Some("Target Shared Object"),
            _ => None,
        };
        let of_frame = field.clone();
        let read = move |hop: Hop, resolver: &mut Resolver<'_>| {
            of_frame.read_frame(if end == End::From { hop.from } else { hop.to }, resolver)
        };
        let at_end = of_branch(format!("{stem}_{suffix}"), about, field.kind, read);
        Field { role: field.role, end: Some(end), title, ..at_end }
    })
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
        })
        .titled("Basic Block Cycles"),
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
