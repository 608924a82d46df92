//! Multiplication and division.

use iced_x86::{Instruction, Mnemonic};

use super::moves::set;
use super::shape::shaped;
use crate::End;
use crate::machine::{Machine, Outcome, sign_extend, truncate};
use crate::op::{Handler, Op};
use crate::slot;

pub fn handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    Some(match (instruction.mnemonic(), instruction.op_count()) {
        (Mnemonic::Imul, 2) => shaped!(op.size, |machine, op, shape| {
            let (a, b) = (shape.first(machine, op)?, shape.second(machine, op)?);
            multiply(machine, op, a, b, shape.size)
        }, Registers 4, Registers 8),
        (Mnemonic::Imul, 3) => |machine, op| {
            let a = machine.get(op, 1, op.size)?;
            multiply(machine, op, a, i64::from(op.immediate) as u64, op.size)
        },
        (Mnemonic::Imul, _) => |machine, op| multiply_wide(machine, op, true),
        (Mnemonic::Mul, _) => |machine, op| multiply_wide(machine, op, false),
        (Mnemonic::Mulx, _) => multiply_without_flags,
        (Mnemonic::Idiv, _) => |machine, op| divide(machine, op, true),
        (Mnemonic::Div, _) => |machine, op| divide(machine, op, false),
        _ => return None,
    })
}

#[inline(always)]
fn widened(value: u64, size: u8, signed: bool) -> i128 {
    if signed { sign_extend(value, size).into() } else { truncate(value, size).into() }
}

#[inline(always)]
fn product(machine: &mut Machine<'_>, a: u64, b: u64, size: u8, signed: bool) -> i128 {
    let product = widened(a, size, signed).wrapping_mul(widened(b, size, signed));
    let flags = &mut machine.state.flags;
    flags.carry = product != widened(product as u64, size, signed);
    flags.overflow = flags.carry;
    product
}

#[inline(always)]
fn multiply(machine: &mut Machine<'_>, op: &Op, a: u64, b: u64, size: u8) -> Outcome {
    let product = product(machine, a, b, size, true);
    set(machine, op, size, product as u64)
}

/// Writes AH:AL, or rDX:rAX.
fn set_pair(machine: &mut Machine<'_>, size: u8, high: u64, low: u64) {
    if size == 1 {
        machine.set_register(slot::RAX, 2, high << 8 | low & 0xff);
    } else {
        machine.set_register(slot::RAX, size, low);
        machine.set_register(slot::RDX, size, high);
    }
}

fn multiply_wide(machine: &mut Machine<'_>, op: &Op, signed: bool) -> Outcome {
    let factor = machine.get(op, 0, op.size)?;
    let product = product(machine, machine.slot(slot::RAX), factor, op.size, signed);
    set_pair(machine, op.size, (product >> (8 * op.size)) as u64, product as u64);
    Ok(())
}

fn multiply_without_flags(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let product = u128::from(machine.get(op, 2, op.size)?)
        * u128::from(truncate(machine.slot(slot::RDX), op.size));
    machine.set_register(op.operands[1], op.size, product as u64);
    set(machine, op, op.size, (product >> (8 * op.size)) as u64)
}

fn divide(machine: &mut Machine<'_>, op: &Op, signed: bool) -> Outcome {
    let size = op.size;
    let divisor = widened(machine.get(op, 0, size)?, size, signed);
    let high = if size == 1 { machine.slot(slot::RAX) >> 8 } else { machine.slot(slot::RDX) };
    let dividend =
        widened(high, size, signed) << (8 * size) | widened(machine.slot(slot::RAX), size, false);
    let quotient = match signed {
        true => dividend.checked_div(divisor),
        false => (dividend as u128).checked_div(divisor as u128).map(|quotient| quotient as i128),
    };
    let Some(quotient) =
        quotient.filter(|&quotient| quotient == widened(quotient as u64, size, signed))
    else {
        return Err(machine.end(End::Fault));
    };
    set_pair(
        machine,
        size,
        dividend.wrapping_sub(quotient.wrapping_mul(divisor)) as u64,
        quotient as u64,
    );
    Ok(())
}
