//! String instructions, alone and repeated.

use iced_x86::{Instruction, Mnemonic};

use super::arithmetic::subtract;
use crate::End;
use crate::machine::{Machine, Outcome, truncate};
use crate::op::{Handler, Op};
use crate::slot;

/// The most that one instruction may copy or fill, in bytes.
const LONGEST_FILL: u64 = 64 << 10;
/// The most elements that one instruction may handle singly.
const LONGEST_LOOP: u64 = 4096;
const CHUNK: usize = 256;

pub fn handler(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    if !instruction.is_string_instruction() {
        return None;
    }
    let prefixes = (instruction.has_rep_prefix(), instruction.has_repne_prefix());
    Some(match (instruction.mnemonic(), prefixes) {
        (Movsb | Movsw | Movsd | Movsq, (false, false)) => |machine, op| fill(machine, op, true, 1),
        (Stosb | Stosw | Stosd | Stosq, (false, false)) => {
            |machine, op| fill(machine, op, false, 1)
        }
        (Movsb | Movsw | Movsd | Movsq, (true, false)) => {
            |machine, op| repeat_fill(machine, op, true)
        }
        (Stosb | Stosw | Stosd | Stosq, (true, false)) => {
            |machine, op| repeat_fill(machine, op, false)
        }
        (Lodsb | Lodsw | Lodsd | Lodsq, (false, false)) => load,
        (Cmpsb | Cmpsw | Cmpsd | Cmpsq, (false, false)) => {
            |machine, op| compare(machine, op, true, None)
        }
        (Cmpsb | Cmpsw | Cmpsd | Cmpsq, (true, false)) => {
            |machine, op| compare(machine, op, true, Some(true))
        }
        (Cmpsb | Cmpsw | Cmpsd | Cmpsq, (false, true)) => {
            |machine, op| compare(machine, op, true, Some(false))
        }
        (Scasb | Scasw | Scasd | Scasq, (false, false)) => {
            |machine, op| compare(machine, op, false, None)
        }
        (Scasb | Scasw | Scasd | Scasq, (true, false)) => {
            |machine, op| compare(machine, op, false, Some(true))
        }
        (Scasb | Scasw | Scasd | Scasq, (false, true)) => {
            |machine, op| compare(machine, op, false, Some(false))
        }
        _ => return None,
    })
}

/// Where a pointer register will be after `count` elements.
fn element(machine: &Machine<'_>, op: &Op, pointer: u8, count: u64) -> u64 {
    let (start, distance) = (machine.slot(pointer), count * u64::from(op.size));
    if machine.state.flags.direction {
        start.wrapping_sub(distance)
    } else {
        start.wrapping_add(distance)
    }
}

fn advance(machine: &mut Machine<'_>, op: &Op, with_source: bool, count: u64) {
    machine.set_register(slot::RDI, 8, element(machine, op, slot::RDI, count));
    if with_source {
        machine.set_register(slot::RSI, 8, element(machine, op, slot::RSI, count));
    }
}

/// An element at RSI, or else the accumulator.
fn value(machine: &mut Machine<'_>, op: &Op, with_source: bool, number: u64) -> Outcome<u64> {
    match with_source {
        true => machine.load(element(machine, op, slot::RSI, number), op.size),
        false => Ok(truncate(machine.slot(slot::RAX), op.size)),
    }
}

fn report_only_first_element(machine: &mut Machine<'_>, with_source: bool) {
    if let Some(accesses) = &mut machine.accesses {
        accesses.truncate(1 + usize::from(with_source));
    }
}

fn load(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let value = value(machine, op, true, 0)?;
    machine.set_register(slot::RAX, op.size, value);
    machine.set_register(slot::RSI, 8, element(machine, op, slot::RSI, 1));
    Ok(())
}

fn fill(machine: &mut Machine<'_>, op: &Op, with_source: bool, count: u64) -> Outcome {
    for number in 0..count {
        let value = value(machine, op, with_source, number)?;
        machine.store(element(machine, op, slot::RDI, number), op.size, value)?;
    }
    report_only_first_element(machine, with_source);
    advance(machine, op, with_source, count);
    Ok(())
}

/// If this is abandoned midway, the burst ends, because nothing bounds the store.
fn repeat_fill(machine: &mut Machine<'_>, op: &Op, with_source: bool) -> Outcome {
    let count = machine.slot(slot::RCX);
    let overlaps =
        with_source && machine.slot(slot::RDI).wrapping_sub(machine.slot(slot::RSI)) < CHUNK as u64;
    let singly = count < 2 || overlaps || machine.state.flags.direction;
    if count > if singly { LONGEST_LOOP } else { LONGEST_FILL / u64::from(op.size) } {
        return Err(machine.end(End::TooMuchMemory));
    }
    if singly {
        fill(machine, op, with_source, count)?;
    } else {
        fill(machine, op, with_source, 1)?;
        fill_in_chunks(machine, op, with_source, (count - 1) as usize * usize::from(op.size))?;
        advance(machine, op, with_source, count - 1);
    }
    machine.set_register(slot::RCX, 8, 0);
    machine.state.work.bytes += count as u32 * u32::from(op.size);
    Ok(())
}

fn fill_in_chunks(machine: &mut Machine<'_>, op: &Op, with_source: bool, length: usize) -> Outcome {
    let pattern = machine.slot(slot::RAX).to_le_bytes();
    let mut chunk: [u8; CHUNK] =
        std::array::from_fn(|index| pattern[index & (usize::from(op.size) - 1)]);
    for done in (0..length).step_by(CHUNK) {
        let chunk = &mut chunk[..CHUNK.min(length - done)];
        if with_source {
            machine.read(machine.slot(slot::RSI).wrapping_add(done as u64), chunk)?;
        }
        machine.write(machine.slot(slot::RDI).wrapping_add(done as u64), chunk)?;
    }
    Ok(())
}

fn compare(
    machine: &mut Machine<'_>,
    op: &Op,
    with_source: bool,
    while_equal: Option<bool>,
) -> Outcome {
    let count = if while_equal.is_some() { machine.slot(slot::RCX) } else { 1 };
    if count == 0 {
        // The flags stay as they were, which may be unknown.
        return Err(machine.unknown_result());
    }
    for done in 1..=LONGEST_LOOP {
        let a = value(machine, op, with_source, done - 1)?;
        let b = machine.load(element(machine, op, slot::RDI, done - 1), op.size)?;
        report_only_first_element(machine, with_source);
        if done == count || while_equal != Some(a == b) {
            subtract(&mut machine.state.flags, a, b, false, op.size);
            advance(machine, op, with_source, done);
            if while_equal.is_some() {
                machine.set_register(slot::RCX, 8, count - done);
            }
            return Ok(());
        }
    }
    Err(machine.end(End::TooMuchMemory))
}
