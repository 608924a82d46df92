//! Shifts and rotations.

use iced_x86::{Instruction, Mnemonic, RflagsBits};

use super::moves::set;
use super::shape::shaped;
use crate::flags::Flags;
use crate::machine::{Machine, Outcome, sign_extend, truncate};
use crate::op::{Handler, Op};
use crate::parts::{self, Flow, UNDEFINED};
use crate::slot;

pub fn handler(instruction: &Instruction, op: &Op, flow: &mut Flow) -> Option<Handler> {
    use Mnemonic::*;
    macro_rules! shift {
        ($compute:expr) => {
            shaped!(op.size, |machine, op, shape| {
                let (value, count) = (shape.first(machine, op)?, count(machine, op, 1, shape.size));
                let flags = &mut machine.state.flags;
                let result = if count == 0 { value } else { $compute(flags, value, count, shape.size) };
                shape.set_first(machine, op, result)
            }, Registers 4, Registers 8)
        };
    }
    let handler: Handler = match instruction.mnemonic() {
        Shl | Sal => shift!(left),
        Shr => shift!(right),
        Sar => shift!(right_signed),
        Rol => shift!(rotate_left),
        Ror => shift!(rotate_right),
        Rcl => shift!(rotate_left_through_carry),
        Rcr => shift!(rotate_right_through_carry),
        Shld if op.size > 2 => |machine, op| double(machine, op, true),
        Shrd if op.size > 2 => |machine, op| double(machine, op, false),
        Shlx => return Some(|machine, op| flagless(machine, op, left)),
        Shrx => return Some(|machine, op| flagless(machine, op, right)),
        Sarx => return Some(|machine, op| flagless(machine, op, right_signed)),
        Rorx => return Some(|machine, op| flagless(machine, op, rotate_right)),
        _ => return None,
    };
    let by_register = op.operands[instruction.op_count() as usize - 1] == slot::RCX;
    if by_register || op.size < 4 && op.immediate & 31 >= 8 * i32::from(op.size) {
        // A count of zero keeps the flags, so those of the result are as known as they were. Some
        // counts leave the others undefined.
        flow.writes &= !parts::of_flags(RflagsBits::SF | RflagsBits::ZF | RflagsBits::PF);
        let others = parts::of_flags(RflagsBits::CF | RflagsBits::OF | RflagsBits::AF);
        flow.writes |= others;
        flow.undefined = others & UNDEFINED;
    }
    Some(handler)
}

#[inline(always)]
fn count(machine: &Machine<'_>, op: &Op, operand: usize, size: u8) -> u32 {
    (machine.slot(op.operands[operand]) as u32 | op.immediate as u32)
        & if size == 8 { 63 } else { 31 }
}

#[inline(always)]
fn top_bit(value: u64, size: u8) -> bool {
    sign_extend(value, size) < 0
}

#[inline(always)]
fn left(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    let (result, carry) = (value << count, top_bit(value << (count - 1), size));
    flags.set(result, size, carry, carry != top_bit(result, size));
    result
}

#[inline(always)]
fn right(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    flags.set(value >> count, size, value >> (count - 1) & 1 != 0, top_bit(value, size));
    value >> count
}

#[inline(always)]
fn right_signed(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    let value = sign_extend(value, size);
    flags.set((value >> count) as u64, size, value >> (count - 1) & 1 != 0, false);
    (value >> count) as u64
}

/// Rotates a value of `width` bits to the left. Bits beyond the width are left over.
#[inline(always)]
fn rotated(value: u128, count: u32, width: u32) -> u128 {
    value << (count % width) | value >> (width - count % width)
}

#[inline(always)]
fn rotate_left(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    let result = rotated(value.into(), count, 8 * u32::from(size)) as u64;
    flags.carry = result & 1 != 0;
    flags.overflow = flags.carry != top_bit(result, size);
    result
}

#[inline(always)]
fn rotate_right(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    let result = rotated(value.into(), 64 - count, 8 * u32::from(size)) as u64;
    flags.carry = top_bit(result, size);
    flags.overflow = top_bit(result ^ result << 1, size);
    result
}

fn rotate_left_through_carry(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    let bits = 8 * u32::from(size);
    let result = rotated(u128::from(flags.carry) << bits | u128::from(value), count, bits + 1);
    flags.carry = result >> bits & 1 != 0;
    flags.overflow = flags.carry != top_bit(result as u64, size);
    result as u64
}

fn rotate_right_through_carry(flags: &mut Flags, value: u64, count: u32, size: u8) -> u64 {
    let width = 8 * u32::from(size) + 1;
    let result = rotate_left_through_carry(flags, value, width - count % width, size);
    flags.overflow = top_bit(result ^ result << 1, size);
    result
}

fn double(machine: &mut Machine<'_>, op: &Op, to_left: bool) -> Outcome {
    let (size, count) = (op.size, count(machine, op, 2, op.size));
    let (value, incoming) =
        (machine.get(op, 0, size)?, truncate(machine.slot(op.operands[1]), size));
    if count == 0 {
        return machine.put(op, 0, size, value);
    }
    let (flags, rest) = (&mut machine.state.flags, 8 * u32::from(size) - count);
    let result = match to_left {
        true => left(flags, value, count, size) | incoming >> rest,
        false => right(flags, value, count, size) | incoming << rest,
    };
    flags.set(result, size, flags.carry, top_bit(result ^ value, size));
    machine.put(op, 0, size, result)
}

#[inline(always)]
fn flagless(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: fn(&mut Flags, u64, u32, u8) -> u64,
) -> Outcome {
    let (value, count) = (machine.get(op, 1, op.size)?, count(machine, op, 2, op.size));
    set(
        machine,
        op,
        op.size,
        if count == 0 { value } else { compute(&mut Flags::default(), value, count, op.size) },
    )
}
