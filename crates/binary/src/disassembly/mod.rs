//! Machine code of x86-64, 32-bit x86 and arm64, as instructions and as text.
//!
//! Addresses are in whatever space the caller decodes at: ELF addresses, positions or run-time ones.

mod arm64;
mod causes;
mod effects;
mod pointers;
mod text;
mod x86;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

pub(crate) use self::causes::Causes;
pub use self::pointers::Pointer;
pub use self::text::{Printer, Syntax};
use crate::Machine;
use crate::data::effect::{Convention, Effect};

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Plain,
    ConditionalJump,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    SystemCall,
    /// It raises an exception on purpose, as `ud2`, `int3` and `brk` do.
    Trap,
    /// No known instruction starts here. On x86, what is decoded after it may be out of step.
    Invalid,
}

/// What an instruction does to its function's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameEffect {
    SetsFramePointer,
    Reserves(u64),
    /// As `alloca` and realignment do.
    ReservesAnyAmount,
}

/// What can keep an instruction from retiring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    /// It takes a cycle or none, and touches no memory.
    Nothing,
    /// An access, or a few cycles of arithmetic.
    Wait,
    /// Dozens of cycles in several steps, so that an interrupt may also name the instruction itself.
    Long,
    /// It repeats, and is interrupted in between.
    Repeats,
}

#[derive(Clone, Copy, Debug)]
enum Decoded {
    X86(iced_x86::Instruction),
    Arm64(arm64::Word),
    Invalid,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub flow: Flow,
    /// Where a direct jump or call goes.
    pub target: Option<u64>,
    decoded: Decoded,
}

impl Instruction<'_> {
    /// The address of the instruction after it.
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.bytes.len() as u64)
    }

    fn x86(&self) -> Option<&iced_x86::Instruction> {
        match &self.decoded {
            Decoded::X86(it) => Some(it),
            _ => None,
        }
    }

    /// Of integers.
    pub fn is_division(&self) -> bool {
        match &self.decoded {
            Decoded::X86(it) => matches!(it.mnemonic(), Mnemonic::Div | Mnemonic::Idiv),
            Decoded::Arm64(word) => word.is_division(),
            Decoded::Invalid => false,
        }
    }

    /// The address that an operand relative to the instruction's own stands for.
    fn data_address(&self) -> Option<u64> {
        match &self.decoded {
            Decoded::X86(it) => x86::data_address(it),
            Decoded::Arm64(word) => Some(self.address.wrapping_add_signed(word.data_offset()?)),
            Decoded::Invalid => None,
        }
    }

    /// Whether it loads, and the processor makes one operation of it and a conditional jump after it.
    fn loads_for_jump(&self) -> bool {
        self.x86().is_some_and(x86::compares_with_memory)
    }

    fn stall(&self) -> Stall {
        match &self.decoded {
            Decoded::X86(it) => x86::stall(it, self.flow),
            Decoded::Arm64(word) => word.stall(),
            Decoded::Invalid => Stall::Wait,
        }
    }

    /// For [`Instructions::of_x86`].
    pub(crate) fn is_push(&self) -> bool {
        self.x86().is_some_and(|it| it.mnemonic() == Mnemonic::Push)
    }

    /// For [`Instructions::of_x86`].
    pub(crate) fn frame_effect(&self) -> Option<FrameEffect> {
        x86::frame_effect(self.x86()?)
    }
}

/// Decodes without making text or allocating, so it also suits walking basic blocks.
pub struct Instructions<'a> {
    code: &'a [u8],
    start: u64,
    offset: usize,
    /// `None` for arm64, whose decoding has no state.
    x86: Option<Decoder<'a>>,
}

impl<'a> Instructions<'a> {
    /// The instructions of `code`, whose first byte is at `address`. `None` if `machine` is neither
    /// x86 nor arm64.
    pub fn new(machine: Machine, code: &'a [u8], address: u64) -> Option<Self> {
        match machine {
            Machine::Arm64 => Some(Self { code, start: address, offset: 0, x86: None }),
            _ => Self::of_x86(machine, code, address),
        }
    }

    /// The same, but `None` for arm64 too. It is for code that relies on x86's way to use the stack.
    pub(crate) fn of_x86(machine: Machine, code: &'a [u8], address: u64) -> Option<Self> {
        let bits = match machine {
            Machine::X86_64 => 64,
            Machine::X86 => 32,
            _ => return None,
        };
        let decoder = Decoder::with_ip(bits, code, address, DecoderOptions::NONE);
        Some(Self { code, start: address, offset: 0, x86: Some(decoder) })
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Instruction<'a>;

    fn next(&mut self) -> Option<Instruction<'a>> {
        let rest = self.code.get(self.offset..).filter(|rest| !rest.is_empty())?;
        let address = self.start.wrapping_add(self.offset as u64);
        let (decoded, length, flow, target) = if let Some(decoder) = &mut self.x86 {
            decoder.set_position(self.offset).ok()?;
            decoder.set_ip(address);
            let it = decoder.decode();
            match x86::flow(&it) {
                Flow::Invalid => (Decoded::Invalid, 1, Flow::Invalid, 0),
                flow => (Decoded::X86(it), it.len(), flow, it.near_branch_target()),
            }
        } else if let Some(word) = arm64::Word::first(rest).filter(|_| address.is_multiple_of(4)) {
            let (flow, offset) = word.flow();
            (Decoded::Arm64(word), 4, flow, address.wrapping_add_signed(offset))
        } else {
            (Decoded::Invalid, 1, Flow::Invalid, 0)
        };
        self.offset += length;
        let is_direct = matches!(flow, Flow::ConditionalJump | Flow::Jump | Flow::Call);
        let target = is_direct.then_some(target);
        Some(Instruction { address, bytes: &rest[..length], flow, target, decoded })
    }
}

/// What each instruction does to addresses. `None` for a machine whose data flow is not followed.
pub(crate) fn effects(
    machine: Machine,
    instructions: &[Instruction<'_>],
) -> Option<(Vec<Effect>, Convention)> {
    (machine == Machine::X86_64).then(|| (effects::effects(instructions), effects::CONVENTION))
}
