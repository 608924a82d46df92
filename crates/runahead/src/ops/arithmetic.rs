//! Addition, subtraction and logic, with their atomic forms.

use iced_x86::{Instruction, Mnemonic};

use super::shape::{Shape, shaped};
use crate::flags::Flags;
use crate::machine::{Machine, Outcome, sign_extend, truncate};
use crate::op::{Handler, Op};
use crate::slot;

pub fn handler(instruction: &Instruction, op: &Op) -> Option<Handler> {
    use Mnemonic::*;
    macro_rules! update {
        ($compute:expr) => {
            shaped!(op.size, |machine, op, shape| {
                let result = evaluate(machine, op, shape, $compute)?;
                shape.set_first(machine, op, result)
            })
        };
    }
    Some(match instruction.mnemonic() {
        Add => update!(|flags, a, b, size| add(flags, a, b, false, size)),
        Adc => update!(|flags, a, b, size| add(flags, a, b, flags.carry, size)),
        Sub => update!(|flags, a, b, size| subtract(flags, a, b, false, size)),
        Sbb => update!(|flags, a, b, size| subtract(flags, a, b, flags.carry, size)),
        And => update!(|flags, a, b, size| logic(flags, a & b, size)),
        Or => update!(|flags, a, b, size| logic(flags, a | b, size)),
        Xor => update!(|flags, a, b, size| logic(flags, a ^ b, size)),
        Not => update!(|_, a, _, _| !a),
        Neg => update!(|flags, a, _, size| subtract(flags, 0, a, false, size)),
        Inc => {
            update!(|flags, a, _, size| keeping_carry(flags, |flags| add(flags, a, 1, false, size)))
        }
        Dec => update!(|flags, a, _, size| keeping_carry(flags, |flags| subtract(
            flags, a, 1, false, size
        ))),
        Adcx => update!(|flags, a, b, size| add_in_chain(&mut flags.carry, a, b, size)),
        Adox => update!(|flags, a, b, size| add_in_chain(&mut flags.overflow, a, b, size)),
        Cmp => shaped!(op.size, |machine, op, shape| {
            evaluate(machine, op, shape, |flags, a, b, size| subtract(flags, a, b, false, size))
                .map(drop)
        }),
        Test => shaped!(op.size, |machine, op, shape| {
            evaluate(machine, op, shape, |flags, a, b, size| logic(flags, a & b, size)).map(drop)
        }),
        Xadd => exchange_and_add,
        Cmpxchg => compare_and_exchange,
        Cmpxchg8b | Cmpxchg16b => compare_and_exchange_pair,
        Clc => |machine, _| set_flag(&mut machine.state.flags.carry, false),
        Stc => |machine, _| set_flag(&mut machine.state.flags.carry, true),
        Cmc => |machine, _| {
            machine.state.flags.carry ^= true;
            Ok(())
        },
        Cld => |machine, _| set_flag(&mut machine.state.flags.direction, false),
        Std => |machine, _| set_flag(&mut machine.state.flags.direction, true),
        _ => return None,
    })
}

fn set_flag(flag: &mut bool, value: bool) -> Outcome {
    *flag = value;
    Ok(())
}

/// Computes from the first two operands and their size.
#[inline(always)]
pub fn evaluate(
    machine: &mut Machine<'_>,
    op: &Op,
    shape: Shape,
    compute: impl FnOnce(&mut Flags, u64, u64, u8) -> u64,
) -> Outcome<u64> {
    let (a, b) = (shape.first(machine, op)?, shape.second(machine, op)?);
    Ok(compute(&mut machine.state.flags, a, b, shape.size))
}

#[inline(always)]
fn add(flags: &mut Flags, a: u64, b: u64, carry: bool, size: u8) -> u64 {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    let carries = a & b | (a | b) & !sum;
    flags.set(
        sum,
        size,
        sign_extend(carries, size) < 0,
        sign_extend((a ^ sum) & (b ^ sum), size) < 0,
    );
    flags.carries = (a ^ b ^ sum) as u8;
    sum
}

#[inline(always)]
pub fn subtract(flags: &mut Flags, a: u64, b: u64, borrow: bool, size: u8) -> u64 {
    let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
    let overflow = sign_extend((a ^ b) & (a ^ difference), size) < 0;
    flags.set(difference, size, (a < b) | borrow & (a == b), overflow);
    flags.carries = (a ^ b ^ difference) as u8;
    difference
}

#[inline(always)]
pub fn logic(flags: &mut Flags, result: u64, size: u8) -> u64 {
    flags.set(result, size, false, false);
    result
}

#[inline(always)]
fn keeping_carry(flags: &mut Flags, compute: impl FnOnce(&mut Flags) -> u64) -> u64 {
    let carry = flags.carry;
    let result = compute(flags);
    flags.carry = carry;
    result
}

fn add_in_chain(carry: &mut bool, a: u64, b: u64, size: u8) -> u64 {
    let sum = u128::from(a) + u128::from(b) + u128::from(*carry);
    *carry = sum >> (8 * size) != 0;
    sum as u64
}

fn exchange_and_add(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let (a, b) = (machine.get(op, 0, op.size)?, machine.get(op, 1, op.size)?);
    let sum = add(&mut machine.state.flags, a, b, false, op.size);
    // The second operand may be the first, or a part of its address.
    machine.put(op, 0, op.size, sum)?;
    if op.operands[0] == op.operands[1] { Ok(()) } else { machine.put(op, 1, op.size, a) }
}

fn compare_and_exchange(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let (found, new) = (machine.get(op, 0, op.size)?, machine.get(op, 1, op.size)?);
    let expected = truncate(machine.slot(slot::RAX), op.size);
    subtract(&mut machine.state.flags, expected, found, false, op.size);
    if found == expected {
        return machine.put(op, 0, op.size, new);
    }
    // Memory is written even when the comparison fails.
    if op.operands[0] == slot::MEMORY {
        machine.put(op, 0, op.size, found)?;
    } else if op.size == 4 && machine.slot(op.operands[0]) != found {
        // The manuals and the processors disagree on whether the upper half is cleared.
        return Err(machine.unknown_result());
    }
    machine.set_register(slot::RAX, op.size, found);
    Ok(())
}

fn compare_and_exchange_pair(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let (address, size, half) = (machine.address(op), usize::from(op.size), op.size / 2);
    if size == 16 && !address.is_multiple_of(16) {
        return Err(machine.end(crate::End::Fault));
    }
    let mut bytes = [0; 16];
    machine.read(address, &mut bytes[..size])?;
    let found = u128::from_le_bytes(bytes);
    let pair = |high, low| {
        u128::from(truncate(machine.slot(high), half)) << (8 * half)
            | u128::from(truncate(machine.slot(low), half))
    };
    let equal = found == pair(slot::RDX, slot::RAX);
    let new = if equal { pair(slot::RCX, slot::RBX) } else { found };
    machine.write(address, &new.to_le_bytes()[..size])?;
    machine.note_access(address, size, false);
    machine.note_access(address, size, true);
    machine.state.flags.zero = equal;
    if !equal {
        machine.set_register(slot::RAX, half, found as u64);
        machine.set_register(slot::RDX, half, (found >> (8 * half)) as u64);
    }
    Ok(())
}
