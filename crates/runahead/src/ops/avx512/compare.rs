//! Comparisons of vectors, whose results go to a mask register.

use std::cmp::Ordering;

use super::operands::lane;
use super::{Avx512, Handler, halves};
use crate::extension::Zmm;
use crate::machine::{Machine, Outcome, sign_extend};
use crate::parts::Flow;

pub fn handler(name: &str, op: &mut Avx512, flow: &mut Flow) -> Option<Handler> {
    op.lanes = op.width / op.lane;
    op.skips_idle_lanes = name.starts_with('p') && !op.broadcast;
    Some(match &name[..name.len() - 1] {
        "pcmpeq" => |machine, op| each(machine, op, |a, b| a == b),
        "pcmpgt" => |machine, op| each(machine, op, |a, b| signed(op, a, b).is_gt()),
        "pcmp" => |machine, op| each(machine, op, |a, b| holds(op, signed(op, a, b))),
        "pcmpu" => |machine, op| each(machine, op, |a, b| holds(op, a.cmp(&b))),
        "ptestm" => |machine, op| each(machine, op, |a, b| a & b != 0),
        "ptestnm" => |machine, op| each(machine, op, |a, b| a & b == 0),
        "pmovb2" | "pmovw2" | "pmovd2" | "pmovq2" => {
            |machine, op| each(machine, op, |a, _| sign_extend(a, op.lane) < 0)
        }
        "cmpp" | "cmps" => {
            op.op.size = op.width;
            halves::handler(name, op, flow)?;
            |machine, op| {
                let results = halves::compute(machine, op)?;
                set_mask(machine, op, &results, &results, |a, _| a != 0)
            }
        }
        _ => return None,
    })
}

fn signed(op: &Avx512, a: u64, b: u64) -> Ordering {
    sign_extend(a, op.lane).cmp(&sign_extend(b, op.lane))
}

fn holds(op: &Avx512, order: Ordering) -> bool {
    let predicate = op.immediate();
    [order.is_eq(), order.is_lt(), order.is_le(), false][predicate & 3] != (predicate & 4 != 0)
}

fn each(machine: &mut Machine<'_>, op: &Avx512, test: impl Fn(u64, u64) -> bool) -> Outcome {
    let (a, b) = (machine.input(op, 1)?, machine.input(op, 2)?);
    set_mask(machine, op, &a, &b, test)
}

fn set_mask(
    machine: &mut Machine<'_>,
    op: &Avx512,
    a: &Zmm,
    b: &Zmm,
    test: impl Fn(u64, u64) -> bool,
) -> Outcome {
    let bit = |index| u64::from(test(lane(a, op.lane, index), lane(b, op.lane, index))) << index;
    let bits = (0..op.lanes.into()).fold(0, |bits, index| bits | bit(index));
    machine.output(op, [bits & machine.active(op); 8])
}
