//! What an x86 instruction does to the flow of control, to retirement and to its frame.

use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{Flow, FrameEffect, Stall};

pub(super) fn flow(decoded: &Instruction) -> Flow {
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

/// The address that a `rip`-relative operand stands for.
pub(super) fn data_address(it: &Instruction) -> Option<u64> {
    it.is_ip_rel_memory_operand().then(|| it.ip_rel_memory_address())
}

/// Whether it loads or stores through an operand. Pushing and popping do not count.
pub(super) fn has_memory_operand(it: &Instruction) -> bool {
    let only_computes = matches!(it.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
    it.is_string_instruction() || !only_computes && it.op_kinds().any(|it| it == OpKind::Memory)
}

pub(super) fn compares_with_memory(it: &Instruction) -> bool {
    matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Test) && has_memory_operand(it)
}

pub(super) fn stall(it: &Instruction, flow: Flow) -> Stall {
    use Mnemonic::*;
    match it.mnemonic() {
        _ if it.is_string_instruction() && (it.has_rep_prefix() || it.has_repne_prefix()) => {
            Stall::Repeats
        }
        Div | Idiv | Pause | Mfence | Lfence | Cpuid | Rdtsc | Rdtscp | Rdrand | Rdseed => {
            Stall::Long
        }
        _ if it.has_lock_prefix() || it.is_vsib() => Stall::Long,
        _ if has_memory_operand(it) => Stall::Wait,
        Mov | Movzx | Movsx | Movsxd | Movaps | Movapd | Movdqa | Vmovaps | Vmovapd | Vmovdqa
        | Lea | Nop | Endbr64 | Endbr32 | Add | Sub | Inc | Dec | Neg | Not | And | Or | Xor
        | Pxor | Xorps | Vpxor | Cmp | Test | Shl | Shr | Sar | Rol | Ror | Bt | Bts | Cdq
        | Cqo | Cdqe | Cwde | Xchg | Jmp => Stall::Nothing,
        _ if flow == Flow::Plain && it.condition_code() != ConditionCode::None => Stall::Nothing,
        _ => Stall::Wait,
    }
}

pub(super) fn frame_effect(it: &Instruction) -> Option<FrameEffect> {
    use Register::{EBP, ESP, RBP, RSP};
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
