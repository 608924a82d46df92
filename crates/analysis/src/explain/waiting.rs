//! Which waits the time goes to in which no thread ran.
//!
//! All threads wait then, but most only wait for each other. So that time goes first to the waits that
//! something outside the program ends.

use skidless_engine::waits::{Cause as Reason, State};
use skidless_engine::{Error, Field, Profile, Selection, Value};

use super::rows::{Basis, Rows};
use super::{Cause, Evidence, bounds};
use crate::waits::{self, Lock, Sum, Wait};

#[derive(Default)]
pub(super) struct Waits<'p> {
    pub runnable: u64,
    pub blocked: u64,
    /// Each with its part of `blocked`.
    waits: Vec<(Wait<'p>, u64)>,
    pub locks: Vec<(Lock<'p>, u64)>,
}

/// From those that are most surely a cause to those that least are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Outside,
    /// A thread in the background sleeps or waits for events too.
    Sleeping,
    Locked,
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

fn rank(wait: &Wait<'_>) -> Rank {
    match wait.cause {
        _ if wait.is_idle => Rank::Idle,
        Reason::File | Reason::Channel | Reason::Other => Rank::Outside,
        Reason::Timer | Reason::Event => Rank::Sleeping,
        Reason::Lock => Rank::Locked,
        Reason::Condition | Reason::Child => Rank::ForThreads,
    }
}

/// First each rank gets what it surely lasted, and then what is left goes down the ranks again.
fn divide(mut left: f64, candidates: &mut [Candidate]) {
    use Rank::{ForThreads, Idle, Locked, Outside, Sleeping};
    let rounds =
        [(Outside, 0), (Sleeping, 0), (Locked, 0), (Outside, 1), (Sleeping, 1), (Locked, 1)];
    for (rank, limit) in rounds.into_iter().chain([(ForThreads, 1), (Idle, 1)]) {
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

fn distinct_threads(lock: &Lock<'_>) -> usize {
    std::collections::BTreeSet::from_iter(lock.waiters.iter().map(|it| &it.tid)).len()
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
        // Without a record of the switches, no wait is known to overlap with another.
        let (stopped, alive) = match basis {
            Basis::Wall => {
                let all: f64 = State::ALL.into_iter().map(time_in).sum();
                (stopped, (all / (stopped + rows.running.period as f64).max(1.0)).ceil())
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
        all.extend(waits.iter().map(|it| of_sum(rank(it), it.sum, it.threads)));
        all.extend(locks.iter().map(|it| of_sum(Rank::Locked, it.sum, distinct_threads(it))));
        divide(stopped, &mut all);
        let mut shares = all.iter().map(|it| it.share as u64);
        let runnable = shares.next().unwrap_or(0);
        Ok(Self {
            runnable,
            blocked: (stopped as u64).saturating_sub(runnable),
            waits: waits.into_iter().zip(&mut shares).collect(),
            locks: locks.into_iter().zip(shares).collect(),
        })
    }

    /// The share of a wait that was seen every time is exact.
    pub fn bounds(&self, time: u64, sum: Sum) -> [u64; 2] {
        let samples = self.waits.iter().map(|it| it.0.sum.weight.samples).sum::<u64>();
        match sum.count <= sum.weight.samples {
            true => [time; 2],
            false => bounds(time, self.blocked, samples.max(sum.weight.samples)),
        }
    }

    pub fn evidence_of(lock: &Lock<'p>) -> Evidence<'p> {
        Evidence::Lock {
            name: lock.name.clone(),
            threads: distinct_threads(lock),
            blocked: lock.sum.weight.period,
            holder: lock.holders.first().map(|it| [it.function.clone(), it.syscall.clone()]),
        }
    }

    pub fn causes(&self) -> impl Iterator<Item = Cause<'p>> {
        self.waits.iter().filter_map(|(wait, time)| {
            let [system_call, object, line] =
                <[Value<'p>; 3]>::try_from(wait.values.clone()).ok()?;
            Some(Cause {
                time: *time,
                bounds: self.bounds(*time, wait.sum),
                function: wait.function.clone(),
                line,
                sampled: Value::Absent,
                is_in_callee: false,
                evidence: Evidence::Waiting {
                    system_call,
                    object,
                    cause: wait.cause,
                    count: wait.sum.count,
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
