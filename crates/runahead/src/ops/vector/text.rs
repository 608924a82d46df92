//! SSE4.2's string comparisons.

use super::lanes::{Lane, build, selector};
use crate::machine::{Machine, Outcome, sign_extend};
use crate::op::{Handler, Op};
use crate::slot;
use crate::state::Vector;

pub fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "pcmpistri" => {
            |machine, op| compare(machine, op, false).map(|found| set_index(machine, op, found))
        }
        "pcmpestri" => {
            |machine, op| compare(machine, op, true).map(|found| set_index(machine, op, found))
        }
        "pcmpistrm" => {
            |machine, op| compare(machine, op, false).and_then(|found| set_mask(machine, op, found))
        }
        "pcmpestrm" => {
            |machine, op| compare(machine, op, true).and_then(|found| set_mask(machine, op, found))
        }
        _ => return None,
    })
}

fn capacity(op: &Op) -> usize {
    16 >> (selector(op) & 1)
}

fn characters(vector: &Vector, op: &Op) -> [i32; 16] {
    std::array::from_fn(|index| match selector(op) & 3 {
        0 => u8::of(vector, index).into(),
        1 => u16::of(vector, index).into(),
        2 => i8::of(vector, index).into(),
        _ => i16::of(vector, index).into(),
    })
}

/// Sets the flags, and returns a bit for each character of the second operand.
fn compare(machine: &mut Machine<'_>, op: &Op, explicit_lengths: bool) -> Outcome<u32> {
    let (control, capacity) = (selector(op), capacity(op));
    let (a, b) = (
        characters(&machine.vector(op, 0)?, op),
        characters(&machine.unaligned_vector(op, 1)?, op),
    );
    let length = |characters: &[i32], register| match explicit_lengths {
        true => (sign_extend(machine.slot(register), 4).unsigned_abs() as usize).min(capacity),
        false => characters[..capacity].iter().take_while(|&&character| character != 0).count(),
    };
    let (a, b) = (&a[..length(&a, slot::RAX)], &b[..length(&b, slot::RDX)]);
    let matches = |index: usize| match control >> 2 & 3 {
        0 => b.get(index).is_some_and(|character| a.contains(character)),
        1 => b.get(index).is_some_and(|character| {
            a.chunks_exact(2).any(|ends| (ends[0]..=ends[1]).contains(character))
        }),
        2 => a.get(index) == b.get(index),
        _ => a.iter().zip(index..capacity).all(|(character, at)| b.get(at) == Some(character)),
    };
    let negated = [0, capacity, 0, b.len()][control >> 4 & 3];
    let found =
        (0..capacity).map(|index| u32::from(matches(index) != (index < negated)) << index).sum();
    let flags = &mut machine.state.flags;
    flags.set_only(b.len() < capacity, false, found != 0);
    flags.sign = a.len() < capacity;
    flags.overflow = found & 1 != 0;
    Ok(found)
}

fn set_index(machine: &mut Machine<'_>, op: &Op, found: u32) {
    let index = match found {
        0 => capacity(op) as u32,
        _ if selector(op) & 0x40 != 0 => found.ilog2(),
        _ => found.trailing_zeros(),
    };
    machine.set_register(slot::RCX, 4, index.into());
}

fn set_mask(machine: &mut Machine<'_>, op: &Op, found: u32) -> Outcome {
    let mask = match selector(op) & 0x40 {
        0 => build(|_| u128::from(found)),
        _ => build(|index| -i8::from(found >> (index >> (selector(op) & 1)) & 1 != 0)),
    };
    machine.set_vector(&Op { operands: [0; 4], ..*op }, mask)
}
