//! The memory that a stalled instruction touched, from the registers of the sample after it and from its loop.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::{Flow, Instruction, Instructions, x86};
use crate::{Binary, Machine, Position};

/// A sum of registers and a constant that points into the object that an instruction touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// Each is a bit of perf's register mask, and a factor.
    terms: [Option<(u8, u32)>; 2],
    displacement: u64,
}

impl Pointer {
    pub fn value(&self, register: impl Fn(u8) -> Option<u64>) -> Option<u64> {
        self.terms.iter().flatten().try_fold(self.displacement, |sum, &(bit, factor)| {
            Some(sum.wrapping_add(register(bit)?.wrapping_mul(factor.into())))
        })
    }
}

impl Binary {
    /// For a sample at `sampled` that is due to `cause`. `None` if that touches no memory through a
    /// pointer, or if the sample's registers no longer show where.
    pub fn pointer_of(&self, cause: Position, sampled: Position) -> Option<Pointer> {
        let (all, place) = self.x86_around(cause)?;
        pointer(&all, place, sampled.0)
    }

    /// How many bytes one turn of the instruction's loop touches near its own. An
    /// unrolled walk has a long stride at each instruction, and yet skips nothing.
    pub fn bytes_per_turn(&self, at: Position) -> Option<u64> {
        let (all, place) = self.x86_around(at)?;
        bytes_per_turn(&all, place)
    }

    /// The instructions of its function, and its place among them.
    fn x86_around(&self, at: Position) -> Option<(Vec<Instruction<'_>>, usize)> {
        let (start, code) = self.function_code(at)?;
        let machine = self.machine().filter(|&it| it == Machine::X86_64)?;
        let all = Vec::from_iter(Instructions::new(machine, code, start.0)?);
        let place = all.binary_search_by_key(&at.0, |it| it.address).ok()?;
        Some((all, place))
    }
}

fn bytes_per_turn(all: &[Instruction<'_>], place: usize) -> Option<u64> {
    let own = all[place].x86()?;
    let turn = all[loop_around(all, place)?].iter().filter_map(Instruction::x86);
    // A compiler may go on from a second register, at a constant distance from the first.
    let pairs = turn.clone().filter(|it| it.mnemonic() == Mnemonic::Lea);
    let pairs = pairs.filter(|it| it.memory_index() == Register::None);
    let pairs = pairs.map(|it| [it.op0_register(), it.memory_base()]);
    let mut bases = Vec::from_iter(pairs.filter(|it| it.contains(&own.memory_base())).flatten());
    bases.push(own.memory_base());
    let alike = turn.filter(|it| {
        x86::has_memory_operand(it)
            && bases.contains(&it.memory_base())
            && it.memory_index() == own.memory_index()
    });
    let bytes = alike.flat_map(|it| {
        let (base, start) = (it.memory_base(), it.memory_displacement64());
        (0..it.memory_size().size() as u64).map(move |byte| (base, start.wrapping_add(byte)))
    });
    Some(BTreeSet::from_iter(bytes).len() as u64)
}

fn bit_of(register: Register) -> Option<u8> {
    const BITS: [u8; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];
    register.is_gpr64().then(|| BITS[register.number()])
}

fn writes(instruction: &Instruction<'_>, register: Register) -> bool {
    use Register::{R12, R13, R14, R15, RBP, RBX};
    let is_call = matches!(instruction.flow, Flow::Call | Flow::IndirectCall);
    let mut factory = InstructionInfoFactory::new();
    let Some(decoded) = instruction.x86() else { return false };
    let mut used = factory.info(decoded).used_registers().iter();
    is_call && !matches!(register, RBX | RBP | R12 | R13 | R14 | R15)
        || used.any(|it| {
            it.register().full_register() == register
                && !matches!(it.access(), OpAccess::Read | OpAccess::CondRead)
        })
}

fn pointer(all: &[Instruction<'_>], place: usize, sampled: u64) -> Option<Pointer> {
    let (cause, it) = (&all[place], all[place].x86()?);
    let alone = |register, displacement| {
        Some(Pointer { terms: [Some((bit_of(register)?, 1)), None], displacement })
    };
    if it.is_string_instruction() {
        let has_destination = it.op_kinds().any(|kind| kind == OpKind::MemoryESRDI);
        return alone(Register::RDI, 0).filter(|_| has_destination && cause.address == sampled);
    }
    let leads_there = |it: &Instruction<'_>| it.end() == sampled || it.target == Some(sampled);
    let jump = all.get(place + 1).filter(|it| it.flow == Flow::ConditionalJump);
    let has_run = cause.address != sampled;
    if !x86::has_memory_operand(it)
        || has_run && !(cause.end() == sampled || jump.is_some_and(leads_there))
        || matches!(it.memory_segment(), Register::FS | Register::GS)
    {
        return None;
    }
    let (base, index, scale) = (it.memory_base(), it.memory_index(), it.memory_index_scale());
    let is_intact = |register| register == Register::None || !(has_run && writes(cause, register));
    let displacement = it.memory_displacement64();
    let term = |register, factor| match register {
        Register::None => Some(None),
        _ => Some(Some((bit_of(register)?, factor))),
    };
    match (is_intact(base), is_intact(index) && !it.is_vsib()) {
        (true, true) => {
            Some(Pointer { terms: [term(base, 1)?, term(index, scale)?], displacement })
        }
        // What is left is the array's start, or else a small number that points at nothing.
        (true, false) => alone(base, displacement),
        (false, true) if index != Register::None => {
            alone(index, displacement).filter(|_| scale == 1)
        }
        (false, true) => alone(base, displacement).filter(|_| walks_list(all, place, base)),
        (false, false) => None,
    }
}

/// The places of the loop that ends first after this one.
fn loop_around(all: &[Instruction<'_>], place: usize) -> Option<RangeInclusive<usize>> {
    let goes_back = |it: &Instruction<'_>| {
        matches!(it.flow, Flow::Jump | Flow::ConditionalJump)
            && it
                .target
                .is_some_and(|target| (all[0].address..=all[place].address).contains(&target))
    };
    let last = (place..all.len()).find(|&it| goes_back(&all[it]))?;
    Some(all.partition_point(|it| Some(it.address) < all[last].target)..=last)
}

/// Whether the instruction is in a loop in which nothing else changes its base. Then what it has
/// loaded is where it loads from next.
fn walks_list(all: &[Instruction<'_>], place: usize, base: Register) -> bool {
    loop_around(all, place)
        .is_some_and(|mut places| places.all(|it| it == place || !writes(&all[it], base)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a sample just after the first instruction, with 0x100 in rax and 0x5000 in rdi.
    fn address(code: &[u8]) -> Option<u64> {
        let all = Vec::from_iter(Instructions::new(Machine::X86_64, code, 0).unwrap());
        pointer(&all, 0, all[0].end())?
            .value(|bit| [(0, 0x100), (5, 0x5000)].iter().find(|it| it.0 == bit).map(|it| it.1))
    }

    #[test]
    fn an_overwritten_index_leaves_the_start_of_the_array() {
        let [into_rdx, into_rax] = [0x54, 0x44].map(|operands| [0x48, 0x8b, operands, 0xc7, 8]);
        assert_eq!([address(&into_rdx), address(&into_rax)], [Some(0x5808), Some(0x5008)]);
    }

    #[test]
    fn a_turn_has_the_loads_through_a_derived_register_and_not_those_through_another() {
        let (first, derive) = (&[0x48, 0x8b, 0x16][..], &[0x48, 0x8d, 0x4e, 8][..]);
        let (second, other) = (&[0x48, 0x8b, 0x11][..], &[0x48, 0x8b, 0x17][..]);
        let code = [first, derive, second, other, &[0x75, 0xf1]].concat();
        let all = Vec::from_iter(Instructions::new(Machine::X86_64, &code, 0).unwrap());
        assert_eq!([0, 2, 3].map(|it| bytes_per_turn(&all, it)), [16, 16, 8].map(Some));
    }

    #[test]
    fn an_overwritten_base_serves_only_in_the_walk_of_a_list() {
        let (next, reload) = ([0x48, 0x8b, 0x40, 8], [0x48, 0x8b, 0x07]);
        assert_eq!(address(&[&next[..], &[0x75, 0xfa]].concat()), Some(0x108));
        assert_eq!(address(&[&next[..], &reload, &[0x75, 0xf7]].concat()), None);
        assert_eq!(address(&[&next[..], &[0xc3]].concat()), None);
    }
}
