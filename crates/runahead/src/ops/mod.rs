//! The instructions that the emulator knows, by family.

mod arithmetic;
mod avx512;
mod bits;
mod control;
mod moves;
mod multiply;
mod shape;
mod shifts;
mod strings;
mod vector;

use iced_x86::Instruction;

pub use self::avx512::Avx512;
use crate::op::Op;
use crate::parts::Flow;

/// Chooses a handler, and corrects `flow` where the handler differs from iced's description.
pub fn translate(instruction: &Instruction, flow: &mut Flow) -> Option<Op> {
    let mut op = Op::with_operands(instruction)?;
    op.run = moves::handler(instruction, &op)
        .or_else(|| arithmetic::handler(instruction, &op))
        .or_else(|| control::handler(instruction, &op))
        .or_else(|| shifts::handler(instruction, &op, flow))
        .or_else(|| multiply::handler(instruction, &op))
        .or_else(|| bits::handler(instruction, &op, flow))
        .or_else(|| crate::bounds::handler(instruction, flow))
        .or_else(|| strings::handler(instruction))
        .or_else(|| vector::handler(instruction, &op, flow))?;
    Some(op)
}
