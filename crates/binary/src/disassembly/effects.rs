//! What an x86-64 instruction does to addresses, in the terms of [`crate::data::effect`].

use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as X86};

use super::{Flow, Instruction, x86};
use crate::data::effect::{Convention, Effect, LOADED, Memory, Operand, Outcome, Register, Sum};

/// System V's, by DWARF's numbers.
pub(crate) const CONVENTION: Convention = Convention { stack_pointer: 7, result: 0 };
/// `rax`, `rdx`, `rcx`, `rsi`, `rdi` and `r8` to `r11`.
const CALLER_SAVED: u32 = 0b1111_0011_0111;
/// Where glibc keeps the stack protector's value, from `fs`.
const CANARY: u64 = 0x28;

/// DWARF's number for a general register or a part of one.
fn number(register: X86) -> Option<Register> {
    const NUMBERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| NUMBERS[register.full_register().number()])
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

pub(crate) fn effects(instructions: &[Instruction<'_>]) -> Vec<Effect> {
    let mut factory = InstructionInfoFactory::new();
    // What cannot be decoded has the effect of iced's invalid instruction, which is none.
    let effect = |it: &Instruction<'_>| {
        let decoded = it.x86().copied().unwrap_or_default();
        X86Instruction { decoded, flow: it.flow, target: it.target }.effect(&mut factory)
    };
    instructions.iter().map(effect).collect()
}

struct X86Instruction {
    decoded: iced_x86::Instruction,
    flow: Flow,
    target: Option<u64>,
}

impl X86Instruction {
    fn effect(&self, factory: &mut InstructionInfoFactory) -> Effect {
        let (it, info) = (&self.decoded, factory.info(&self.decoded));
        let written = info.used_registers().iter().filter(|used| writes(used.access()));
        let written = written.filter_map(|used| number(used.register()));
        let is_call = matches!(self.flow, Flow::Call | Flow::IndirectCall | Flow::SystemCall);
        let is_store = it.op0_kind() == OpKind::Memory && writes(info.op0_access());
        let is_copy = it.mnemonic() == Mnemonic::Mov && it.op1_register().is_gpr64();
        Effect {
            memory: self.memory(is_store),
            outcome: self.outcome(),
            stored: number(it.op1_register()).filter(|_| is_store && is_copy),
            clobbered: written
                .fold(if is_call { CALLER_SAVED } else { 0 }, |all, it| all | 1 << it),
            is_padding: matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3),
        }
    }

    fn memory(&self, is_store: bool) -> Option<Memory> {
        let it = &self.decoded;
        if !x86::has_memory_operand(it) {
            return it.is_stack_instruction().then_some(Memory::StackOperation);
        }
        if it.segment_prefix() == X86::FS {
            let is_canary = it.memory_base() == X86::None && it.memory_displacement64() == CANARY;
            return Some(if is_canary { Memory::Canary } else { Memory::Other });
        }
        // A prefetch has no width.
        let width = it.memory_size().size().max(1) as u64;
        let address = self.address().filter(|_| !it.is_string_instruction());
        Some(
            address
                .map_or(Memory::Other, |address| Memory::At(Operand { address, width, is_store })),
        )
    }

    /// The kernel's per-CPU data is addressed from `gs` as if that were zero.
    fn address(&self) -> Option<Sum> {
        let it = &self.decoded;
        if let Some(address) = x86::data_address(it) {
            return Some(Sum { is_address: true, ..Sum::constant(address.cast_signed()) });
        }
        let is_narrow = it.memory_base().is_gpr32() || it.memory_index().is_gpr32();
        let displacement = it.memory_displacement64().cast_signed();
        let index = number(it.memory_index()).map(|index| (index, it.memory_index_scale().into()));
        (!it.is_vsib()).then_some(Sum {
            terms: [number(it.memory_base()).map(|base| (base, 1)), index],
            constant: if is_narrow { (displacement as i32).into() } else { displacement },
            is_address: false,
        })
    }

    fn outcome(&self) -> Option<(Register, Outcome)> {
        use Mnemonic::*;
        let it = &self.decoded;
        match (self.flow, it.mnemonic()) {
            (Flow::Call, _) => return Some((CONVENTION.result, Outcome::Returned(self.target?))),
            (_, Cdqe) => return Some((0, Outcome::Narrow(Sum::of(0, 1)))),
            _ => {}
        }
        let is_wide = it.op0_register().is_gpr64();
        let own = number(it.op0_register()).filter(|_| is_wide || it.op0_register().is_gpr32())?;
        let other = match it.op1_kind() {
            OpKind::Memory => Some(LOADED),
            _ => number(it.op1_register()),
        };
        let immediate = it.try_immediate(it.op_count().checked_sub(1)?).ok().map(u64::cast_signed);
        let immediate = immediate.map(|it| if is_wide { it } else { (it as i32).into() });
        let plus = |constant| Sum { constant, ..Sum::of(own, 1) };
        let with =
            |other, factor| Sum { terms: [Some((own, 1)), Some((other, factor))], ..plus(0) };
        let sum = match (it.mnemonic(), other, immediate) {
            (Lea, ..) => self.address()?,
            (Mov, _, Some(constant)) => return Some((own, Outcome::Sum(Sum::constant(constant)))),
            (Mov, Some(other), _) => Sum::of(other, 1),
            (Movsxd, Some(other), _) => return Some((own, Outcome::Narrow(Sum::of(other, 1)))),
            (Xor | Sub, Some(other), _) if other == own => Sum::constant(0),
            (Add, _, Some(constant)) => plus(constant),
            (Sub, _, Some(constant)) => plus(constant.wrapping_neg()),
            (Add, Some(other), _) => with(other, 1),
            (Sub, Some(other), _) => with(other, -1),
            (Inc, ..) => plus(1),
            (Dec, ..) => plus(-1),
            (Neg, ..) => Sum::of(own, -1),
            (Not, ..) => Sum { constant: -1, ..Sum::of(own, -1) },
            (Shl, _, Some(bits @ 0..32)) => Sum::of(own, 1 << bits),
            (Imul, Some(other), Some(factor)) => Sum::of(other, factor),
            (And, _, Some(mask @ 1..)) => {
                return Some((own, Outcome::MultipleOf(1 << mask.trailing_zeros())));
            }
            (Imul, Some(other), None) => return Some((own, Outcome::Product(own, other))),
            (Movzx | Movsx | Shr | Sar | Tzcnt | Bsf | Popcnt, ..) => {
                return Some((own, Outcome::MultipleOf(1)));
            }
            (_, Some(other), _) if it.condition_code() != iced_x86::ConditionCode::None => {
                return Some((own, Outcome::Either(own, other)));
            }
            _ => return None,
        };
        Some((own, if is_wide { Outcome::Sum(sum) } else { Outcome::Narrow(sum) }))
    }
}
