//! Which blocked threads to look at, and when. A wait is looked at once however long it lasts, and
//! the rate of looks is bounded however often threads switch.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use skidless_perfdata::Attr;
use skidless_waits::{Cause, Change, Schedule, State, Step};

use super::look::{Look, Looks, run_delay};
use super::namespaces::Namespaces;
use super::{Observation, now};
use crate::system::procfs::is_runnable;

const MILLISECOND: u64 = 1_000_000;
/// How often the rate is adjusted, and the writer is told the time.
const WINDOW: u64 = 100 * MILLISECOND;
/// The looks in a second, for each CPU that the target keeps busy. A round counts as half a look.
const RATE: f64 = 500.0;
/// The looks that can be saved up, so that a short run is seen in detail.
const BURST: f64 = 3000.0;
/// The mean time between rounds: with looks to spare, without, and when nothing happens.
const GAPS: [u64; 3] = [MILLISECOND, 3 * MILLISECOND, 8 * MILLISECOND];
/// A round that finds no idle CPU takes its time from the target. This is the mean time between
/// rounds if all of them do.
const CROWDED_GAP: f64 = 24.0 * MILLISECOND as f64;
/// A thread that was preempted this shortly before a round has made way for it.
const WAKING_TIME: u64 = 100_000;
const LONGEST_DELAY: u64 = 10_000 * MILLISECOND;

pub(super) struct Blocked {
    clock: i32,
    schedule: Schedule,
    /// Not yet known to be in their order of time.
    pending: Vec<(u64, Observation)>,
    /// When to look, the thread, and the start of its wait.
    due: BinaryHeap<Reverse<(u64, i32, u64)>>,
    /// The threads that have been looked at, each with whether it is still in that wait.
    seen: HashMap<i32, bool>,
    /// Whether the events are on by now, and whether time counts at the last observation.
    is_wanted: bool,
    is_enabled: bool,
    namespaces: Namespaces,
    now: u64,
    last_wait: u64,
    /// The share of the recent rounds that preempted the target.
    crowding: f64,
    window_start: u64,
    /// The looks that may still be taken, now and at the start of the window.
    allowance: f64,
    allowance_before: f64,
    /// With many threads, each wait is looked at only after a random time up to this.
    delay: u64,
    draws: u64,
    looks: Looks,
    pub forbidden: u64,
}

impl Blocked {
    pub fn new(attr: &Attr) -> Self {
        let now = now(attr.clockid);
        Self {
            clock: attr.clockid,
            schedule: Schedule::default(),
            pending: Vec::new(),
            due: BinaryHeap::new(),
            seen: HashMap::default(),
            is_wanted: false,
            is_enabled: false,
            namespaces: Namespaces::default(),
            now,
            last_wait: now,
            crowding: 0.0,
            window_start: now,
            allowance: BURST,
            allowance_before: BURST,
            delay: 0,
            draws: 0,
            looks: Looks::default(),
            forbidden: 0,
        }
    }

    /// Random times keep the looks out of step with the program's own timers.
    fn random_below(&mut self, limit: u64) -> u64 {
        self.draws += 1;
        foldhash::quality::FixedState::default().hash_one(self.draws) % limit.max(1)
    }

    /// The time until the next round.
    pub fn pause(&mut self) -> Duration {
        let shortest = GAPS[usize::from(self.allowance <= 0.0)];
        let mean = (self.now.saturating_sub(self.last_wait) / 16).clamp(shortest, GAPS[2]);
        let mean = mean.max((self.crowding * CROWDED_GAP) as u64);
        Duration::from_nanos(mean / 2 + self.random_below(mean))
    }

    pub fn add(&mut self, time: u64, observation: Observation) {
        self.pending.push((time, observation));
    }

    /// Leaves out a time for which records are missing, and asks the kernel for the states after it.
    pub fn skip(&mut self, gap: Range<u64>) {
        self.add(gap.start, Observation::Enabled(false));
        for tid in self.schedule.threads() {
            let change = match is_runnable(tid) {
                Some(true) => Change::Switch(State::Running),
                Some(false) => Change::Switch(State::Blocked),
                None => Change::Exit,
            };
            let task = (self.schedule.state(tid).map_or(tid, |it| it.0), tid);
            self.add(gap.end, Observation::Step(Step { time: gap.end, task, cpu: None, change }));
        }
        self.add(gap.end, Observation::Enabled(self.is_wanted));
    }

    pub fn set_enabled(&mut self, enabled: bool, time: u64) {
        self.is_wanted = enabled;
        self.add(time, Observation::Enabled(enabled));
    }

    /// Gives the observations up to `horizon`, in their order.
    pub fn advance(&mut self, horizon: u64) -> Vec<(u64, Observation)> {
        self.pending.sort_by_key(|it| it.0);
        let later = self.pending.split_off(self.pending.partition_point(|it| it.0 <= horizon));
        let ready = std::mem::replace(&mut self.pending, later);
        let (mut out, mut stopped) = (Vec::with_capacity(ready.len() + 2), Vec::new());
        let has_preempted = ready.iter().rev().take_while(|it| it.0 + WAKING_TIME > horizon).any(
            |it| matches!(it.1, Observation::Step(step) if step.change == Change::Switch(State::Runnable)),
        );
        self.crowding += (f64::from(has_preempted) - self.crowding) / 32.0;
        for (time, observation) in ready {
            match observation {
                // A recording of the whole machine would see the recorder wait.
                Observation::Step(step) if step.task.0 == own_pid() => continue,
                Observation::Step(step) => {
                    out.extend(self.apply(step).map(|delay| (time, delay)));
                    stopped.extend(
                        (step.change == Change::Switch(State::Blocked)).then_some(step.task.1),
                    );
                }
                Observation::Enabled(enabled) => {
                    self.is_enabled = enabled;
                    self.due.clear();
                    stopped = self.schedule.threads();
                }
                _ => {}
            }
            out.push((time, observation));
        }
        stopped.sort_unstable();
        stopped.dedup();
        stopped.into_iter().for_each(|tid| self.plan_look(tid));
        out.extend(self.adjust_rate(horizon).then_some((horizon, Observation::Tick)));
        out
    }

    /// When a wait that was looked at ends, the kernel can say how much of it was for a CPU.
    fn apply(&mut self, step: Step) -> Option<Observation> {
        self.schedule.apply(step, |_| {});
        if !matches!(step.change, Change::Switch(State::Runnable | State::Running)) {
            self.last_wait = step.time;
        }
        if step.change == Change::Exit {
            self.seen.remove(&step.task.1);
            self.namespaces.forget(step.task.1);
        }
        let was_seen = std::mem::take(self.seen.get_mut(&step.task.1)?);
        Some(Observation::RunDelay(step.task.1, was_seen.then(|| run_delay(step.task))??))
    }

    fn plan_look(&mut self, tid: i32) {
        if let Some((_, State::Blocked, since)) =
            self.schedule.state(tid).filter(|_| self.is_enabled)
        {
            let delay =
                if self.seen.contains_key(&tid) { self.random_below(self.delay) } else { 0 };
            self.due.push(Reverse((since + delay, tid, since)));
        }
    }

    /// True if a window has ended.
    fn adjust_rate(&mut self, now: u64) -> bool {
        let seconds = now.saturating_sub(std::mem::replace(&mut self.now, now)) as f64 / 1e9;
        let earned = seconds * RATE * f64::from(self.schedule.parallelism().max(1));
        self.allowance = (self.allowance + earned - 0.5).min(BURST);
        if now.abs_diff(self.window_start) < WINDOW {
            return false;
        }
        let is_falling = self.allowance < self.allowance_before.min(0.0);
        self.delay = match is_falling {
            true => (2 * self.delay).clamp(MILLISECOND, LONGEST_DELAY),
            false => self.delay * 3 / 4,
        };
        self.allowance = self.allowance.max(-RATE);
        (self.window_start, self.allowance_before) = (now, self.allowance);
        true
    }

    /// Looks at the threads whose time has come, or at `all` that are still to be looked at.
    pub fn look(&mut self, all: bool) {
        let mut again = Vec::new();
        // The rings must be read again soon, and a flush waits for nothing else.
        let deadline = if all { u64::MAX } else { now(self.clock) + GAPS[1] };
        while let Some(&Reverse((due, tid, since))) =
            self.due.peek().filter(|it| all || it.0.0 <= self.now)
        {
            self.due.pop();
            let Some((pid, ..)) =
                self.schedule.state(tid).filter(|it| (it.1, it.2) == (State::Blocked, since))
            else {
                continue;
            };
            let began = now(self.clock);
            let find_thread = |id| {
                let tid = self.namespaces.outside(pid, id, began)?;
                Some((self.schedule.state(tid)?.0, tid))
            };
            let looks = match self.looks.at((pid, tid), self.clock, find_thread) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.forbidden += 1;
                    vec![(began, Look { began, ..Look::default() })]
                }
                looks => looks.unwrap_or_default(),
            };
            // Each thread's first look is free, so that no thread stays unknown.
            self.allowance -= f64::from(self.seen.insert(tid, true).is_some());
            let ended = now(self.clock);
            // A lock changes hands while a thread waits for it. A failed look may have come too soon.
            let is_mutex = |it: &Look| it.call.cause == Cause::Lock && it.call.futex.is_some();
            if looks.first().is_none_or(|it| is_mutex(&it.1)) {
                let pause = (due.max(began).saturating_sub(since) / 4).max(GAPS[1]).max(self.delay);
                again.push(Reverse((ended + pause, tid, since)));
            }
            for (time, look) in looks {
                self.add(time, Observation::Look(tid, Arc::new(look)));
            }
            if ended > deadline {
                break;
            }
        }
        self.due.extend(again);
    }
}

fn own_pid() -> i32 {
    static PID: std::sync::LazyLock<u32> = std::sync::LazyLock::new(std::process::id);
    *PID as i32
}
