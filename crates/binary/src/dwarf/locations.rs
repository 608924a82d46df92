//! Where the variables of a function, and of the calls inlined into it, are at each instruction.

use std::ops::Range;

use gimli::{AttributeValue, Encoding, Expression, Operation};

use super::Reader;
use super::entry::{Entry, walk};
use super::shapes::{TypeId, Types};
use super::units::live_ranges;

#[derive(Clone, Copy)]
pub(crate) enum Base {
    Register(u16),
    /// The canonical frame address: the stack pointer before the call.
    FrameAddress,
}

/// A variable, or a piece of one.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub base: Base,
    pub offset: i64,
    /// Whether it lies at `base + offset`. If not, that sum is its value.
    pub is_in_memory: bool,
    /// Its offset in the variable.
    pub within: u64,
    /// `None` for the whole variable.
    pub size: Option<u64>,
}

pub(crate) struct Location {
    /// An empty range is about the moment before the instruction at its start.
    pub code: Range<u64>,
    pub type_: TypeId,
    pub piece: Piece,
}

impl Types<'_, '_> {
    /// Those of the function around `address`, with inner scopes after outer ones.
    pub fn locations(self, address: u64) -> Option<Vec<Location>> {
        let unit = self.0.full(self.0.covering(address)?);
        let (function, raw) = (unit.functions().covering(address)?.offset, unit.raw());
        let frame_base = Entry::at(self.0, unit, function)?.raw.attr_value(gimli::DW_AT_frame_base);
        let frame_base = frame_base.and_then(|it| it.exprloc_value());
        let frame_base = frame_base.and_then(|it| pieces(it, raw.encoding(), None).pop());
        let is_variable =
            |tag| matches!(tag, gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
        let is_scope = |tag| {
            matches!(
                tag,
                gimli::DW_TAG_subprogram
                    | gimli::DW_TAG_inlined_subroutine
                    | gimli::DW_TAG_lexical_block
            )
        };
        let (mut all, mut found) = (Vec::new(), Vec::new());
        let mut scopes = Vec::<(isize, Vec<Range<u64>>)>::new();
        let _ = walk(
            raw,
            Some(function),
            |tag| is_variable(tag) || is_scope(tag),
            |entry| {
                scopes.truncate(scopes.partition_point(|(depth, _)| *depth < entry.depth()));
                if is_scope(entry.tag()) {
                    let code = raw.die_ranges(entry).into_iter().flat_map(live_ranges);
                    return scopes.push((entry.depth(), code.collect()));
                }
                let mut add = |code: &[Range<u64>], expression| {
                    for piece in pieces(expression, raw.encoding(), frame_base) {
                        found.extend(code.iter().map(|code| (code.clone(), piece)));
                    }
                };
                match (entry.attr_value(gimli::DW_AT_location), scopes.last()) {
                    (Some(AttributeValue::Exprloc(only)), Some((_, scope))) => add(scope, only),
                    (list, _) => {
                        let list = list.and_then(|it| raw.attr_locations(it).ok()?);
                        for it in list.into_iter().flatten().map_while(Result::ok) {
                            add(std::slice::from_ref(&(it.range.begin..it.range.end)), it.data);
                        }
                    }
                }
                let type_ =
                    found.first().and_then(|_| self.type_of(&Entry::of(self.0, unit, entry)));
                let located = |(code, piece)| Some(Location { code, type_: type_?, piece });
                all.extend(found.drain(..).filter_map(located));
            },
        );
        Some(all)
    }
}

/// The pieces that are a register plus a constant, or lie there. Others are left out.
fn pieces(
    expression: Expression<Reader<'_>>,
    encoding: Encoding,
    frame: Option<Piece>,
) -> Vec<Piece> {
    let (mut all, mut current, mut is_first, mut within) = (Vec::new(), None::<Piece>, true, 0u64);
    let mut operations = expression.operations(encoding);
    loop {
        let at = |base, offset, is_in_memory| {
            Some(Piece { base, offset, is_in_memory, within, size: None }).filter(|_| is_first)
        };
        current = match operations.next() {
            Err(_) => return all,
            Ok(None) => return all.into_iter().chain(current).collect(),
            Ok(Some(Operation::Piece { size_in_bits, .. })) => {
                let size = Some(size_in_bits / 8);
                all.extend(current.take().map(|it| Piece { size, ..it }));
                (is_first, within) = (true, within.saturating_add(size_in_bits / 8));
                continue;
            }
            Ok(Some(Operation::Register { register })) => at(Base::Register(register.0), 0, false),
            Ok(Some(Operation::RegisterOffset { register, offset, .. })) => {
                at(Base::Register(register.0), offset, true)
            }
            Ok(Some(Operation::CallFrameCFA)) => at(Base::FrameAddress, 0, true),
            Ok(Some(Operation::FrameOffset { offset })) => {
                frame.and_then(|it| at(it.base, it.offset.checked_add(offset)?, true))
            }
            Ok(Some(Operation::PlusConstant { value })) => {
                current.map(|it| Piece { offset: it.offset.wrapping_add_unsigned(value), ..it })
            }
            Ok(Some(Operation::StackValue)) => {
                current.map(|it| Piece { is_in_memory: false, ..it })
            }
            Ok(Some(_)) => None,
        };
        is_first = false;
    }
}
