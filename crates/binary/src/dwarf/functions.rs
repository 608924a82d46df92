//! The functions of one unit, and the calls that were inlined into each.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{UnitOffset, UnitRef};

use super::Reader;
use super::entry::{Entry, RawEntry, walk};
use super::units::{Unit, Units, live_ranges};
use crate::layers::Layers;
use crate::{Declaration, SourceFrame, SourceLine};

pub(super) struct Functions {
    all: Vec<Function>,
    by_address: Layers<usize>,
}

pub(super) struct Function {
    pub offset: UnitOffset,
    pub entry_address: u64,
    name: OnceLock<Option<Arc<str>>>,
    inlined: OnceLock<Box<InlinedCalls>>,
}

struct InlinedCalls {
    all: Vec<InlinedCall>,
    /// A call comes after the one that it is in, so the topmost is the innermost.
    by_address: Layers<usize>,
}

struct InlinedCall {
    offset: UnitOffset,
    within: Option<usize>,
    file: Option<u64>,
    line: u32,
    discriminator: u32,
    name: OnceLock<Option<Arc<str>>>,
    declaration: OnceLock<Option<Arc<Declaration>>>,
}

impl Functions {
    pub fn new(unit: UnitRef<'_, Reader<'_>>) -> Self {
        let (mut all, mut ranges) = (Vec::new(), Vec::new());
        let _ = walk(
            unit,
            None,
            |tag| tag == gimli::DW_TAG_subprogram,
            |entry| {
                let before = ranges.len();
                ranges.extend(code_ranges(unit, entry).map(|range| (range, all.len())));
                if let Some((first, _)) = ranges.get(before) {
                    let (name, inlined) = Default::default();
                    all.push(Function {
                        offset: entry.offset(),
                        entry_address: first.start,
                        name,
                        inlined,
                    });
                }
            },
        );
        Self { all, by_address: ranges.into_iter().collect() }
    }

    pub fn covering(&self, address: u64) -> Option<&Function> {
        self.all.get(*self.by_address.topmost(address)?)
    }
}

impl InlinedCalls {
    fn new(unit: UnitRef<'_, Reader<'_>>, function: UnitOffset) -> Self {
        let (mut all, mut ranges) = (Vec::new(), Vec::new());
        // The entries around the current one: each depth, with the call or `None` for a nested function.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        // A block matters because it can follow a call at the same depth, and so ends it.
        let is_wanted = |tag| {
            matches!(
                tag,
                gimli::DW_TAG_inlined_subroutine
                    | gimli::DW_TAG_subprogram
                    | gimli::DW_TAG_lexical_block
                    | gimli::DW_TAG_try_block
                    | gimli::DW_TAG_catch_block
            )
        };
        let _ = walk(unit, Some(function), is_wanted, |entry| {
            open.truncate(open.partition_point(|(depth, _)| *depth < entry.depth()));
            let within = open.last().map(|(_, call)| *call);
            let is_block =
                !matches!(entry.tag(), gimli::DW_TAG_inlined_subroutine | gimli::DW_TAG_subprogram);
            if entry.depth() == 0 || is_block || within == Some(None) {
                return;
            }
            let index = (entry.tag() == gimli::DW_TAG_inlined_subroutine).then_some(all.len());
            open.push((entry.depth(), index));
            if let Some(index) = index {
                ranges.extend(code_ranges(unit, entry).map(|range| (range, index)));
                all.push(InlinedCall::new(entry, within.flatten()));
            }
        });
        Self { all, by_address: ranges.into_iter().collect() }
    }
}

impl InlinedCall {
    fn new(entry: &RawEntry<'_>, within: Option<usize>) -> Self {
        let number = |name| entry.attr(name)?.udata_value();
        Self {
            offset: entry.offset(),
            within,
            file: number(gimli::DW_AT_call_file),
            line: number(gimli::DW_AT_call_line).unwrap_or(0) as u32,
            discriminator: number(gimli::DW_AT_GNU_discriminator).unwrap_or(0) as u32,
            name: OnceLock::new(),
            declaration: OnceLock::new(),
        }
    }

    /// `skeleton` has the file names, also where the call is described in a split unit.
    fn site(&self, skeleton: &Unit<'_>) -> Option<SourceLine> {
        let file = skeleton.lines().path(skeleton.raw(), self.file?)?;
        Some(SourceLine { file, line: self.line, discriminator: self.discriminator })
    }
}

fn code_ranges<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    entry: &RawEntry<'a>,
) -> impl Iterator<Item = Range<u64>> + use<'a> {
    unit.die_ranges(entry).into_iter().flat_map(live_ranges)
}

pub(super) fn frames_at(units: &Units<'_>, address: u64) -> Option<Vec<SourceFrame>> {
    let skeleton = units.covering(address)?;
    let unit = units.full(skeleton);
    let mut line = skeleton.line_at(address);
    let Some(function) = unit.functions().covering(address) else {
        return Some(vec![SourceFrame {
            function: None,
            line: Some(line?),
            inlined: false,
            declaration: None,
        }]);
    };
    let name = |name: &OnceLock<Option<Arc<str>>>, offset| {
        name.get_or_init(|| Some(Entry::at(units, unit, offset)?.full_name()?.into())).clone()
    };
    let calls =
        function.inlined.get_or_init(|| InlinedCalls::new(unit.raw(), function.offset).into());
    let mut frames = Vec::new();
    let mut next = calls.by_address.topmost(address).copied();
    while let Some(call) = next.map(|index| &calls.all[index]) {
        let declared = || Some(Entry::at(units, unit, call.offset)?.declaration(skeleton).into());
        let declaration = call.declaration.get_or_init(declared).clone();
        let function = name(&call.name, call.offset);
        frames.push(SourceFrame { function, line, inlined: true, declaration });
        (line, next) = (call.site(skeleton), call.within);
    }
    frames.push(SourceFrame {
        function: name(&function.name, function.offset),
        line,
        inlined: false,
        declaration: None,
    });
    Some(frames)
}
