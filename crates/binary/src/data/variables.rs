//! What the debug information says of a function's registers and of its stack frame.

use std::collections::BTreeMap;
use std::ops::Range;

use super::effect::{Convention, LOADED, Register, WORD};
use super::members::{self, Pointee, Reach};
use super::values::{Amount, Origin, Slot, Target};
use crate::dwarf::{Base, Elements, Location, TypeId, Types};

/// How the code reaches its stack frame.
pub(super) struct Frame {
    pub convention: Convention,
    /// From each address on, the frame address is this register plus this offset.
    pub rules: Vec<(u64, Option<(u16, i64)>)>,
}

impl Frame {
    /// The slot that a register plus an offset is at the instruction at `address`, if it is one.
    pub fn slot(&self, register: Register, offset: i64, address: u64) -> Option<Slot> {
        let rule = self.rules[..self.rules.partition_point(|it| it.0 <= address)].last();
        match rule.and_then(|it| it.1) {
            Some((base, size)) if base == u16::from(register) => {
                Some(Slot { is_from_stack_pointer: false, offset: offset.wrapping_sub(size) })
            }
            _ => (register == self.convention.stack_pointer)
                .then_some(Slot { is_from_stack_pointer: true, offset }),
        }
    }
}

/// Throughout `code`, the register leads to the target.
pub(super) struct Pointer {
    pub code: Range<u64>,
    pub register: Register,
    pub target: Target,
}

struct Local {
    code: Range<u64>,
    type_: TypeId,
    /// The offset in the variable of the piece that is here.
    within: u64,
}

#[derive(Default)]
pub(super) struct Variables {
    /// By the start of their code, and then with inner scopes last.
    pub pointers: Vec<Pointer>,
    /// By slot and size.
    locals: BTreeMap<(Slot, u64), Vec<Local>>,
    /// For each slot of `locals`, the furthest end of those up to it, which stops a search.
    ends: BTreeMap<Slot, i64>,
}

impl Pointee {
    pub fn target(self, offset: i64, types: Types<'_, '_>) -> Target {
        let (origin, stride) = match self.elements {
            None => (Origin::Object(self.type_), 0),
            Some(Elements::Array(element)) => (Origin::Object(element), types.shape(element).size),
            Some(Elements::Below(below)) => (Origin::Between { below, above: self.type_ }, 0),
        };
        Target { origin, amount: Amount { offset, stride } }
    }
}

/// What the word at `offset` in a type points to.
pub(super) fn pointee(type_: TypeId, offset: u64, types: Types<'_, '_>) -> Option<Pointee> {
    let reach = Reach { offset: offset.try_into().ok()?, stride: 0, width: WORD };
    members::in_variable(type_, reach, types)?.pointee()
}

impl Variables {
    pub fn new(locations: Vec<Location>, frame: &Frame, types: Types<'_, '_>) -> Self {
        let mut variables = Self::default();
        let mut pointees = foldhash::HashMap::default();
        for Location { code, type_, piece } in locations {
            let (register, slot) = match piece.base {
                Base::FrameAddress => {
                    (LOADED, Some(Slot { is_from_stack_pointer: false, offset: piece.offset }))
                }
                Base::Register(number) if number < LOADED.into() => {
                    // A variable's scope may begin before the prologue has set up its base.
                    let middle = code.start.midpoint(code.end);
                    (number as Register, frame.slot(number as Register, piece.offset, middle))
                }
                Base::Register(_) => continue,
            };
            // Either way, an object lies at the base plus the offset.
            let (object, within, size) = if piece.is_in_memory {
                (Pointee { type_, elements: None }, piece.within, piece.size)
            } else {
                let known = pointees.entry((type_, piece.within));
                let Some(object) = *known.or_insert_with(|| pointee(type_, piece.within, types))
                else {
                    continue;
                };
                (object, 0, None)
            };
            if let Some(slot) = slot {
                let size = size.unwrap_or(types.shape(object.type_).size);
                let local = Local { code, type_: object.type_, within };
                variables.locals.entry((slot, size)).or_default().push(local);
            } else if size.is_none() && types.shape(object.type_).size > 0 {
                // A lone piece in memory may just be a copy of something in another object.
                let is_copy = piece.is_in_memory && members::is_scalar(type_, types);
                let target = object.target(piece.offset.wrapping_neg(), types);
                variables.pointers.extend((!is_copy).then_some(Pointer { code, register, target }));
            }
        }
        variables.pointers.sort_by_key(|it| it.code.start);
        let mut ends = [i64::MIN; 2];
        for &(slot, size) in variables.locals.keys() {
            let end = &mut ends[usize::from(slot.is_from_stack_pointer)];
            *end = slot.offset.saturating_add_unsigned(size).max(*end);
            variables.ends.insert(slot, *end);
        }
        variables
    }

    pub fn is_empty(&self) -> bool {
        self.pointers.is_empty() && self.locals.is_empty()
    }

    /// The type of each variable that is in a slot during the instruction `code`, with the slot's
    /// offset in it. A store may be what puts the variable there.
    pub fn in_slot(&self, slot: Slot, code: &Range<u64>, is_store: bool) -> Vec<(TypeId, i64)> {
        let moment = if is_store { code.end } else { code.start };
        let first = Slot { offset: i64::MIN, ..slot };
        let mut found = Vec::new();
        for (&(start, size), locals) in self.locals.range((first, 0)..=(slot, u64::MAX)).rev() {
            if self.ends[&start] <= slot.offset {
                break;
            }
            let offset = slot.offset.abs_diff(start.offset);
            if offset < size {
                let is_live = |it: &&Local| match it.code.end == code.end && is_store {
                    true => it.code.start <= code.start,
                    false => it.code.contains(&moment),
                };
                let live = locals.iter().rev().filter(is_live);
                found.extend(
                    live.map(|it| (it.type_, it.within.wrapping_add(offset).cast_signed())),
                );
            }
        }
        found
    }
}
