//! Which code ran, and who called it.

use super::evidence::{Share, agreement};
use super::{Outcome, Recording};
use crate::Label::*;

pub(super) fn split(Recording { answers, samples, .. }: &Recording<'_>) -> Outcome {
    // Skid moves a few samples from the end of one loop into the other.
    const BIAS: f64 = 0.02;
    let (heavy, light) = (answers.between(Heavy, HeavyEnd), answers.between(Light, LightEnd));
    let mut share = Share::default();
    for sample in samples.iter().filter(|it| heavy.contains(&it.ip) || light.contains(&it.ip)) {
        share.add(sample, sample.period * u64::from(heavy.contains(&sample.ip)), sample.period);
    }
    share.is_three_quarters(BIAS)
}

pub(super) fn caller(Recording { source, answers, samples, .. }: &Recording<'_>) -> Outcome {
    let callee = answers.at(Callee);
    // A stack has the return address, and LBR has the call's own.
    let calls = [
        (answers.between(Heavy, HeavyEnd), answers.at(CallOfHeavy)..=answers.at(AfterHeavy)),
        (answers.between(Light, LightEnd), answers.at(CallOfLight)..=answers.at(AfterLight)),
        (callee..callee + 1, answers.at(Call)..=answers.at(AfterCall)),
    ];
    let judged = samples.iter().filter(|sample| !sample.is_operand).filter_map(|sample| {
        let (_, site) = calls.iter().find(|(function, _)| function.contains(&sample.ip))?;
        Some(sample.caller.map(|caller| site.contains(&caller)))
    });
    agreement(*source, "sample", judged)
}
