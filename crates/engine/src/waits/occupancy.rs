//! Which CPUs have a thread that runs or wants to, and which CPUs each process can use.

use foldhash::{HashMap, HashSet};
use skidless_waits::{Change, State, Step};

/// A recording has no affinity masks, so the CPUs that a process has used stand for them.
struct Process {
    cpus: HashSet<u32>,
    first_tid: i32,
    has_threads: bool,
}

#[derive(Default)]
pub(super) struct Occupancy {
    /// The CPU of each thread that runs or was preempted.
    ready: HashMap<i32, u32>,
    /// How many of those each CPU has.
    queues: HashMap<u32, u32>,
    processes: HashMap<i32, Process>,
}

impl Occupancy {
    /// `state` is the thread's after the step, if it lives.
    pub fn apply(&mut self, step: Step, state: Option<State>) {
        let (pid, tid) = step.task;
        // `taskset` sets the mask before it calls exec. A new process may have an old one's id.
        if step.change == Change::Exec || step.change == Change::Fork && pid == tid {
            self.processes.remove(&pid);
        }
        if let Some(cpu) = self.ready.remove(&tid) {
            self.queues.entry(cpu).and_modify(|it| *it -= 1);
        }
        // The record of a fork has the parent's CPU.
        let cpu = step.cpu.filter(|_| step.change != Change::Fork);
        let Some((cpu, state)) = cpu.zip(state) else { return };
        if state != State::Blocked {
            self.ready.insert(tid, cpu);
            *self.queues.entry(cpu).or_default() += 1;
        }
        let new = || Process { cpus: HashSet::default(), first_tid: tid, has_threads: false };
        let process = self.processes.entry(pid).or_insert_with(new);
        process.cpus.insert(cpu);
        process.has_threads |= tid != process.first_tid;
    }

    /// Whether a CPU that the process has used has no thread. One thread alone has no need of a
    /// second CPU, so it does not show whether there is one.
    pub fn has_free_cpu(&self, pid: i32) -> Option<bool> {
        let process = self.processes.get(&pid).filter(|it| it.has_threads)?;
        Some(process.cpus.iter().any(|cpu| self.queues.get(cpu).is_none_or(|&it| it == 0)))
    }
}
