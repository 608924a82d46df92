//! Instructions that AVX2's handlers compute, 32 bytes at a time, from copies of the operands.

use iced_x86::Register;

use super::operands::{from_bytes, to_bytes};
use super::{Avx512, Handler};
use crate::extension::Zmm;
use crate::machine::{Machine, Outcome};
use crate::op::Op;
use crate::ops::vector;
use crate::parts::Flow;
use crate::slot;

/// The immediate has a bit for each lane, so the upper half takes its upper bits.
const SPLITS_IMMEDIATE: u8 = 1;
/// The last operand is a count for both halves.
const SHARES_COUNT: u8 = 2;

pub fn handler(name: &str, op: &mut Avx512, flow: &mut Flow) -> Option<Handler> {
    let stem = &name[..name.len() - 1];
    let name = match stem {
        "pand" | "pandn" | "por" | "pxor" if name != "pand" => stem,
        "rndscalep" | "rndscales" if op.immediate() < 16 => &name.replace("rndscale", "round"),
        _ => name,
    };
    let is_scalar = !name.starts_with('p') && (name.ends_with("ss") || name.ends_with("sd"));
    let is_masked = op.mask != Register::None;
    let is_masked_move = is_masked && name.starts_with("movs") && is_scalar;
    if is_masked_move && op.op.operands.contains(&slot::MEMORY)
        || op.broadcast && name.starts_with("cvt")
        || op.width == 64 && (op.is_memory(0) || name.ends_with("xbq"))
    {
        return None;
    }
    op.lanes = match name {
        _ if is_scalar => 1,
        "cvtpd2ps" | "cvtpd2dq" | "cvttpd2dq" => op.size(1) / 8,
        _ => op.lanes,
    };
    op.variant = match name {
        "shufpd" | "permilpd" => SPLITS_IMMEDIATE,
        _ if op.size(2) == 16 && name.starts_with("ps") => SHARES_COUNT,
        _ => 0,
    };
    op.op.run = vector::handler_by_name(name, &op.op, flow)?;
    Some(if op.op.operands[0] == slot::STAGED && !name.contains("comis") {
        |machine, op| compute(machine, op).and_then(|result| machine.output(op, result))
    } else {
        |machine, op| compute(machine, op).map(drop)
    })
}

/// Gives a vector's result. The handler itself writes to memory, a general register or the flags.
pub fn compute(machine: &mut Machine<'_>, op: &Avx512) -> Outcome<Zmm> {
    let halves = if op.width == 64 { 2 } else { 1 };
    let mut narrow = Op { vex: true, size: op.op.size / halves, ..op.op };
    let mut inputs = [[0; 64]; 4];
    for (operand, input) in inputs.iter_mut().enumerate() {
        // Handlers of scalars tell memory from registers, and load it themselves.
        let is_vector = operand != 0 && (op.size(operand) >= 16 || op.mask != Register::None);
        if op.is_memory(operand) && is_vector {
            narrow.operands[operand] = slot::STAGED + operand as u8;
            narrow.source_size = op.size(operand);
        }
        if narrow.operands[operand] == slot::STAGED + operand as u8 {
            *input = to_bytes(&machine.input(op, operand)?);
        }
    }
    narrow.source_size /= halves;
    let (mut result, size) = ([0; 64], usize::from(narrow.size));
    for half in 0..halves.into() {
        for (operand, input) in inputs.iter().enumerate() {
            let is_shared = operand == 2 && op.variant == SHARES_COUNT;
            let start = if is_shared { 0 } else { half * usize::from(op.size(operand) / 2) };
            machine.state.vectors[usize::from(slot::STAGED) + operand]
                .copy_from_slice(&input[start..][..32]);
        }
        (narrow.run)(machine, &narrow)?;
        result[half * size..][..size]
            .copy_from_slice(&machine.state.vectors[usize::from(slot::STAGED)][..size]);
        if op.variant == SPLITS_IMMEDIATE {
            narrow.immediate >>= 4;
        }
    }
    Ok(from_bytes(&result))
}
