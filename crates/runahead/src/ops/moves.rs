//! Moves, extensions, exchanges and the stack.

use iced_x86::{Code, Instruction, Mnemonic};

use super::shape::shaped;
use crate::machine::{Machine, Outcome, sign_extend};
use crate::op::{Handler, Op};
use crate::slot;

pub fn handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Nop | Endbr64 | Endbr32 | Pause | Lfence | Sfence | Mfence | Prefetchnta | Prefetcht0
        | Prefetcht1 | Prefetcht2 | Prefetchw | Prefetch => |_, _| Ok(()),
        Mov if instruction.code() == Code::Mov_r64_imm64 => {
            |machine, op| set(machine, op, 8, op.displacement)
        }
        Mov | Movnti => shaped!(op.size, |machine, op, shape| {
            let value = shape.second(machine, op)?;
            shape.set_first(machine, op, value)
        }),
        Movzx => shaped!(op.source_size, |machine, op, shape| {
            let value = shape.second(machine, op)?;
            set(machine, op, op.size, value)
        }),
        Movsx | Movsxd => shaped!(op.source_size, |machine, op, shape| {
            let value = sign_extend(shape.second(machine, op)?, shape.size);
            set(machine, op, op.size, value as u64)
        }),
        Lea if op.size == 8 => |machine, op| set(machine, op, 8, machine.offset(op)),
        Lea => |machine, op| set(machine, op, op.size, machine.offset(op)),
        Cmovo | Cmovno | Cmovb | Cmovae | Cmove | Cmovne | Cmovbe | Cmova | Cmovs | Cmovns
        | Cmovp | Cmovnp | Cmovl | Cmovge | Cmovle | Cmovg => {
            shaped!(op.size, |machine, op, shape| {
                let values = [shape.first(machine, op)?, shape.second(machine, op)?];
                shape.set_first(
                    machine,
                    op,
                    values[usize::from(machine.state.flags.holds(op.condition))],
                )
            })
        }
        Seto | Setno | Setb | Setae | Sete | Setne | Setbe | Seta | Sets | Setns | Setp | Setnp
        | Setl | Setge | Setle | Setg => {
            |machine, op| machine.put(op, 0, 1, machine.state.flags.holds(op.condition).into())
        }
        Cbw => |machine, _| widen(machine, 1),
        Cwde => |machine, _| widen(machine, 2),
        Cdqe => |machine, _| widen(machine, 4),
        Cwd => |machine, _| spread_sign(machine, 2),
        Cdq => |machine, _| spread_sign(machine, 4),
        Cqo => |machine, _| spread_sign(machine, 8),
        Xchg => exchange,
        Bswap if op.size != 2 => |machine, op| swap_bytes(machine, op, 0),
        Movbe => |machine, op| swap_bytes(machine, op, 1),
        _ => return stack_handler(instruction, op),
    })
}

fn stack_handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    Some(match instruction.code() {
        Code::Push_r64 => |machine, op| push(machine, machine.slot(op.operands[0])),
        Code::Push_rm64 | Code::Pushq_imm8 | Code::Pushq_imm32 => |machine, op| {
            let value = machine.get(op, 0, 8)?;
            push(machine, value)
        },
        Code::Pop_r64 | Code::Pop_rm64 if op.operands[0] != slot::MEMORY => |machine, op| {
            let value = pop(machine, slot::RSP)?;
            set(machine, op, 8, value)
        },
        Code::Leaveq => |machine, _| {
            pop(machine, slot::RBP).map(|value| machine.set_register(slot::RBP, 8, value))
        },
        _ => return None,
    })
}

#[inline(always)]
pub fn push(machine: &mut Machine<'_>, value: u64) -> Outcome {
    let top = machine.slot(slot::RSP).wrapping_sub(8);
    machine.store(top, 8, value)?;
    machine.set_register(slot::RSP, 8, top);
    Ok(())
}

/// Pops from the stack whose top is in the register `top`.
#[inline(always)]
pub fn pop(machine: &mut Machine<'_>, top: u8) -> Outcome<u64> {
    let top = machine.slot(top);
    let value = machine.load(top, 8)?;
    machine.set_register(slot::RSP, 8, top.wrapping_add(8));
    Ok(value)
}

/// Writes a first operand that can only be a register of two bytes or more.
#[inline(always)]
pub fn set(machine: &mut Machine<'_>, op: &Op, size: u8, value: u64) -> Outcome {
    machine.set_register(op.operands[0], size, value);
    Ok(())
}

fn widen(machine: &mut Machine<'_>, size: u8) -> Outcome {
    machine.set_register(slot::RAX, 2 * size, sign_extend(machine.slot(slot::RAX), size) as u64);
    Ok(())
}

fn spread_sign(machine: &mut Machine<'_>, size: u8) -> Outcome {
    machine.set_register(
        slot::RDX,
        size,
        (sign_extend(machine.slot(slot::RAX), size) >> 63) as u64,
    );
    Ok(())
}

fn exchange(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let (first, second) = (machine.get(op, 0, op.size)?, machine.get(op, 1, op.size)?);
    machine.put(op, 0, op.size, second)?;
    machine.put(op, 1, op.size, first)
}

fn swap_bytes(machine: &mut Machine<'_>, op: &Op, source: usize) -> Outcome {
    let value = machine.get(op, source, op.size)?;
    machine.put(op, 0, op.size, value.swap_bytes() >> (64 - 8 * op.size))
}
