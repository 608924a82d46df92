//! Instructions that choose their result's lanes or bits from anywhere in their inputs.

use super::operands::{build, lane};
use super::{Avx512, Handler, letter_size};
use crate::extension::Zmm;
use crate::machine::{Machine, Outcome};
use crate::slot;

pub fn handler(name: &str, op: &mut Avx512) -> Option<Handler> {
    let starts = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    // As in `extracti64x4`, a name may end in the number of lanes that move together.
    op.variant = name.rsplit_once('x').and_then(|(_, count)| count.parse().ok()).unwrap_or(1);
    op.skips_idle_lanes = starts(&["movdq", "movup", "movap"]);
    let has_chunks = op.variant > 1;
    Some(match name {
        _ if starts(&["movdqu", "movup"]) => copy,
        _ if starts(&["movdqa", "movap", "movnt"]) => |machine, op| {
            if machine.active(op) != 0 {
                machine.require_alignment(&op.op)?;
            }
            copy(machine, op)
        },
        _ if starts(&["pbroadcastm"]) => return None,
        _ if starts(&["broadcast", "pbroadcast"]) => {
            |machine, op| each(machine, op, |[_, a, _], index| lane(a, op.lane, index % chunk(op)))
        }
        _ if starts(&["extract"]) && has_chunks => |machine, op| {
            let first = chunk_start(op);
            each(machine, op, |[_, a, _], index| lane(a, op.lane, first + index))
        },
        _ if starts(&["insert"]) && has_chunks => |machine, op| {
            let first = chunk_start(op);
            each(machine, op, |[_, a, b], index| match index.checked_sub(first) {
                Some(within) if within < chunk(op) => lane(b, op.lane, within),
                _ => lane(a, op.lane, index),
            })
        },
        "permb" | "permw" | "permd" | "permq" | "permps" | "permpd"
            if op.op.operands[2] != slot::ZERO =>
        {
            |machine, op| each(machine, op, |[_, a, b], at| pick(op, b, b, lane(a, op.lane, at)))
        }
        _ if starts(&["permi2"]) => {
            |machine, op| each(machine, op, |[a, b, c], at| pick(op, b, c, lane(a, op.lane, at)))
        }
        _ if starts(&["permt2"]) => {
            |machine, op| each(machine, op, |[a, b, c], at| pick(op, a, c, lane(b, op.lane, at)))
        }
        "alignd" | "alignq" => |machine, op| {
            let shift = op.immediate() % usize::from(op.lanes);
            each(machine, op, |[_, a, b], index| pick(op, b, a, (shift + index) as u64))
        },
        "pmovm2b" | "pmovm2w" | "pmovm2d" | "pmovm2q" => {
            |machine, op| each(machine, op, |[_, a, _], index| (a[0] >> index & 1).wrapping_neg())
        }
        "pmovwb" | "pmovdb" | "pmovdw" | "pmovqb" | "pmovqw" | "pmovqd" => {
            op.variant = letter_size(name.as_bytes()[4]);
            op.lanes = op.width / op.variant;
            |machine, op| each(machine, op, |[_, a, _], index| lane(a, op.variant, index))
        }
        _ if starts(&["blendm", "pblendm"]) => blend,
        "pternlogd" | "pternlogq" => ternary_logic,
        _ => return None,
    })
}

fn chunk(op: &Avx512) -> usize {
    op.variant.into()
}

/// The first lane of the chunk that the immediate names.
fn chunk_start(op: &Avx512) -> usize {
    op.immediate() * chunk(op) % usize::from(op.width / op.lane)
}

/// A lane of two vectors that lie end to end.
fn pick(op: &Avx512, low: &Zmm, high: &Zmm, index: u64) -> u64 {
    let (index, lanes) = (index as usize, usize::from(op.lanes));
    lane(if index & lanes == 0 { low } else { high }, op.lane, index % lanes)
}

fn inputs(machine: &mut Machine<'_>, op: &Avx512) -> Outcome<[Zmm; 3]> {
    let first = if op.is_memory(0) { [0; 8] } else { machine.input(op, 0)? };
    Ok([first, machine.input(op, 1)?, machine.input(op, 2)?])
}

/// Sets each lane from its index and the first three operands.
fn each(machine: &mut Machine<'_>, op: &Avx512, lane: impl Fn(&[Zmm; 3], usize) -> u64) -> Outcome {
    let inputs = inputs(machine, op)?;
    machine.output(op, build(op.lane, op.lanes, |index| lane(&inputs, index)))
}

fn copy(machine: &mut Machine<'_>, op: &Avx512) -> Outcome {
    let value = machine.input(op, 1)?;
    machine.output(op, value)
}

/// Here the mask chooses between the inputs, and the destination's own lanes play no part.
fn blend(machine: &mut Machine<'_>, op: &Avx512) -> Outcome {
    let ([_, a, b], active) = (inputs(machine, op)?, machine.active(op));
    let sources = [if op.zeroing { [0; 8] } else { a }, b];
    let chosen = |index: usize| lane(&sources[(active >> index & 1) as usize], op.lane, index);
    machine.set_whole(op.registers[0], build(op.lane, op.lanes, chosen));
    Ok(())
}

/// The immediate is a truth table.
fn ternary_logic(machine: &mut Machine<'_>, op: &Avx512) -> Outcome {
    let inputs = inputs(machine, op)?;
    let word = |index: usize| {
        let matches = |row: usize| {
            let [a, b, c] = [0, 1, 2].map(|input: usize| {
                if row >> (2 - input) & 1 == 0 {
                    !inputs[input][index]
                } else {
                    inputs[input][index]
                }
            });
            a & b & c
        };
        crate::parts::each(op.immediate() as u64).fold(0, |word, row| word | matches(row))
    };
    machine.output(op, std::array::from_fn(word))
}
