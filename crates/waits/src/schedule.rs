//! The state of each thread, from the records of context switches.

use foldhash::{HashMap, HashSet};
use skidless_perfdata::{Attr, AttrFlags, Misc, SideBand, Trailer};

/// The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It wants a CPU.
    Runnable,
    Blocked,
}

impl State {
    pub const ALL: [Self; 3] = [Self::Running, Self::Runnable, Self::Blocked];

    pub fn name(self) -> &'static str {
        ["running", "runnable", "blocked"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A context switch leaves the thread in this state.
    Switch(State),
    Fork,
    Exec,
    Exit,
}

/// A change to one thread.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub time: u64,
    /// The process and thread id.
    pub task: (i32, i32),
    pub cpu: Option<u32>,
    pub change: Change,
}

impl Step {
    /// `None` for a record that changes no state. `attr` is of the event that wrote it.
    pub fn of(record: &SideBand<'_>, misc: Misc, trailer: &Trailer, attr: &Attr) -> Option<Self> {
        let (task, change) = match *record {
            SideBand::Switch | SideBand::SwitchCpuWide { .. } => {
                let state = match (misc.has(Misc::SWITCH_OUT), misc.has(Misc::SWITCH_PREEMPTED)) {
                    (false, _) => State::Running,
                    (true, true) => State::Runnable,
                    (true, false) => State::Blocked,
                };
                (trailer.task?, Change::Switch(state))
            }
            // A thread that does not inherit the event would seem to wait for a CPU for ever.
            SideBand::Fork(it) if attr.flags.contains(AttrFlags::INHERIT) => {
                ((it.pid, it.tid), Change::Fork)
            }
            SideBand::Comm { pid, tid, .. } if misc.has(Misc::COMM_EXEC) => {
                ((pid, tid), Change::Exec)
            }
            SideBand::Exit(it) => ((it.pid, it.tid), Change::Exit),
            _ => return None,
        };
        let time = trailer.time.filter(|&time| time != 0)?;
        Some(Self { time, task, cpu: trailer.cpu, change })
    }
}

/// Time that a thread spent in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub task: (i32, i32),
    pub state: State,
    pub start: u64,
    pub end: u64,
    /// Its share of the time in which no thread ran, which is divided among all that were alive.
    pub elapsed: u64,
}

impl Interval {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }
}

#[derive(Clone, Copy)]
struct Thread {
    pid: i32,
    state: State,
    since: u64,
    idle_share_then: u128,
}

/// Takes steps in their order of time.
#[derive(Default)]
pub struct Schedule {
    threads: HashMap<i32, Thread>,
    /// A recording of whole CPUs goes on to show the last switches of these.
    exited: HashSet<i32>,
    running: u32,
    runnable: u32,
    now: u64,
    /// Each thread's share so far of the time in which none ran, in 2^-32 nanoseconds.
    idle_share: u128,
}

impl Schedule {
    /// How many threads are running.
    pub fn parallelism(&self) -> u32 {
        self.running
    }

    /// How many threads are running or want to.
    pub fn demand(&self) -> u32 {
        self.running + self.runnable
    }

    /// A living thread's process, its state, and when that began.
    pub fn state(&self, tid: i32) -> Option<(i32, State, u64)> {
        self.threads.get(&tid).map(|it| (it.pid, it.state, it.since))
    }

    /// The living threads, in order.
    pub fn threads(&self) -> Vec<i32> {
        let mut tids = Vec::from_iter(self.threads.keys().copied());
        tids.sort_unstable();
        tids
    }

    fn advance(&mut self, time: u64) {
        if time > self.now && self.running == 0 && !self.threads.is_empty() {
            self.idle_share += (u128::from(time - self.now) << 32) / self.threads.len() as u128;
        }
        self.now = self.now.max(time);
    }

    /// Gives the thread's interval so far, and starts another in the same state.
    pub fn cut(&mut self, tid: i32, time: u64) -> Option<Interval> {
        self.advance(time);
        let thread = self.threads.get_mut(&tid)?;
        let Thread { pid, state, since, idle_share_then } = *thread;
        (thread.since, thread.idle_share_then) = (self.now, self.idle_share);
        let elapsed = ((self.idle_share - idle_share_then) >> 32) as u64;
        Some(Interval { task: (pid, tid), state, start: since, end: self.now, elapsed })
    }

    /// Gives `ended` the intervals that the step ends.
    pub fn apply(&mut self, step: Step, mut ended: impl FnMut(Interval)) {
        let (Step { time, change, .. }, (pid, tid)) = (step, step.task);
        if matches!(change, Change::Fork | Change::Exec) && self.exited.remove(&tid) {
            // A thread that calls exec takes the id of its process's first, and reports no exit.
            let others = if change == Change::Exec { self.threads() } else { Vec::new() };
            for other in others {
                if self.threads[&other].pid == pid {
                    self.enter((pid, other), time, None).into_iter().for_each(&mut ended);
                }
            }
        }
        if tid <= 0 || self.exited.contains(&tid) {
            return;
        }
        let next = match change {
            Change::Switch(state) => Some(state),
            Change::Fork => Some(State::Runnable),
            Change::Exec => Some(State::Running),
            Change::Exit => None,
        };
        let Some(interval) = self.enter(step.task, time, next) else { return };
        // The state of a thread that was found alive is a guess, which its first switch corrects.
        let state = match (change, interval.state) {
            (Change::Switch(State::Running), State::Running) => State::Runnable,
            (Change::Switch(State::Running), off) => off,
            _ => State::Running,
        };
        ended(Interval { state, ..interval });
    }

    fn enter(
        &mut self,
        (pid, tid): (i32, i32),
        time: u64,
        next: Option<State>,
    ) -> Option<Interval> {
        let interval = self.cut(tid, time);
        for (count, state) in
            [(&mut self.running, State::Running), (&mut self.runnable, State::Runnable)]
        {
            *count -= u32::from(interval.is_some_and(|it| it.state == state));
            *count += u32::from(next == Some(state));
        }
        match next {
            Some(state) => {
                let thread =
                    Thread { pid, state, since: self.now, idle_share_then: self.idle_share };
                self.threads.insert(tid, thread);
            }
            None => {
                self.threads.remove(&tid);
                self.exited.insert(tid);
            }
        }
        interval
    }
}

#[cfg(test)]
mod tests {
    use super::State::*;
    use super::*;

    fn intervals(steps: &[(u64, i32, Change)]) -> (Vec<(i32, State, u64, u64)>, u32) {
        let (mut schedule, mut all) = (Schedule::default(), Vec::new());
        for &(time, tid, change) in steps {
            let step = Step { time, task: (1, tid), cpu: None, change };
            schedule.apply(step, |it| all.push((it.task.1, it.state, it.length(), it.elapsed)));
        }
        (all, schedule.parallelism())
    }

    #[test]
    fn time_in_which_nothing_runs_is_divided_among_the_waits() {
        let to = Change::Switch;
        let steps = [
            (100, 1, Change::Exec),
            (110, 2, Change::Fork),
            (120, 1, to(Blocked)),
            (120, 2, to(Running)),
            (150, 2, to(Blocked)),
            (250, 2, to(Running)),
            (260, 2, Change::Exit),
            (262, 2, to(Blocked)),
            (270, 1, to(Running)),
        ];
        let expected = vec![
            (1, Running, 20, 0),
            (2, Runnable, 10, 0),
            (2, Running, 30, 0),
            (2, Blocked, 100, 50),
            (2, Running, 10, 0),
            (1, Blocked, 150, 60),
        ];
        assert_eq!(intervals(&steps), (expected, 1));
    }

    #[test]
    fn a_thread_that_calls_exec_leaves_its_old_id() {
        let steps = [
            (1, 1, Change::Exec),
            (2, 2, Change::Switch(Running)),
            (3, 1, Change::Exit),
            (9, 1, Change::Exec),
        ];
        assert_eq!(intervals(&steps), (vec![(1, Running, 2, 0), (2, Running, 7, 0)], 1));
    }
}
