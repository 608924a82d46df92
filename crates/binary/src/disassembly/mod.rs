//! x86 machine code, 64-bit and 32-bit, as instructions and as text.
//!
//! Addresses are in whatever space the caller decodes at: ELF addresses, positions or run-time ones.

mod causes;
mod effects;
mod pointers;
mod text;

use iced_x86::{ConditionCode, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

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
    /// It raises an exception on purpose, as `ud2` and `int3` do.
    Trap,
    /// A byte that starts no known instruction. What is decoded after it may be out of step.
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
pub struct Instruction<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub flow: Flow,
    /// Where a direct jump or call goes.
    pub target: Option<u64>,
    decoded: iced_x86::Instruction,
}

impl Instruction<'_> {
    /// The address of the instruction after it.
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.bytes.len() as u64)
    }

    /// The address that a `rip`-relative operand stands for.
    pub(crate) fn data_address(&self) -> Option<u64> {
        self.decoded.is_ip_rel_memory_operand().then(|| self.decoded.ip_rel_memory_address())
    }

    /// Whether it loads or stores through an operand. Pushing and popping do not count.
    pub fn has_memory_operand(&self) -> bool {
        let it = &self.decoded;
        let only_computes = matches!(it.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
        it.is_string_instruction() || !only_computes && it.op_kinds().any(|it| it == OpKind::Memory)
    }

    /// Whether the processor makes one operation of it and a conditional jump after it.
    pub(crate) fn fuses_with_jump(&self) -> bool {
        matches!(self.decoded.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
    }

    pub(crate) fn stall(&self) -> Stall {
        use Mnemonic::*;
        let it = &self.decoded;
        match it.mnemonic() {
            _ if it.is_string_instruction() && (it.has_rep_prefix() || it.has_repne_prefix()) => {
                Stall::Repeats
            }
            Div | Idiv | Pause | Mfence | Lfence | Cpuid | Rdtsc | Rdtscp | Rdrand | Rdseed => {
                Stall::Long
            }
            _ if it.has_lock_prefix() || it.is_vsib() => Stall::Long,
            _ if self.has_memory_operand() => Stall::Wait,
            Mov | Movzx | Movsx | Movsxd | Movaps | Movapd | Movdqa | Vmovaps | Vmovapd
            | Vmovdqa | Lea | Nop | Endbr64 | Endbr32 | Add | Sub | Inc | Dec | Neg | Not | And
            | Or | Xor | Pxor | Xorps | Vpxor | Cmp | Test | Shl | Shr | Sar | Rol | Ror | Bt
            | Bts | Cdq | Cqo | Cdqe | Cwde | Xchg | Jmp => Stall::Nothing,
            _ if self.flow == Flow::Plain && it.condition_code() != ConditionCode::None => {
                Stall::Nothing
            }
            _ => Stall::Wait,
        }
    }

    /// Of integers.
    pub fn is_division(&self) -> bool {
        matches!(self.decoded.mnemonic(), Mnemonic::Div | Mnemonic::Idiv)
    }

    pub(crate) fn is_push(&self) -> bool {
        self.decoded.mnemonic() == Mnemonic::Push
    }

    pub(crate) fn frame_effect(&self) -> Option<FrameEffect> {
        use Register::{EBP, ESP, RBP, RSP};
        let it = &self.decoded;
        let amount = it.try_immediate(1).map(u64::cast_signed);
        Some(match (it.mnemonic(), it.op0_register(), it.op1_register()) {
            (Mnemonic::Push, ..) => {
                FrameEffect::Reserves(it.stack_pointer_increment().unsigned_abs().into())
            }
            (Mnemonic::Mov, RBP, RSP) | (Mnemonic::Mov, EBP, ESP) => FrameEffect::SetsFramePointer,
            (Mnemonic::Sub, RSP | ESP, _) if it.op1_kind() == OpKind::Register => {
                FrameEffect::ReservesAnyAmount
            }
            (Mnemonic::And, RSP | ESP, _) => FrameEffect::ReservesAnyAmount,
            (Mnemonic::Mov, RSP | ESP, from) if !matches!(from, RBP | EBP) => {
                FrameEffect::ReservesAnyAmount
            }
            (Mnemonic::Sub, RSP | ESP, _) => FrameEffect::Reserves(amount.ok()?.try_into().ok()?),
            (Mnemonic::Add, RSP | ESP, _) => {
                FrameEffect::Reserves(amount.ok().filter(|&it| it < 0)?.unsigned_abs())
            }
            _ => return None,
        })
    }
}

/// Decodes without making text or allocating, so it also suits walking basic blocks.
pub struct Instructions<'a> {
    code: &'a [u8],
    start: u64,
    offset: usize,
    decoder: Decoder<'a>,
}

impl<'a> Instructions<'a> {
    /// The instructions of `code`, whose first byte is at `address`. `None` if `machine` is not x86.
    pub fn new(machine: Machine, code: &'a [u8], address: u64) -> Option<Self> {
        let bits = match machine {
            Machine::X86_64 => 64,
            Machine::X86 => 32,
            _ => return None,
        };
        let decoder = Decoder::with_ip(bits, code, address, DecoderOptions::NONE);
        Some(Self { code, start: address, offset: 0, decoder })
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Instruction<'a>;

    fn next(&mut self) -> Option<Instruction<'a>> {
        let rest = self.code.get(self.offset..).filter(|rest| !rest.is_empty())?;
        let address = self.start.wrapping_add(self.offset as u64);
        self.decoder.set_position(self.offset).ok()?;
        self.decoder.set_ip(address);
        let decoded = self.decoder.decode();
        let flow = flow_of(&decoded);
        let length = if flow == Flow::Invalid { 1 } else { decoded.len() };
        self.offset += length;
        let is_direct = matches!(flow, Flow::ConditionalJump | Flow::Jump | Flow::Call);
        let target = is_direct.then(|| decoded.near_branch_target());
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

fn flow_of(decoded: &iced_x86::Instruction) -> Flow {
    const LINUX_32_BIT_SYSTEM_CALL: u8 = 0x80;
    match (decoded.flow_control(), decoded.mnemonic()) {
        (_, Mnemonic::INVALID) => Flow::Invalid,
        (_, Mnemonic::Syscall | Mnemonic::Sysenter) => Flow::SystemCall,
        (_, Mnemonic::Int) if decoded.immediate8() == LINUX_32_BIT_SYSTEM_CALL => Flow::SystemCall,
        (FlowControl::ConditionalBranch, _) | (_, Mnemonic::Xbegin) => Flow::ConditionalJump,
        (FlowControl::UnconditionalBranch, _) if decoded.is_jmp_short_or_near() => Flow::Jump,
        (FlowControl::UnconditionalBranch | FlowControl::IndirectBranch, _) => Flow::IndirectJump,
        (FlowControl::Call, _) if decoded.is_call_near() => Flow::Call,
        (_, Mnemonic::Call) => Flow::IndirectCall,
        (FlowControl::Return, _) => Flow::Return,
        (FlowControl::Interrupt | FlowControl::Exception, _) => Flow::Trap,
        _ => Flow::Plain,
    }
}
