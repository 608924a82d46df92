//! Moves of whole vectors and of single lanes, and between vectors and general registers.

use super::lanes::{Lane, build, from_one, from_two, per_half, selector};
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::parts::{Flow, HIGH_HALVES};
use crate::slot;

pub fn handler(name: &str, op: &Op, flow: &mut Flow) -> Option<Handler> {
    let (stores, loads) = (op.operands[0] == slot::MEMORY, op.operands[1] == slot::MEMORY);
    Some(match name {
        "movups" | "movupd" | "movdqu" | "lddqu" => copy,
        "movaps" | "movapd" | "movdqa" | "movntps" | "movntpd" | "movntdq" | "movntdqa" => {
            match stores || loads {
                true => {
                    |machine, op| machine.require_alignment(op).and_then(|()| copy(machine, op))
                }
                false => copy,
            }
        }
        "movss" | "movsd" if stores || loads => copy,
        "movlps" | "movlpd" if stores => copy,
        "movss" => |machine, op| {
            from_two(machine, op, |a, b, index| u32::of(if index == 0 { b } else { a }, index))
        },
        "movsd" | "movlps" | "movlpd" => |machine, op| {
            from_two(machine, op, |a, b, index| u64::of(if index == 0 { b } else { a }, index))
        },
        "movhps" | "movhpd" if stores => |machine, op| from_one(machine, op, |a, _| u64::of(a, 1)),
        "movhps" | "movhpd" | "movlhps" => |machine, op| {
            from_two(machine, op, |a, b, index| u64::of(if index == 0 { a } else { b }, 0))
        },
        "movhlps" => |machine, op| {
            from_two(machine, op, |a, b, index| u64::of(if index == 0 { b } else { a }, 1))
        },
        "movd" | "movq" if op.size < 16 => |machine, op| extract(machine, op, op.size),
        "movd" | "movq" if op.source_size < 16 => |machine, op| {
            let value = machine.get(op, 1, op.source_size)?;
            machine.set_vector(op, build(|index| if index == 0 { value } else { 0 }))
        },
        "movq" => |machine, op| {
            from_one(machine, op, |a, index| if index == 0 { u64::of(a, 0) } else { 0 })
        },
        "pextrb" => |machine, op| extract(machine, op, 1),
        "pextrw" => |machine, op| extract(machine, op, 2),
        "pextrd" | "extractps" => |machine, op| extract(machine, op, 4),
        "pextrq" => |machine, op| extract(machine, op, 8),
        "pinsrb" => |machine, op| insert(machine, op, 1),
        "pinsrw" => |machine, op| insert(machine, op, 2),
        "pinsrd" => |machine, op| insert(machine, op, 4),
        "pinsrq" => |machine, op| insert(machine, op, 8),
        "insertps" => insert_float,
        "extractf128" | "extracti128" => {
            |machine, op| from_one(machine, op, |a, _| u128::of(a, selector(op)))
        }
        "insertf128" | "inserti128" => |machine, op| {
            from_two(machine, op, |a, b, index| {
                if index == selector(op) % 2 { u128::of(b, 0) } else { u128::of(a, index) }
            })
        },
        "pbroadcastb" => broadcast::<u8>,
        "pbroadcastw" => broadcast::<u16>,
        "pbroadcastd" | "broadcastss" => broadcast::<u32>,
        "pbroadcastq" | "broadcastsd" => broadcast::<u64>,
        "broadcastf128" | "broadcasti128" => broadcast::<u128>,
        "pmovmskb" => signs::<i8>,
        "movmskps" => signs::<i32>,
        "movmskpd" => signs::<i64>,
        "zeroupper" => {
            *flow = Flow { writes: 0xffff << HIGH_HALVES, ..Flow::default() };
            |machine, _| clear_from(machine, 16)
        }
        "zeroall" => |machine, _| clear_from(machine, 0),
        _ => return None,
    })
}

fn copy(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let value = machine.unaligned_vector(op, 1)?;
    machine.set_vector(op, value)
}

fn clear_from(machine: &mut Machine<'_>, first_byte: usize) -> Outcome {
    machine.state.vectors[..16].iter_mut().for_each(|vector| vector[first_byte..].fill(0));
    machine.state.extension.cleared = u32::MAX;
    Ok(())
}

fn broadcast<T: Lane>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    from_one(machine, op, |a, _| T::of(a, 0))
}

/// Where the lane that the immediate names starts.
fn lane_offset(op: &Op, size: u8) -> usize {
    selector(op) * usize::from(size) % 16
}

fn extract(machine: &mut Machine<'_>, op: &Op, size: u8) -> Outcome {
    let value = u128::of(&machine.vector(op, 1)?, 0) >> (8 * lane_offset(op, size));
    machine.put(op, 0, op.size, crate::machine::truncate(value as u64, size))
}

fn insert(machine: &mut Machine<'_>, op: &Op, size: u8) -> Outcome {
    let first = usize::from(op.vex);
    let (mut vector, value) = (machine.vector(op, first)?, machine.get(op, first + 1, size)?);
    vector[lane_offset(op, size)..][..size.into()]
        .copy_from_slice(&value.to_le_bytes()[..size.into()]);
    machine.set_vector(op, vector)
}

fn insert_float(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let control = selector(op);
    let from = if op.operands.contains(&slot::MEMORY) { 0 } else { control >> 6 };
    from_two(machine, op, |a, b, index| match index {
        _ if control >> index & 1 != 0 => 0,
        _ if index == control >> 4 & 3 => u32::of(b, from),
        _ => u32::of(a, index),
    })
}

fn signs<T: Lane + Into<i64>>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let source = machine.vector(op, 1)?;
    let signs: u64 = (0..2 * per_half::<T>())
        .map(|index| u64::from(T::of(&source, index).into() < 0) << index)
        .sum();
    let lanes = usize::from(op.source_size) / size_of::<T>();
    machine.set_register(op.operands[0], 8, signs & !(u64::MAX << lanes));
    Ok(())
}
