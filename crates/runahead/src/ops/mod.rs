//! The instructions that the emulator knows, by family.

mod arithmetic;
mod control;
mod moves;
mod shape;

use iced_x86::Instruction;

use crate::op::Op;
use crate::parts::Flow;

/// Chooses a handler, and corrects `flow` where the handler differs from iced's description.
pub fn translate(instruction: &Instruction, _flow: &mut Flow) -> Option<Op> {
    let mut op = Op::with_operands(instruction)?;
    op.run = moves::handler(instruction, &op)
        .or_else(|| arithmetic::handler(instruction, &op))
        .or_else(|| control::handler(instruction, &op))?;
    Some(op)
}
