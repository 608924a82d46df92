//! Whether anything is missing.

use std::time::Duration;

use skidless_findings::{Kind, counted};
use skidless_perfdata::AttrFlags;

use super::evidence::{LEAST_SAMPLES, too_few};
use super::{Outcome, Recording};
use crate::Label::*;
use crate::workload::{SLEEP, STEPS};

/// The samples of so few rounds fit in the smallest ring, so a busy machine loses none.
pub(super) fn occurrences(Recording { answers, samples, .. }: &Recording<'_>) -> Outcome {
    let taken = samples.len() as u64;
    let measured = format!("{} of {}", counted(taken, "sample"), answers.rounds);
    Outcome::of(taken == answers.rounds, measured)
}

/// The loop's instructions are known, so one buffer that was never drained shows as missing samples.
pub(super) fn large_buffer(recording: &Recording<'_>) -> Outcome {
    let Recording { profile, answers, samples, .. } = recording;
    if let Some(throttled) =
        recording.finding(Kind::Throttled).or(recording.finding(Kind::Multiplexed))
    {
        return Outcome::unavailable(throttled);
    }
    let body = answers.between(FirstStep, StepsEnd);
    let in_loop = Vec::from_iter(samples.iter().filter(|sample| body.contains(&sample.ip)));
    let (taken, first) = (in_loop.len() as u64, in_loop.first());
    let Some(first) = first.filter(|_| taken >= LEAST_SAMPLES) else {
        return too_few(taken, "sample");
    };
    let attr = &profile.event(first.event).attr;
    if attr.flags.intersects(AttrFlags::FREQ | AttrFlags::USE_CLOCKID) {
        return Outcome::failed("a frequency or a clock turned large PEBS off");
    }
    let due = answers.rounds * (STEPS + 2) / attr.sample_period.max(1);
    // A few periods end between two batches of rounds. The smallest buffer has over 300 records.
    let allowed = 5 + due / 500;
    let measured = format!("{} of {due} (±{allowed} allowed)", counted(taken, "sample"));
    Outcome::of(taken.abs_diff(due) <= allowed, measured)
}

pub(super) fn wait(recording: &Recording<'_>) -> Outcome {
    // The thread still runs for a moment after the kernel has set its timer.
    const SLACK: Duration = Duration::from_millis(20);
    let Recording { answers, samples, .. } = recording;
    let place = answers.between(Sleep, SleepEnd);
    let in_sleep = samples.iter().filter(|it| it.is_in_nanosleep && place.contains(&it.ip));
    let waited = Duration::from_nanos(in_sleep.map(|sample| sample.period).sum());
    if let Some(forbidden) = recording.finding(Kind::WaitsNotSeen).filter(|_| waited.is_zero()) {
        return Outcome::unavailable(forbidden);
    }
    // On a busy machine the thread also waits for a CPU, which only the elapsed time includes.
    let passes = (SLEEP - SLACK..=answers.elapsed + SLACK).contains(&waited);
    Outcome::of(passes, format!("{} ms of {}", waited.as_millis(), answers.elapsed.as_millis()))
}
