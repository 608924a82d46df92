//! Which waits the time goes to in which no thread ran.
//!
//! All threads wait then, but most only wait for each other. So that time goes first to the waits that
//! something outside the program ends.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use skidless_engine::waits::{Cause as Reason, State};
use skidless_engine::{Error, Field, Profile, Selection, Value};

use super::rows::{Basis, Rows};
use super::{Cause, Evidence, bounds};
use crate::waits::{self, Lock, Sum, Wait};

/// The lines at which threads wait for locks, of which only the costliest can be causes.
const MOST_CONTENTIONS: usize = 64;
/// A thread that is blocked for this share of the run in one call only waits in case something comes.
const PARKED_SHARE: f64 = 0.98;

#[derive(Default)]
pub(super) struct Waits<'p> {
    pub runnable: u64,
    pub blocked: u64,
    is_of_wall_time: bool,
    waits: Vec<(Wait<'p>, Part)>,
    pub locks: Vec<(Contention<'p>, Part)>,
}

/// A part of the time in which all threads were blocked.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub time: u64,
    pub bounds: [u64; 2],
}

/// The locks that are mostly waited for at one line, as those of an array are, taken as one.
pub(super) struct Contention<'p> {
    pub lock: Lock<'p>,
    locks: usize,
    pub threads: usize,
    /// Any process may hold the lock of a file, also one that was not recorded.
    pub is_of_file: bool,
}

impl<'p> Contention<'p> {
    /// `locks` has the costliest first, and so has the result.
    fn all(locks: Vec<Lock<'p>>) -> Vec<Self> {
        let mut by_line = BTreeMap::<_, Vec<Lock<'p>>>::new();
        for lock in locks {
            let first = lock.waiters.first().map(|it| (it.function.clone(), it.line.clone()));
            by_line.entry(first).or_default().push(lock);
        }
        let merged = by_line.into_values().filter_map(|alike| {
            let locks = BTreeSet::from_iter(alike.iter().map(|it| &it.name)).len();
            let of_first = alike.iter().filter(|it| it.name == alike[0].name);
            let of_first: Sum = of_first.map(|it| it.sum).sum();
            let mut lock = alike.into_iter().reduce(|mut all, more| {
                all.sum += more.sum;
                all.unread = all.unread.saturating_add(more.unread);
                all.waiters.extend(more.waiters);
                all.holders.add(more.holders);
                all
            })?;
            let is_of_file = matches!(&lock.name, Value::Text(it) if it.starts_with('/'));
            if of_first.weight.period <= lock.sum.weight.period / 2 {
                lock.name = Value::Absent;
            }
            let threads = BTreeSet::from_iter(lock.waiters.iter().map(|it| &it.tid)).len();
            Some(Self { lock, locks, threads, is_of_file })
        });
        let mut all = Vec::from_iter(merged);
        all.sort_by_key(|it| Reverse(it.lock.sum.weight.period));
        all.truncate(MOST_CONTENTIONS);
        all
    }

    pub fn evidence(&self) -> Evidence<'p> {
        Evidence::Lock {
            name: self.lock.name.clone(),
            locks: self.locks,
            threads: self.threads,
            blocked: self.lock.sum.weight.period,
            unread: self.lock.unread,
            // One that lacked a CPU has often released the lock already.
            holder: self
                .lock
                .holders
                .typical()
                .first()
                .filter(|it| it.state.to_string() != State::Runnable.name())
                .filter(|it| !waits::is_unsampled(&it.function))
                .map(|it| [it.function.clone(), it.syscall.clone()]),
            meanwhile: Value::Absent,
        }
    }
}

/// The waits at one line for a condition variable, a semaphore or a barrier.
pub(super) struct ForThreads<'p> {
    pub function: Value<'p>,
    pub line: Value<'p>,
    /// With the estimate of those that were too short to be read.
    pub nanoseconds: u64,
    pub count: u64,
    pub tids: BTreeSet<Value<'p>>,
}

/// From those that are most surely a cause to those that least are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Outside,
    /// A thread in the background sleeps or waits for events too.
    Sleeping,
    Locked,
    /// For input that comes from another recorded process, or that never comes.
    Listening,
    ForThreads,
    Idle,
}

struct Candidate {
    rank: Rank,
    /// Its share if all threads had equal shares.
    elapsed: f64,
    /// How long it surely lasted while no thread ran, and how long it lasted at all.
    limits: [f64; 2],
    share: f64,
}

fn rank(wait: &Wait<'_>, wall_time: f64, has_processes: bool) -> Rank {
    let (Sum { weight, count, .. }, threads) = (wait.sum, wait.tids.len());
    let is_parked = (1..=threads as u64).contains(&count)
        && weight.period as f64 >= PARKED_SHARE * wall_time * threads as f64;
    let is_pipe = matches!(&wait.values[..], [_, Value::Text(it), _] if it.starts_with("pipe"));
    match wait.cause {
        _ if wait.is_idle => Rank::Idle,
        Reason::Channel if is_parked || is_pipe && has_processes => Rank::Listening,
        Reason::File | Reason::Channel | Reason::Other => Rank::Outside,
        Reason::Timer | Reason::Event => Rank::Sleeping,
        Reason::Lock => Rank::Locked,
        Reason::Condition | Reason::Child => Rank::ForThreads,
    }
}

/// First each rank gets what it surely lasted, and then what is left goes down the ranks again.
fn divide(mut left: f64, candidates: &mut [Candidate]) {
    use Rank::{ForThreads, Idle, Listening, Locked, Outside, Sleeping};
    let rounds =
        [(Outside, 0), (Sleeping, 0), (Locked, 0), (Outside, 1), (Sleeping, 1), (Locked, 1)];
    for (rank, limit) in rounds.into_iter().chain([(Listening, 1), (ForThreads, 1), (Idle, 1)]) {
        let room = |it: &Candidate| match it.rank == rank && it.elapsed > 0.0 {
            true => (it.limits[limit] - it.share).max(0.0),
            false => 0.0,
        };
        let wanted: f64 = candidates.iter().map(room).sum();
        let granted = if wanted > left { left / wanted } else { 1.0 };
        candidates.iter_mut().for_each(|it| it.share += granted * room(it));
        left = (left - wanted).max(0.0);
    }
}

impl<'p> Waits<'p> {
    pub fn of(
        profile: &'p Profile,
        selection: &Selection,
        basis: Basis,
        rows: &Rows<'_>,
    ) -> Result<Self, Error> {
        if !matches!(basis, Basis::Wall | Basis::Threads) {
            return Ok(Self::default());
        }
        let keys = ["syscall", "wait", "userline"].map(Field::known);
        let waits::Overview { threads, mut waits, locks, .. } =
            waits::overview(profile, selection, &keys)?.0;
        let time_in =
            |state: State| threads.iter().map(|it| it.times[state as usize] as f64).sum::<f64>();
        let stopped = rows.elapsed.iter().map(|&it| it as f64).sum::<f64>();
        let wall_time = stopped + rows.running.period as f64;
        let has_processes = threads.iter().any(|it| it.pid != threads[0].pid);
        // Without a record of the switches, no wait is known to overlap with another.
        let (stopped, alive) = match basis {
            Basis::Wall => {
                let all: f64 = State::ALL.into_iter().map(time_in).sum();
                (stopped, (all / wall_time.max(1.0)).ceil())
            }
            _ => (
                waits.iter().filter(|it| !it.is_idle).map(|it| it.sum.weight.period as f64).sum(),
                1.0,
            ),
        };
        let has_elapsed = waits.iter().any(|it| it.sum.elapsed > 0);
        let candidate = |rank, elapsed: f64, length: f64, threads: usize| {
            let surely = elapsed * (alive / threads.max(1) as f64).max(1.0);
            Candidate {
                rank,
                elapsed,
                limits: [surely.min(length), (elapsed * alive).min(length)],
                share: 0.0,
            }
        };
        let of_sum = |rank, Sum { weight, elapsed, .. }, threads| {
            let length = weight.period as f64;
            candidate(
                rank,
                if has_elapsed { elapsed as f64 } else { length / alive },
                length,
                threads,
            )
        };
        waits.retain(|it| it.cause != Reason::Lock);
        let runnable = rows.elapsed[State::Runnable as usize] as f64;
        let mut all = vec![candidate(Rank::Outside, runnable, time_in(State::Runnable), 1)];
        let locks = Contention::all(locks);
        all.extend(
            waits
                .iter()
                .map(|it| of_sum(rank(it, wall_time, has_processes), it.sum, it.tids.len())),
        );
        let rank = |it: &Contention<'_>| if it.is_of_file { Rank::Outside } else { Rank::Locked };
        all.extend(locks.iter().map(|it| of_sum(rank(it), it.lock.sum, it.threads)));
        divide(stopped, &mut all);
        let runnable = all[0].share as u64;
        let blocked = (stopped as u64).saturating_sub(runnable);
        let samples = waits.iter().map(|it| it.sum.weight.samples).sum::<u64>();
        let sums = waits.iter().map(|it| it.sum).chain(locks.iter().map(|it| it.lock.sum));
        let parts = all[1..].iter().zip(sums).map(|(it, Sum { weight, count, .. })| {
            let time = it.share as u64;
            // Only a wait that was not seen every time has an error from sampling.
            let [low, high] = match count <= weight.samples {
                true => [time; 2],
                false => bounds(time, blocked, samples.max(weight.samples)),
            };
            let [least, most] = it.limits.map(|limit| (limit as u64).min(blocked));
            Part { time, bounds: if time > 0 { [low.min(least), high.max(most)] } else { [0; 2] } }
        });
        let mut parts = Vec::from_iter(parts).into_iter();
        Ok(Self {
            runnable,
            blocked,
            is_of_wall_time: basis == Basis::Wall,
            waits: waits.into_iter().zip(&mut parts).collect(),
            locks: locks.into_iter().zip(parts).collect(),
        })
    }

    /// The nanoseconds of all the waits at places where a holder of the lock was seen to block.
    pub fn under(&self, lock: &Lock<'p>) -> u64 {
        let blocked = lock.holders.seen.iter().filter(|it| it.syscall != Value::Absent);
        let places = BTreeSet::from_iter(blocked.map(|it| (&it.syscall, &it.function, &it.line)));
        let is_under = |it: &&Wait<'p>| matches!(&it.values[..], [call, _, line] if places.contains(&(call, &it.function, line)));
        let under = self.waits.iter().map(|it| &it.0).filter(is_under);
        under.map(|it| it.sum.weight.period).fold(0, u64::saturating_add)
    }

    /// Leaves out the threads that only wait for work.
    pub fn for_threads(&self) -> impl Iterator<Item = ForThreads<'p>> {
        let mut by_line = BTreeMap::<_, Vec<&Wait<'p>>>::new();
        let waits = self.waits.iter().map(|it| &it.0);
        for wait in waits.filter(|it| it.cause == Reason::Condition && !it.is_idle) {
            if let [_, _, line] = &wait.values[..] {
                by_line.entry((&wait.function, line)).or_default().push(wait);
            }
        }
        by_line.into_iter().map(|((function, line), all)| {
            let Sum { weight, count, .. } = all.iter().map(|it| it.sum).sum();
            ForThreads {
                function: function.clone(),
                line: line.clone(),
                nanoseconds: all
                    .iter()
                    .map(|it| it.unread)
                    .fold(weight.period, u64::saturating_add),
                count,
                tids: all.iter().flat_map(|it| it.tids.iter().cloned()).collect(),
            }
        })
    }

    /// A line that waits for many files or connections is one cause.
    pub fn causes(&self) -> impl Iterator<Item = Cause<'p>> {
        let mut by_line = BTreeMap::<_, Vec<(&Value<'p>, &Wait<'p>, Part)>>::new();
        for (wait, part) in self.waits.iter().filter(|it| it.1.time > 0) {
            if let [system_call, object, line] = &wait.values[..] {
                let key = (system_call, &wait.function, line, wait.cause as u8);
                by_line.entry(key).or_default().push((object, wait, *part));
            }
        }
        by_line.into_iter().filter_map(|((system_call, function, line, _), all)| {
            let total = |of: &dyn Fn(&Wait<'p>, Part) -> u64| {
                all.iter().map(|it| of(it.1, it.2)).fold(0, u64::saturating_add)
            };
            let time = total(&|_, it| it.time);
            let &(object, wait, part) = all.iter().max_by_key(|it| it.2.time)?;
            Some(Cause {
                time,
                bounds: [0, 1]
                    .map(|end| total(&|_, it| it.bounds[end]).min(self.blocked.max(time))),
                function: function.clone(),
                line: line.clone(),
                sampled: Value::Absent,
                is_in_callee: false,
                evidence: Evidence::Waiting {
                    system_call: system_call.clone(),
                    object: if part.time > time / 2 { object.clone() } else { Value::Absent },
                    objects: BTreeSet::from_iter(all.iter().map(|it| it.0)).len(),
                    stops_all: self.is_of_wall_time,
                    cause: wait.cause,
                    count: total(&|it, _| it.sum.count),
                },
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(left: f64, all: &[(Rank, [f64; 2])]) -> Vec<f64> {
        let candidate = |&(rank, limits)| Candidate { rank, elapsed: 1.0, limits, share: 0.0 };
        let mut all = Vec::from_iter(all.iter().map(candidate));
        divide(left, &mut all);
        all.iter().map(|it| it.share).collect()
    }

    #[test]
    fn a_parent_and_a_sleeper_leave_the_time_to_the_thread_that_waits_for_the_disk() {
        let all = [Rank::ForThreads, Rank::Sleeping, Rank::Outside].map(|it| (it, [8.0, 8.0]));
        assert_eq!(shares(8.0, &all), [0.0, 0.0, 8.0]);
    }

    #[test]
    fn threads_that_wait_together_do_not_take_the_time_of_their_sleeps() {
        assert_eq!(
            shares(10.0, &[(Rank::Outside, [4.0, 16.0]), (Rank::Sleeping, [6.0, 24.0])]),
            [4.0, 6.0]
        );
    }
}
