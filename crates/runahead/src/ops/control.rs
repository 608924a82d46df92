//! Branches.

use iced_x86::{Code, ConditionCode, Instruction};

use super::moves::{pop, push};
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::slot;

pub fn handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    macro_rules! conditional {
        ($($condition:ident)+) => {
            match op.condition {
                $(ConditionCode::$condition => |machine, op| {
                    branch_if(machine, op, machine.state.flags.holds(ConditionCode::$condition))
                },)+
                ConditionCode::None => return None,
            }
        };
    }
    Some(match instruction.code() {
        code if code.is_jcc_short_or_near() => {
            conditional!(o no b ae e ne be a s ns p np l ge le g)
        }
        Code::Jrcxz_rel8_64 => |machine, op| branch_if(machine, op, machine.slot(slot::RCX) == 0),
        Code::Loop_rel8_64_RCX => |machine, op| {
            let count = machine.slot(slot::RCX).wrapping_sub(1);
            machine.set_register(slot::RCX, 8, count);
            branch_if(machine, op, count != 0)
        },
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => |machine, op| jump(machine, op.displacement),
        Code::Jmp_rm64 => {
            |machine, op| machine.get(op, 0, 8).and_then(|target| jump(machine, target))
        }
        Code::Call_rel32_64 => |machine, op| call(machine, op.displacement),
        Code::Call_rm64 => {
            |machine, op| machine.get(op, 0, 8).and_then(|target| call(machine, target))
        }
        Code::Retnq => {
            |machine, _| pop(machine, slot::RSP).and_then(|target| jump(machine, target))
        }
        Code::Retnq_imm16 => |machine, op| {
            let target = pop(machine, slot::RSP)?;
            machine.set_register(
                slot::RSP,
                8,
                machine.slot(slot::RSP).wrapping_add(op.immediate as u64),
            );
            jump(machine, target)
        },
        _ => return None,
    })
}

#[inline(always)]
fn branch_if(machine: &mut Machine<'_>, op: &Op, taken: bool) -> Outcome {
    if taken { jump(machine, op.displacement) } else { Ok(()) }
}

#[inline(always)]
fn jump(machine: &mut Machine<'_>, target: u64) -> Outcome {
    machine.state.rip = target;
    machine.taken = true;
    Ok(())
}

#[inline(always)]
fn call(machine: &mut Machine<'_>, target: u64) -> Outcome {
    push(machine, machine.state.rip)?;
    jump(machine, target)
}
