//! `brstack`, `brstacksym` and `brstackoff`.

use skidless_engine::{Resolver, Sample};
use skidless_perfdata::BranchFlags;
use skidless_pmu::sample::{branch_speculation_name, branch_type_name};

use super::code::Names;
use super::columns::{Columns, columns};
use super::numbers::Append;

pub(super) const COLUMNS: Columns = columns!(BRSTACK | BRSTACKSYM | BRSTACKOFF);

/// Of several forms, perf prints the first.
pub(super) fn append(
    sample: &Sample<'_>,
    columns: Columns,
    names: &mut Names<'_>,
    resolver: &mut Resolver<'_>,
    out: &mut Vec<u8>,
) {
    let Some(branches) = sample.branches() else { return };
    let form = (columns & COLUMNS).iter().next().unwrap_or_default();
    let binary = columns & columns!(DSO | DSOFF);
    for branch in branches.iter() {
        for (address, lead) in [(branch.from, b" 0x"), (branch.to, b"/0x")] {
            if form == Columns::BRSTACK && binary.is_empty() {
                out.extend_from_slice(lead);
                out.hex(address);
                continue;
            }
            let frame = resolver.locate(sample, address);
            if form == Columns::BRSTACKSYM {
                out.extend((lead[0] == b'/').then_some(b'/'));
                out.extend_from_slice(
                    &names.of(frame, binary | columns!(SYM | SYMOFF), resolver)[1..],
                );
                continue;
            }
            let site = frame.site.filter(|_| form == Columns::BRSTACKOFF);
            out.extend_from_slice(lead);
            out.hex(site.map_or(address, |site| resolver.site(site).position.0));
            out.extend_from_slice(names.of(frame, binary, resolver));
        }
        append_flags(branch.flags, out);
    }
}

/// Where hardware sets both of its bits, perf takes the branch as predicted.
pub(super) fn is_predicted(flags: BranchFlags) -> bool {
    flags.0 & 2 != 0
}

#[inline]
pub(super) fn append_flags(flags: BranchFlags, out: &mut Vec<u8>) {
    let letter = |is_set, letter| if is_set { letter } else { b'-' };
    let prediction =
        if is_predicted(flags) { b'P' } else { letter(flags.mispredicted().is_some(), b'M') };
    let (transaction, abort) =
        (letter(flags.in_transaction(), b'X'), letter(flags.aborted(), b'A'));
    out.extend_from_slice(&[b'/', prediction, b'/', transaction, b'/', abort, b'/']);
    match flags.cycles().unwrap_or(0) {
        cycles @ ..10 => out.push(b'0' + cycles as u8),
        cycles @ ..100 => out.fraction(cycles.into(), 2),
        cycles => out.decimal(cycles, 0),
    }
    out.push(b'/');
    if let Some(name) = branch_type_name(flags.kind(), flags.new_kind()) {
        out.text(name);
    }
    match branch_speculation_name(flags.speculation()) {
        Some(name) => ["/", name, " "].into_iter().for_each(|part| out.text(part)),
        None => out.text("/- "),
    }
}
