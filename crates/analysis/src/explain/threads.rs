//! Time in which processors stood idle: because threads waited for a lock, or only one could run.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use skidless_engine::waits::State;
use skidless_engine::{Key, Value};

use super::activity::Activity;
use super::rows::{Claim, Place, Rows};
use super::waiting::{Contention, ForThreads, Waits};
use super::{Cause, Evidence, Turns};
use crate::waits::is_unsampled;

/// A program is parallel if several threads could run for this share of its CPU time.
const LEAST_PARALLEL: f64 = 0.2;
/// Starting threads and joining them takes less than this share of the running time.
const LEAST_SERIAL: f64 = 0.15;
/// Threads take turns if each of them waits this often.
const FEWEST_TURNS: u64 = 10;

fn is_alone(place: &Place) -> bool {
    place.threads == Some(1)
}

/// The values of `key` in the rows that are left, as far as they are among `shown`.
fn keys_of<'a, 'p: 'a>(
    rows: &Rows<'p>,
    key: fn(&Place) -> Key,
    shown: impl Iterator<Item = &'a Value<'p>>,
) -> HashSet<Key> {
    let shown = BTreeSet::from_iter(shown);
    let mut keys = HashSet::from_iter(rows.left.iter().map(|it| key(&it.0)));
    keys.retain(|&it| shown.contains(&rows.profile.show(it)));
    keys
}

/// The time in taking and releasing each lock that threads waited for, and that in which all threads waited.
pub(super) fn locks<'p>(rows: &mut Rows<'p>, waits: &Waits<'p>) -> Vec<Cause<'p>> {
    let causes = waits.locks.iter().map(|(contention, stopped)| {
        let waiters = &contention.lock.waiters;
        let callers = keys_of(rows, |it| it.function, waiters.iter().map(|it| &it.function));
        let calls =
            rows.take(|it| it.activity == Activity::Locking && callers.contains(&it.function));
        let running = rows.bounds(calls.time);
        Cause {
            time: calls.time.saturating_add(stopped.time),
            bounds: [0, 1].map(|end| running[end].saturating_add(stopped.bounds[end])),
            function: waiters.first().map_or(Value::Absent, |it| it.function.clone()),
            line: waiters.first().map_or(Value::Absent, |it| it.line.clone()),
            sampled: Value::Absent,
            is_in_callee: false,
            evidence: contention.evidence(),
        }
    });
    causes.collect()
}

/// What is left of the time in locks, such as those that spin.
pub(super) fn unblocked<'p>(rows: &mut Rows<'p>) -> Cause<'p> {
    let claim = rows.take(|it| it.activity == Activity::Locking);
    rows.cause(&claim, Evidence::Locking)
}

/// The running time that may have been under a lock.
struct Holding {
    /// It is in the rows whose `key` is among `values`.
    key: fn(&Place) -> Key,
    values: HashSet<Key>,
    /// The most of it in which another thread waited.
    most: u64,
}

/// The threads that hold a lock at some time.
fn holding_threads(rows: &Rows<'_>, contention: &Contention<'_>) -> HashSet<Key> {
    /// A thread with this share of the others' time is the only one that can have held the lock.
    const LEAST_OF_OTHERS: f64 = 0.9;
    let Contention { lock, threads, is_of_file, .. } = contention;
    let waiters = keys_of(rows, |it| it.thread, lock.waiters.iter().map(|it| &it.tid));
    let mut holders = keys_of(rows, |it| it.thread, lock.holders.threads.iter());
    if *threads > 1 && (!is_of_file || lock.sum.count >= FEWEST_TURNS * *threads as u64) {
        // Threads that take turns at a lock are its holders. Otherwise another program may hold a file's.
        holders.extend(waiters);
    } else if holders.is_empty() && !is_of_file {
        let others = rows.look_at(|it| !waiters.contains(&it.thread));
        let busiest = others.ranked(rows.profile, |it| it.thread).into_iter().take(1);
        let only = busiest.filter(|it| it.1 as f64 >= LEAST_OF_OTHERS * others.time as f64);
        holders.extend(only.map(|it| it.0));
    }
    holders
}

/// `stopped` is the lock's part of the time in which no thread ran.
fn holding<'p>(
    rows: &Rows<'p>,
    waits: &Waits<'p>,
    contention: &Contention<'p>,
    stopped: u64,
) -> Holding {
    let Contention { lock, threads, is_of_file, .. } = contention;
    // One of the threads holds it, so it had a waiter for at least this long.
    let others = threads.saturating_sub(1).max(1) as u64;
    let waited = lock.sum.weight.period.saturating_add(lock.unread) / others;
    // While another program holds it, all of them wait.
    let stopped = if *is_of_file { stopped.saturating_add(stopped / others) } else { stopped };
    let left = waited.saturating_sub(stopped);

    let placed = lock.holders.typical().iter().filter(|it| !is_unsampled(&it.function));
    let is = |state: State| placed.clone().filter(move |it| it.state.to_string() == state.name());
    let [running, blocked] = [State::Running, State::Blocked]
        .map(|state| is(state).map(|it| it.nanoseconds as f64).sum::<f64>());
    if running + blocked == 0.0 {
        let most = left.saturating_sub(waits.under(lock));
        return Holding { key: |it| it.thread, values: holding_threads(rows, contention), most };
    }
    Holding {
        key: |it| it.function,
        values: keys_of(rows, |it| it.function, is(State::Running).map(|it| &it.function)),
        most: left.min((waited as f64 * running / (running + blocked)) as u64),
    }
}

/// Adds the time in which a lock's holder ran while a waiter could have had a CPU. `causes` are those
/// of [`locks`].
pub(super) fn add_holding<'p>(rows: &mut Rows<'p>, waits: &Waits<'p>, causes: &mut [Cause<'p>]) {
    let inputs = rows.profile.inputs.iter();
    let cpus = inputs.filter_map(|it| it.metadata.features.cpu_count).map(|it| it.online).max();
    let has_free_cpu = |place: &Place| {
        place.has_free_cpu.or(place.threads.zip(cpus).map(|(ready, cpus)| ready < cpus))
            == Some(true)
    };
    for ((contention, stopped), cause) in waits.locks.iter().zip(causes) {
        let Holding { key, values, most } = holding(rows, waits, contention, stopped.time);
        let mut claim = Claim::default();
        for is_best in [true, false] {
            let is_holding = |it: &Place| {
                values.contains(&key(it)) && has_free_cpu(it) && is_alone(it) == is_best
            };
            claim.add(rows.take_up_to(most.saturating_sub(claim.time), is_holding));
        }
        let bounds = if claim.time > 0 { rows.bounds(claim.time) } else { [0; 2] };
        cause.bounds = [0, 1].map(|end| cause.bounds[end].saturating_add(bounds[end]));
        cause.time = cause.time.saturating_add(claim.time);
        if let Evidence::Lock { meanwhile, .. } = &mut cause.evidence
            && claim.time > cause.time / 2
        {
            let usual = claim.usual(rows.profile, |it| it.function);
            *meanwhile = if usual == cause.function { Value::Absent } else { usual };
        }
    }
}

/// The line at which the threads that ran alone in `claim` waited for each other, if they took turns.
fn turns<'p>(rows: &Rows<'p>, waits: &Waits<'p>, claim: &Claim) -> Option<Turns<'p>> {
    /// A thread with more of the time alone has a phase of its own.
    const MOST_OF_ONE: f64 = 0.8;
    /// The threads that wait at the line have this share of the time alone.
    const LEAST_OF_WAITERS: f64 = 0.9;
    let ranked = claim.ranked(rows.profile, |it| it.thread);
    let share = |time: u64| time as f64 / claim.time.max(1) as f64;
    if share(ranked.first()?.1) > MOST_OF_ONE {
        return None;
    }
    let alone = BTreeMap::from_iter(ranked.into_iter().map(|it| (rows.profile.show(it.0), it.1)));
    let ran_alone = |waits: &ForThreads<'p>| {
        let shares = waits.tids.iter().filter_map(|it| alone.get(it)).map(|&it| share(it));
        shares.sum::<f64>() >= LEAST_OF_WAITERS
    };
    let ForThreads { function, line, nanoseconds, count, tids } =
        waits.for_threads().filter(ran_alone).max_by_key(|it| it.nanoseconds)?;
    // For most of the time in which one ran, another waited here.
    let is_cause = share(nanoseconds) > 0.5 && count >= FEWEST_TURNS * tids.len() as u64;
    is_cause.then_some(Turns { threads: tids.len(), function, line })
}

pub(super) fn serial<'p>(rows: &mut Rows<'p>, waits: &Waits<'p>) -> Option<Cause<'p>> {
    let (alone, most_threads) = (*rows.by_threads.get(&1)?, *rows.by_threads.keys().max()?);
    let running = rows.running.period.max(1) as f64;
    let share = |time: u64| time as f64 / running;
    let is_parallel = 1.0 - alone.cpu as f64 / rows.cpu.max(1) as f64 >= LEAST_PARALLEL;
    let is_serial = |place: &Place| is_alone(place) && place.has_free_cpu != Some(false);
    (is_parallel && share(rows.sum(is_serial).time) >= LEAST_SERIAL).then(|| {
        let claim = rows.take(is_serial);
        let first = claim.ranked(rows.profile, |it| it.function).first().map_or(0, |it| it.1);
        let here = first as f64 / claim.time.max(1) as f64;
        let turns = turns(rows, waits, &claim);
        rows.cause(&claim, Evidence::Serial { alone: share(alone.time), here, most_threads, turns })
    })
}
