//! The values and addresses that samples hold.

use skidless_pmu::sample::Operation;

use super::evidence::agreement;
use super::{Outcome, Recording};
use crate::Label::*;
use crate::observed::Observed;
use crate::workload::{STEPS, THIRD_ARGUMENT};

pub(super) fn arguments(Recording { source, answers, samples, .. }: &Recording<'_>) -> Outcome {
    // The software PMU also samples the operands of the callee's first instruction.
    let is_call = |it: &&Observed| it.ip == answers.at(Callee) && !it.is_operand;
    let is_right = |sample: &Observed| {
        let [first, second, third] = sample.arguments;
        let is_count = (1..=answers.rounds).contains(&first?);
        Some(is_count && second? == !first? && third? == THIRD_ARGUMENT)
    };
    agreement(*source, "call", samples.iter().filter(is_call).map(is_right))
}

pub(super) fn address(Recording { source, answers, samples, .. }: &Recording<'_>) -> Outcome {
    let accesses = [
        (answers.at(Load), answers.loaded(), Operation::Load),
        (answers.at(Store), answers.variable, Operation::Store),
    ];
    let body = answers.between(Load, AccessesEnd);
    // IBS also samples the loop's other instructions, which rightly have no address.
    let is_access = |it: &&Observed| {
        !it.is_exact || it.access.address.is_some() || accesses.iter().any(|own| own.0 == it.ip)
    };
    let is_right = |sample: &Observed| {
        let (address, operation) = (sample.access.address?, sample.access.operation);
        Some(accesses.iter().any(|&(instruction, own_address, own_operation)| {
            address == own_address
                && (sample.ip == instruction || !sample.is_exact)
                && operation.is_none_or(|it| it == own_operation)
        }))
    };
    // Fetching the loop's first instruction can be a page fault too.
    let is_fetch = |it: &Observed| it.access.address == Some(it.ip);
    let in_loop = samples.iter().filter(|it| body.contains(&it.ip) && !is_fetch(it));
    agreement(*source, "access", in_loop.filter(is_access).map(is_right))
}

/// PEBS has the state after the instruction. The interrupt's would be that of any step.
pub(super) fn registers(Recording { source, answers, samples, .. }: &Recording<'_>) -> Outcome {
    let moves = answers.between(FirstStep, AfterSteps);
    let size = (moves.end - moves.start) / STEPS;
    let judged = samples.iter().filter(|it| moves.contains(&it.ip)).filter_map(|sample| {
        // An address that is not exact is the next instruction's.
        let step = ((sample.ip - moves.start) / size).checked_sub((!sample.is_exact).into())?;
        Some(sample.ax.map(|value| value == step))
    });
    agreement(*source, "sample", judged)
}
