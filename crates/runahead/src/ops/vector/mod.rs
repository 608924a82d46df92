//! SSE and AVX. A VEX instruction shares its handler with the older one, and both go by the older
//! one's name.

mod cipher;
mod convert;
mod float;
mod integer;
mod lanes;
mod mode;
mod moves;
mod shuffle;
mod text;

use iced_x86::Instruction;

use crate::Culprit;
use crate::op::{Handler, Op};
use crate::parts::{FLOAT_MODE, Flow};

pub fn handler(instruction: &Instruction, op: &Op, flow: &mut Flow) -> Option<Handler> {
    let name = Culprit(instruction.mnemonic()).to_string();
    let name = name.strip_prefix('v').filter(|_| op.vex).unwrap_or(&name);
    if instruction.is_string_instruction() {
        return None;
    }
    handler_by_name(name, op, flow)
}

pub fn handler_by_name(name: &str, op: &Op, flow: &mut Flow) -> Option<Handler> {
    if let Some(handler) = float::handler(name).or_else(|| convert::handler(name)) {
        flow.reads |= FLOAT_MODE;
        return Some(handler);
    }
    moves::handler(name, op, flow)
        .or_else(|| integer::handler(name))
        .or_else(|| shuffle::handler(name, op))
        .or_else(|| text::handler(name))
        .or_else(|| cipher::handler(name))
        .or_else(|| mode::handler(name, flow))
}
