//! Running an instruction whose results cannot be computed: all that it may write becomes unknown.

use iced_x86::{
    FlowControl, Instruction, InstructionInfo, MemorySize, Mnemonic, OpAccess, OpKind, Register,
    UsedMemory,
};

use crate::machine::Machine;
use crate::op::segment_slot;
use crate::parts::{self, Flow, UNDEFINED};
use crate::slot;
use crate::{Culprit, End, extension};

/// `fsave` writes the most.
const LARGEST_ACCESS: usize = 108;

pub fn is_store(used: &UsedMemory) -> bool {
    matches!(
        used.access(),
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

pub fn run(
    machine: &mut Machine<'_>,
    instruction: &Instruction,
    info: &InstructionInfo,
    flow: &Flow,
    culprit: Mnemonic,
) -> Result<(), End> {
    if let Some(end) = ending(instruction, info, Culprit(culprit)) {
        return Err(end);
    }
    for used in info.used_memory() {
        access(machine, instruction, used, culprit)?;
    }
    let mut writes = (flow.writes | parts::of_flags(instruction.rflags_modified())) & !UNDEFINED;
    if only_moves_stack_pointer(instruction) {
        let moved = machine
            .slot(slot::RSP)
            .wrapping_add_signed(instruction.stack_pointer_increment().into());
        machine.set_register(slot::RSP, 8, moved);
        writes &= !parts::of_register(Register::RSP);
    }
    machine.state.knows_float_status &= !may_raise_float_exception(instruction, info);
    for used in info.used_registers().iter().filter(|it| it.register().is_vector_register()) {
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            machine.state.partly_known[used.register().number()] = 0;
        }
    }
    machine.state.make_unknown(writes, culprit);
    machine.state.extension.make_unknown(extension::flow(info).1, culprit);
    Ok(())
}

fn ending(instruction: &Instruction, info: &InstructionInfo, culprit: Culprit) -> Option<End> {
    use Mnemonic::*;
    Some(match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Syscall | Sysenter) => End::SystemCall,
        (_, Int) if instruction.immediate8() == 0x80 => End::SystemCall,
        (FlowControl::Interrupt | FlowControl::Exception, _) => End::Fault,
        _ if instruction.is_privileged() => End::Fault,
        _ if has_hidden_effects(instruction, info) => {
            End::Unsupported(Culprit(instruction.mnemonic()))
        }
        (FlowControl::Next, _) => return None,
        (FlowControl::ConditionalBranch, _) => End::UnknownCondition(culprit),
        (FlowControl::Call, Call) => End::UnknownStoreAddress(culprit),
        (_, Jmp | Call | Ret) => End::UnknownTarget(culprit),
        _ => End::Unsupported(Culprit(instruction.mnemonic())),
    })
}

/// Whether the instruction changes more than iced lists, or changes what later ones do.
fn has_hidden_effects(instruction: &Instruction, info: &InstructionInfo) -> bool {
    use Mnemonic::*;
    let loads_segment = info.used_registers().iter().any(|used| {
        used.register().is_segment_register()
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    });
    loads_segment
        || instruction.is_save_restore_instruction()
        || matches!(
            instruction.mnemonic(),
            Wrfsbase
                | Wrgsbase
                | Wrpkru
                | Popf
                | Popfq
                | Clzero
                | Xend
                | Enclu
                | Sgdt
                | Sidt
                | Sldt
                | Smsw
                | Str
        )
}

fn may_raise_float_exception(instruction: &Instruction, info: &InstructionInfo) -> bool {
    use MemorySize::*;
    matches!(instruction.memory_size().element_type(), Float16 | Float32 | Float64)
        || info.used_registers().iter().any(|used| used.register().is_vector_register())
}

fn only_moves_stack_pointer(instruction: &Instruction) -> bool {
    let pops_it = instruction.op0_kind() == OpKind::Register
        && instruction.op0_register().full_register() == Register::RSP;
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pushfq => true,
        Mnemonic::Pop => !pops_it,
        _ => false,
    }
}

fn access(
    machine: &mut Machine<'_>,
    instruction: &Instruction,
    used: &UsedMemory,
    culprit: Mnemonic,
) -> Result<(), End> {
    let size = used.memory_size().size();
    let address = used.try_virtual_address(0, |register, _, _| {
        if register.is_segment_register() {
            return Some(machine.slot(segment_slot(register)));
        }
        // AL is `xlat`'s index.
        let mask = if register == Register::AL { 0xff } else { u64::MAX };
        register
            .is_gpr()
            .then(|| Some(machine.state.general(register.full_register().number())? & mask))?
    });
    // A bit offset in a register reaches beyond the operand.
    let strays = matches!(
        instruction.mnemonic(),
        Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc
    ) && instruction.op1_kind() == OpKind::Register;
    let Some(address) = address.filter(|_| (1..=LARGEST_ACCESS).contains(&size) && !strays) else {
        let culprit = machine
            .state
            .culprit(parts::of_register(used.base()) | parts::of_register(used.index()))
            .unwrap_or(culprit);
        return if is_store(used) {
            Err(End::UnknownStoreAddress(Culprit(culprit)))
        } else {
            Ok(())
        };
    };
    // An access under a mask may not happen at all, so it is not reported.
    let certain = !matches!(used.access(), OpAccess::CondRead | OpAccess::CondWrite)
        && !is_masked(instruction);
    if certain
        && matches!(used.access(), OpAccess::Read | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
    {
        machine.memory.read(machine.source, address, &mut [0; LARGEST_ACCESS][..size])?;
        machine.note_access(address, size, false);
    }
    if is_store(used) {
        machine.memory.write_unknown(machine.source, address, size, culprit)?;
        if certain {
            machine.note_access(address, size, true);
        }
    }
    Ok(())
}

fn is_masked(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.has_op_mask()
        || matches!(
            instruction.mnemonic(),
            Maskmovq | Maskmovdqu | Vmaskmovdqu | Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq
        )
}
