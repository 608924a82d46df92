//! Testing, counting and moving bits.

use iced_x86::{Instruction, Mnemonic};

use super::arithmetic::logic;
use super::moves::set;
use crate::flags::Flags;
use crate::machine::{Machine, Outcome, sign_extend};
use crate::op::{Handler, Op};
use crate::parts::{self, Flow};
use crate::slot;

pub fn handler(instruction: &Instruction, op: &Op, flow: &mut Flow) -> Option<Handler> {
    use Mnemonic::*;
    if matches!(instruction.mnemonic(), Bsf | Bsr) {
        flow.reads |= 1 << op.operands[0];
    }
    Some(match instruction.mnemonic() {
        Bt => |machine, op| test(machine, op, None),
        Bts => |machine, op| test(machine, op, Some(|value, bit| value | bit)),
        Btr => |machine, op| test(machine, op, Some(|value, bit| value & !bit)),
        Btc => |machine, op| test(machine, op, Some(|value, bit| value ^ bit)),
        Bsf => |machine, op| scan(machine, op, u64::trailing_zeros),
        Bsr => |machine, op| scan(machine, op, u64::ilog2),
        Tzcnt => |machine, op| {
            unary(machine, op, |a, bits| (a.trailing_zeros().min(bits).into(), a == 0))
        },
        Lzcnt => |machine, op| {
            unary(machine, op, |a, bits| ((a.leading_zeros() + bits - 64).into(), a == 0))
        },
        Popcnt => count_ones,
        Blsi => |machine, op| unary(machine, op, |a, _| (a & a.wrapping_neg(), a != 0)),
        Blsr => |machine, op| unary(machine, op, |a, _| (a & a.wrapping_sub(1), a == 0)),
        Blsmsk => |machine, op| unary(machine, op, |a, _| (a ^ a.wrapping_sub(1), a == 0)),
        Andn => |machine, op| binary(machine, op, |flags, a, b, size| logic(flags, !a & b, size)),
        Bextr => |machine, op| binary(machine, op, extract_field),
        Bzhi => |machine, op| binary(machine, op, zero_high_bits),
        Pdep => |machine, op| {
            binary(machine, op, |_, a, mask, _| {
                ranked(mask).map(|(to, from)| (a >> from & 1) << to).sum()
            })
        },
        Pext => |machine, op| {
            binary(machine, op, |_, a, mask, _| {
                ranked(mask).map(|(from, to)| (a >> from & 1) << to).sum()
            })
        },
        Crc32 => checksum,
        _ => return None,
    })
}

/// The position of each set bit, and how many are below it.
fn ranked(mask: u64) -> impl Iterator<Item = (usize, usize)> {
    parts::each(mask).zip(0..)
}

#[inline(always)]
fn test(machine: &mut Machine<'_>, op: &Op, change: Option<fn(u64, u64) -> u64>) -> Outcome {
    let (size, in_register) = (op.size, sign_extend(machine.slot(op.operands[1]), op.size));
    let bit = 1 << ((in_register | i64::from(op.immediate)) & (8 * i64::from(size) - 1));
    // An offset in a register reaches beyond a memory operand.
    let beyond =
        if op.operands[0] == slot::MEMORY { in_register >> 3 & -i64::from(size) } else { 0 };
    let op = &Op { displacement: op.displacement.wrapping_add_signed(beyond), ..*op };
    let value = machine.get(op, 0, size)?;
    machine.state.flags.carry = value & bit != 0;
    change.map_or(Ok(()), |change| machine.put(op, 0, size, change(value, bit)))
}

fn scan(machine: &mut Machine<'_>, op: &Op, position: fn(u64) -> u32) -> Outcome {
    let value = machine.get(op, 1, op.size)?;
    // Zero leaves the destination alone, but processors differ on a 32-bit register's upper half.
    if value == 0 && op.size == 4 && machine.slot(op.operands[0]) >> 32 != 0 {
        return Err(machine.unknown_result());
    }
    machine.state.flags.zero = value == 0;
    if value == 0 { Ok(()) } else { set(machine, op, op.size, position(value).into()) }
}

/// Computes a result and CF from an operand and its width.
#[inline(always)]
fn unary(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl FnOnce(u64, u32) -> (u64, bool),
) -> Outcome {
    let (result, carry) = compute(machine.get(op, 1, op.size)?, 8 * u32::from(op.size));
    machine.state.flags.set(result, op.size, carry, false);
    set(machine, op, op.size, result)
}

#[inline(always)]
fn binary(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl FnOnce(&mut Flags, u64, u64, u8) -> u64,
) -> Outcome {
    let (a, b) = (machine.get(op, 1, op.size)?, machine.get(op, 2, op.size)?);
    let result = compute(&mut machine.state.flags, a, b, op.size);
    set(machine, op, op.size, result)
}

fn count_ones(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let value = machine.get(op, 1, op.size)?;
    machine.state.flags.set_only(value == 0, false, false);
    set(machine, op, op.size, value.count_ones().into())
}

fn low_bits(value: u64, count: u8) -> u64 {
    value & !u64::MAX.unbounded_shl(count.into())
}

fn extract_field(flags: &mut Flags, value: u64, field: u64, size: u8) -> u64 {
    let [start, length, ..] = field.to_le_bytes();
    logic(flags, low_bits(value.unbounded_shr(start.into()), length), size)
}

fn zero_high_bits(flags: &mut Flags, value: u64, first: u64, size: u8) -> u64 {
    let result = low_bits(value, first as u8);
    flags.set(result, size, first as u8 >= 8 * size, false);
    result
}

fn checksum(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    const CASTAGNOLI: u64 = 0x82f6_3b78;
    let start = machine.get(op, 0, 4)? ^ machine.get(op, 1, op.source_size)?;
    let sum = (0..8 * op.source_size).fold(start, |sum, _| (sum >> 1) ^ ((sum & 1) * CASTAGNOLI));
    set(machine, op, 4, sum)
}
