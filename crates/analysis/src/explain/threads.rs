//! Time in which processors stood idle: because threads waited for a lock, or only one had work.

use skidless_engine::Value;

use super::activity::Activity;
use super::rows::{Place, Rows};
use super::waiting::Waits;
use super::{Cause, Evidence};

/// A program is parallel if several threads had work for this share of its CPU time.
const LEAST_PARALLEL: f64 = 0.2;
/// Starting threads and joining them takes less than this share of the running time.
const LEAST_SERIAL: f64 = 0.15;

fn is_alone(place: &Place) -> bool {
    place.threads == Some(1)
}

/// The time in taking and releasing each lock that threads waited for, and that in which all threads waited.
pub(super) fn locks<'p>(rows: &mut Rows<'p>, waits: &Waits<'p>) -> Vec<Cause<'p>> {
    let causes = waits.locks.iter().map(|(lock, stopped)| {
        let profile = rows.profile;
        let calls = rows.take(|it| {
            it.activity == Activity::Locking
                && lock.waiters.iter().any(|waiter| waiter.function == profile.show(it.function))
        });
        let first = lock.waiters.first();
        let (running, blocked) = (rows.bounds(calls.time), waits.bounds(*stopped, lock.sum));
        Cause {
            time: calls.time.saturating_add(*stopped),
            bounds: [0, 1].map(|end| running[end].saturating_add(blocked[end])),
            function: first.map_or(Value::Absent, |it| it.function.clone()),
            line: first.map_or(Value::Absent, |it| it.line.clone()),
            sampled: Value::Absent,
            is_in_callee: false,
            evidence: Waits::evidence_of(lock),
        }
    });
    causes.collect()
}

/// Adds the time in which a lock's holder ran while a waiter could have had a CPU. `causes` are those
/// of [`locks`].
pub(super) fn add_holding<'p>(rows: &mut Rows<'p>, waits: &Waits<'p>, causes: &mut [Cause<'p>]) {
    let cpus = rows
        .profile
        .inputs
        .iter()
        .filter_map(|it| it.metadata.features.cpu_count)
        .map(|it| it.online)
        .max();
    let has_free_cpu =
        |place: &Place| place.threads.zip(cpus).is_some_and(|(threads, cpus)| threads < cpus);
    for ((lock, stopped), cause) in waits.locks.iter().zip(causes) {
        let Evidence::Lock { threads, .. } = cause.evidence else { continue };
        // One of the threads holds it, so it had a waiter for at least this long.
        let waited = lock.sum.weight.period / threads.saturating_sub(1).max(1) as u64;
        let mut left = waited.saturating_sub(*stopped);
        for is_best in [true, false] {
            let time = rows.take_up_to(left, |it| has_free_cpu(it) && is_alone(it) == is_best).time;
            let bounds = if time > 0 { rows.bounds(time) } else { [0; 2] };
            cause.bounds = [0, 1].map(|end| cause.bounds[end].saturating_add(bounds[end]));
            (cause.time, left) = (cause.time.saturating_add(time), left.saturating_sub(time));
        }
    }
}

pub(super) fn serial<'p>(rows: &mut Rows<'p>) -> Option<Cause<'p>> {
    let (alone, most_threads) = (*rows.by_threads.get(&1)?, *rows.by_threads.keys().max()?);
    let share = |time: u64| time as f64 / rows.running.period.max(1) as f64;
    let is_parallel = 1.0 - alone.cpu as f64 / rows.cpu.max(1) as f64 >= LEAST_PARALLEL;
    let evidence = Evidence::Serial { alone: share(alone.time), most_threads };
    (is_parallel && share(rows.sum(is_alone).time) >= LEAST_SERIAL).then(|| {
        let claim = rows.take(is_alone);
        rows.cause(&claim, evidence)
    })
}
