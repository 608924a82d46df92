//! Instructions on mask registers. The last letter of a name gives the size.

use super::{Avx512, Handler};
use crate::machine::{Machine, Outcome, truncate};

pub fn handler(name: &str) -> Option<Handler> {
    Some(match &name[..name.len() - 1] {
        "mov" => |machine, op| compute(machine, op, |a, _| a),
        "not" => |machine, op| compute(machine, op, |a, _| !a),
        "and" => |machine, op| compute(machine, op, |a, b| a & b),
        "andn" => |machine, op| compute(machine, op, |a, b| !a & b),
        "or" => |machine, op| compute(machine, op, |a, b| a | b),
        "xor" => |machine, op| compute(machine, op, |a, b| a ^ b),
        "xnor" => |machine, op| compute(machine, op, |a, b| !(a ^ b)),
        "add" => |machine, op| compute(machine, op, u64::wrapping_add),
        "shiftl" => {
            |machine, op| compute(machine, op, |a, _| a.unbounded_shl(op.immediate() as u32))
        }
        "shiftr" => {
            |machine, op| compute(machine, op, |a, _| a.unbounded_shr(op.immediate() as u32))
        }
        "unpckb" | "unpckw" | "unpckd" => {
            |machine, op| compute(machine, op, |a, b| a << (4 * op.lane) | truncate(b, op.lane / 2))
        }
        "ortest" => |machine, op| test(machine, op, |a, b| (a | b, !(a | b))),
        "test" => |machine, op| test(machine, op, |a, b| (a & b, !a & b)),
        _ => return None,
    })
}

fn compute(machine: &mut Machine<'_>, op: &Avx512, result: impl Fn(u64, u64) -> u64) -> Outcome {
    let (a, b) = (machine.input(op, 1)?[0], machine.input(op, 2)?[0]);
    machine.output(op, [truncate(result(truncate(a, op.lane), b), op.lane); 8])
}

/// Sets ZF and CF if the first and the second result have no bit.
fn test(machine: &mut Machine<'_>, op: &Avx512, results: fn(u64, u64) -> (u64, u64)) -> Outcome {
    let (zero, carry) = results(machine.input(op, 0)?[0], machine.input(op, 1)?[0]);
    machine.state.flags.set_only(
        truncate(zero, op.lane) == 0,
        false,
        truncate(carry, op.lane) == 0,
    );
    Ok(())
}
