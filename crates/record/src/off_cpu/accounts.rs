//! Dividing each thread's time, which the switch records give exactly, among the places that were seen.
//!
//! A wait that was looked at gets its own time. The time of the others goes to the thread's next seen
//! wait of about the same length, since waits of one length tend to come from one place.

use std::sync::Arc;

use foldhash::HashMap;
use skidless_waits::{Change, Interval, Schedule, State, Step};

use super::classes::{Amount, Classes};
use crate::watch::{Look, Observation};

const MILLISECOND: u64 = 1_000_000;
/// How long a thread's time may stay unwritten, and how long that of one which gets no CPU may.
const PATIENCE: u64 = 200 * MILLISECOND;
const PATIENCE_WHILE_STARVED: u64 = 2000 * MILLISECOND;
/// A long wait is written in parts, so that a killed recorder loses little. Each thread adds this
/// to the time between parts, which bounds their rate.
const PART_FOR_EACH_THREAD: u64 = 10 * MILLISECOND;
/// Less than this is carried over to the next sample.
const LEAST_RUNNABLE: u64 = MILLISECOND / 10;
/// Unsampled running time is written once it exceeds this many of the timer's periods.
const PERIODS_IN_DOUBT: i64 = 4;

/// What becomes one sample.
#[derive(Debug)]
pub(super) struct Entry {
    pub task: (i32, i32),
    pub cpu: u32,
    /// When the time that it stands for ended.
    pub time: u64,
    pub state: State,
    pub amount: Amount,
    pub look: Option<Arc<Look>>,
    /// See [`skidless_waits::Wait::seen`].
    pub seen: Option<(u64, u64)>,
}

#[derive(Default)]
struct Account {
    task: (i32, i32),
    cpu: u32,
    /// Of the present wait: the look at it, when its call was seen, and how much has been written.
    look: Option<Arc<Look>>,
    seen: (u64, u64),
    written: u64,
    classes: Classes,
    preempted: Amount,
    /// Running time less the periods of the timer's samples.
    unsampled: i64,
    last_sample: u64,
    /// The kernel's count of time spent waiting for a CPU, when it was last read.
    run_delay: Option<u64>,
    /// The part of that count which is not yet written as runnable. Switch records do not show
    /// when a thread was woken, so it lies within blocked intervals.
    woken: i64,
}

#[derive(Default)]
pub(super) struct Accounts {
    schedule: Schedule,
    accounts: HashMap<i32, Account>,
    is_enabled: bool,
    timer_period: u64,
    pub entries: Vec<Entry>,
}

impl Account {
    fn entry(
        &self,
        time: u64,
        state: State,
        amount: Amount,
        look: Option<Arc<Look>>,
    ) -> Option<Entry> {
        let Self { task, cpu, .. } = *self;
        let seen = (look.is_some() && amount.longest > 0).then_some(self.seen);
        (amount.nanoseconds > 0).then_some(Entry { task, cpu, time, state, amount, look, seen })
    }

    /// Writes blocked time, of which up to `in_doubt` may have been spent waiting for a CPU.
    fn write_blocked(
        &mut self,
        (time, mut amount, in_doubt): (u64, Amount, u64),
        look: Option<Arc<Look>>,
        out: &mut Vec<Entry>,
    ) {
        let late =
            (self.woken.max(0) as u64).min(in_doubt).min(amount.nanoseconds.saturating_sub(1));
        // So little is not worth a sample of its own.
        let nanoseconds = if late < LEAST_RUNNABLE { 0 } else { late };
        let elapsed = u128::from(amount.elapsed) * u128::from(nanoseconds)
            / u128::from(amount.nanoseconds.max(1));
        let runnable = Amount { nanoseconds, elapsed: elapsed as u64, ..Amount::default() };
        self.woken -= nanoseconds as i64;
        amount.nanoseconds -= nanoseconds;
        amount.elapsed -= runnable.elapsed;
        if amount.count <= 1 && amount.longest > nanoseconds {
            amount.longest -= nanoseconds;
        }
        out.extend(self.entry(time - nanoseconds, State::Blocked, amount, look.clone()));
        out.extend(self.entry(time, State::Runnable, runnable, look));
    }

    /// `goes_on` says that the thread is still in that state.
    fn add(&mut self, interval: Interval, goes_on: bool, out: &mut Vec<Entry>) {
        let (nanoseconds, Interval { end, elapsed, .. }) = (interval.length(), interval);
        let (count, longest) = (u64::from(self.written == 0), self.written + nanoseconds);
        let mut amount = Amount { nanoseconds, elapsed, count, longest };
        match (interval.state, self.look.clone()) {
            (State::Running, _) => self.unsampled += nanoseconds as i64,
            (State::Runnable, _) => {
                self.preempted += amount;
                self.woken -= nanoseconds as i64;
            }
            (State::Blocked, None) => self.classes.add_unseen(amount, end),
            (State::Blocked, Some(look)) if goes_on => {
                self.write_blocked((end, amount, 0), Some(look), out)
            }
            (State::Blocked, Some(look)) => {
                let unseen = self.classes.add_seen(longest, &look);
                amount += unseen;
                let in_doubt = end.saturating_sub(look.began) + unseen.nanoseconds;
                self.write_blocked((end, amount, in_doubt), Some(look), out);
            }
        }
        self.written = if goes_on { longest } else { 0 };
        self.look.take_if(|_| !goes_on);
    }

    /// Writes the unseen waits that have been kept for long enough, or `all`.
    fn write_unseen(&mut self, time: u64, all: bool, out: &mut Vec<Entry>) {
        for (unseen, look) in self.classes.take_due(time, all) {
            self.write_blocked((time, unseen, unseen.nanoseconds), look, out);
        }
    }

    /// Writes the running time that no sample stands for, if it is more than `least`. A thread that
    /// ran so long without a sample was not preempted at the place of its next one.
    fn write_unsampled(&mut self, time: u64, least: i64, out: &mut Vec<Entry>) {
        if self.unsampled > least {
            let nanoseconds = (self.unsampled - least / 2) as u64;
            self.unsampled = least / 2;
            out.extend(self.entry(
                time,
                State::Running,
                Amount { nanoseconds, ..Amount::default() },
                None,
            ));
            self.write_preempted(time, out);
        }
    }

    fn write_preempted(&mut self, time: u64, out: &mut Vec<Entry>) {
        let preempted = std::mem::take(&mut self.preempted);
        out.extend(self.entry(time, State::Runnable, preempted, None));
    }

    fn write_all(&mut self, time: u64, out: &mut Vec<Entry>) {
        self.write_unseen(time, true, out);
        self.write_unsampled(time, 0, out);
        self.write_preempted(time, out);
    }
}

impl Accounts {
    fn least_unsampled(&self) -> i64 {
        PERIODS_IN_DOUBT * self.timer_period.max(MILLISECOND / 4) as i64
    }

    /// Takes a sample of a running thread, with its period if it is of the timer. Gives the time for
    /// which the thread was preempted since its last one.
    pub fn sampled(&mut self, task: (i32, i32), time: u64, period: Option<u64>) -> Option<Entry> {
        let account = self.accounts.entry(task.1).or_default();
        (account.task, account.last_sample) = (task, time);
        self.timer_period = period.unwrap_or(0);
        account.unsampled = period.map_or(0, |period| account.unsampled - period as i64);
        let preempted = (account.preempted.nanoseconds >= LEAST_RUNNABLE)
            .then(|| std::mem::take(&mut account.preempted));
        account.entry(time, State::Runnable, preempted?, None)
    }

    pub fn observe(&mut self, time: u64, observation: Observation) {
        match observation {
            Observation::Step(step) => self.step(step),
            Observation::Look(tid, look) => self.look(tid, look, time),
            Observation::RunDelay(tid, total) => {
                let account = self.accounts.entry(tid).or_default();
                account.woken = match account.run_delay.replace(total) {
                    Some(before) => account.woken + total.saturating_sub(before) as i64,
                    None => 0,
                };
            }
            Observation::Tick => self.sweep(time, false),
            Observation::Flush => self.sweep(time, true),
            Observation::Enabled(enabled) if enabled == self.is_enabled => {}
            Observation::Enabled(enabled) => {
                self.sweep(time, true);
                self.accounts.clear();
                self.is_enabled = enabled;
            }
        }
    }

    fn step(&mut self, step: Step) {
        let least = self.least_unsampled();
        let Self { schedule, accounts, is_enabled, entries, .. } = self;
        // An entry is dated before the step, while the thread still has its name and its mappings.
        let before = step.time - 1;
        schedule.apply(step, |interval| {
            if !*is_enabled {
                return;
            }
            let account = accounts.entry(interval.task.1).or_default();
            account.task = interval.task;
            account.add(interval, false, entries);
            match step.change {
                Change::Switch(State::Running) => {}
                Change::Switch(_) => account.write_unsampled(before, least, entries),
                Change::Fork | Change::Exec | Change::Exit => {
                    account.write_all(before, entries);
                    account.classes = Default::default();
                }
            }
            account.cpu = step.cpu.unwrap_or(0);
        });
        match step.change {
            Change::Fork if *is_enabled => {
                accounts.entry(step.task.1).or_default().run_delay = Some(0)
            }
            Change::Exit => drop(accounts.remove(&step.task.1)),
            _ => {}
        }
    }

    fn look(&mut self, tid: i32, look: Arc<Look>, time: u64) {
        let Some((pid, State::Blocked, since)) = self.schedule.state(tid) else { return };
        let account = self.accounts.entry(tid).or_default();
        // Otherwise it has run during the look, and what was read may be of two waits.
        if since.saturating_sub(account.written) > look.began || !self.is_enabled {
            return;
        }
        account.task = (pid, tid);
        let is_same = account.look.as_ref().map(|it| it.call == look.call);
        if is_same == Some(false)
            && let Some(part) = self.schedule.cut(tid, time)
        {
            account.add(part, true, &mut self.entries);
        }
        account.seen = (if is_same == Some(true) { account.seen.0 } else { look.began }, time);
        // The first part of a new look must not replace the whole stack of the same wait.
        let depth = |look: &Look| look.place.as_ref().map(|it| it.stack.len());
        let whole =
            account.look.take().filter(|it| it.call == look.call && depth(it) > depth(&look));
        account.look = whole.or(Some(look));
    }

    /// Writes what has been kept for long enough, or `all`.
    fn sweep(&mut self, time: u64, all: bool) {
        let (threads, least) = (self.schedule.threads(), self.least_unsampled());
        let part = PATIENCE.max(PART_FOR_EACH_THREAD * threads.len() as u64);
        for tid in threads {
            let Some((pid, state, since)) = self.schedule.state(tid) else { continue };
            let account = self.accounts.entry(tid).or_default();
            account.task = (pid, tid);
            let is_long = time.saturating_sub(since) >= part && account.look.is_some();
            if (all || is_long || state != State::Blocked)
                && let Some(interval) = self.schedule.cut(tid, time).filter(|_| self.is_enabled)
            {
                account.add(interval, true, &mut self.entries);
            }
            match (all, state) {
                (true, _) => account.write_all(time, &mut self.entries),
                (_, State::Running) => account.write_unsampled(time, least, &mut self.entries),
                _ if account.preempted.nanoseconds > PATIENCE_WHILE_STARVED => {
                    account.write_preempted(time, &mut self.entries);
                }
                _ => {}
            }
            account.write_unseen(time, false, &mut self.entries);
        }
        // A thread's first samples may come before its first step, and its last after its exit.
        self.accounts.retain(|&tid, it| {
            self.schedule.state(tid).is_some() || it.last_sample + PATIENCE > time
        });
    }
}
