//! The thread that follows the target's programs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags, IdIndexEntry};
use skidless_pmu::{Machine, Plan, PlannedEvent, Refusal};

use super::programs::{Programs, TRAP_DATA, is_traced};
use super::request::{CpuRing, SymbolRequest};
use crate::attach::Attached;
use crate::error::Context;
use crate::ring::Rings;
use crate::symbol_events::NOT_FOUND_REMEDY;
use crate::system::procfs::{in_signal_set, status_number, threads_of};
use crate::system::trace::{Stop, Tracee, next_stop};
use crate::{Error, Options, Target};

/// How often stops are polled for, in case the event loop does not call [`Tracer::wake`].
const POLL: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it closes the events on symbols, and detaches from the programs.
pub(crate) struct Tracer(Option<(Sender<()>, JoinHandle<()>)>);

impl Tracer {
    /// Does nothing unless an event is on a symbol. Returns once running processes are armed.
    pub fn start(
        plan: &Plan,
        attached: &Attached,
        (rings, index): (&Rings, &[IdIndexEntry]),
        options: &Options,
        machine: &Machine,
        workload: Option<i32>,
    ) -> Result<Self, Error> {
        let wanted = plan.events.iter().enumerate().filter_map(|(event, planned)| {
            let PlannedEvent { name, attr, symbol, .. } = planned.clone();
            let symbol = symbol?;
            attached
                .symbol_events
                .set_enabled(event, attr.flags.contains(AttrFlags::ENABLE_ON_EXEC));
            let rings = rings_of(event, attached, rings, index);
            Some(rings.map(|rings| SymbolRequest { event, name, attr, symbol, rings }))
        });
        let wanted = wanted.collect::<Result<Vec<_>, _>>()?;
        if wanted.is_empty() {
            return Ok(Self(None));
        }
        let child = workload.filter(|_| options.target == Target::Command);
        if options.per_thread
            || !(child.is_some() || matches!(options.target, Target::Processes { .. }))
        {
            let cause =
                format!("{} is on a symbol, whose address differs by process", wanted[0].name);
            Err(Refusal::mistake(cause, "record a command or -p, without --per-thread"))?;
        }
        let (symbol_events, machine) = (Arc::clone(&attached.symbol_events), machine.clone());
        let (pids, (wake, wakeups), (ready, outcome)) =
            (options.target.processes(), channel(), channel());
        let thread = thread::spawn(move || match Programs::new(wanted, symbol_events, machine) {
            Ok(programs) => {
                TracerThread { programs, child, is_leaving: false }.run(&pids, &ready, &wakeups)
            }
            Err(why) => drop(ready.send(Err(why))),
        });
        let tracer = Self(Some((wake, thread)));
        Ok(outcome.recv().expect("the tracer answers").map(|()| tracer)?)
    }

    /// Call it after each SIGCHLD.
    pub fn wake(&self) {
        self.0.iter().for_each(|(wake, _)| _ = wake.send(()));
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.0.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}

fn rings_of(
    event: usize,
    attached: &Attached,
    rings: &Rings,
    index: &[IdIndexEntry],
) -> Result<Vec<CpuRing>, Error> {
    let mut placeholders = Vec::from_iter(attached.instances.iter().filter(|it| it.event == event));
    placeholders.sort_by_key(|instance| instance.cpu);
    placeholders.dedup_by_key(|instance| instance.cpu);
    let cpu_rings = placeholders.into_iter().filter_map(|instance| {
        let ring = &rings.samples[index.iter().find(|it| it.id == instance.id)?.ring as usize];
        let (cpu, owner) = (instance.cpu?, ring.owner.try_clone());
        Some(owner.map(|owner| (cpu, instance.id, owner)).context("share a ring"))
    });
    cpu_rings.collect()
}

struct TracerThread {
    programs: Programs,
    /// The workload, if that is the target.
    child: Option<i32>,
    is_leaving: bool,
}

impl TracerThread {
    fn run(mut self, pids: &[i32], ready: &Sender<Result<(), Refusal>>, wakeups: &Receiver<()>) {
        let _ = ready.send(match self.child {
            Some(pid) => self.seize_workload(pid),
            None => self.attach(pids),
        });
        while wakeups.recv_timeout(POLL) != Err(RecvTimeoutError::Disconnected) {
            self.serve();
        }
        self.leave();
    }

    fn seize_workload(&mut self, pid: i32) -> Result<(), Refusal> {
        Tracee(pid).seize(self.programs.follows_descendants()).map_err(|error| {
            Refusal::new(
                format!("cannot stop the command to find symbols in it: ptrace: {error}"),
                "allow ptrace (kernel.yama.ptrace_scope at most 1, and no tracer over skidless), \
                 or start the command yourself and use -p",
            )
        })
    }

    fn attach(&mut self, pids: &[i32]) -> Result<(), Refusal> {
        pids.iter().for_each(|&pid| self.attach_to(pid));
        let symbol_events = &self.programs.symbol_events;
        match self.programs.wanted.iter().find(|wanted| !symbol_events.was_found(wanted.event)) {
            Some(SymbolRequest { symbol, .. }) => {
                let cause = format!("the process and its libraries have no `{}`", symbol.name);
                Err(Refusal::new(cause, NOT_FOUND_REMEDY))
            }
            None => Ok(()),
        }
    }

    fn attach_to(&mut self, pid: i32) {
        let descendants = self.programs.follows_descendants();
        // A thread that is born of one not yet seized shows in the next listing.
        let seize = |&tid: &i32| Tracee(tid).seize(descendants).is_ok();
        while threads_of(pid).into_iter().filter(seize).count() > 0 {}
        let began = Instant::now();
        if threads_of(pid).into_iter().any(|tid| Tracee(tid).interrupt().is_ok()) {
            while !self.programs.knows(pid) && began.elapsed() < TIMEOUT {
                self.serve();
                thread::sleep(Duration::from_millis(1));
            }
        } else {
            self.programs.symbol_events.note(Finding::new(Kind::ProgramsNotFollowed, format!(
                    "process {pid} cannot be traced, so symbols are not found again after an exec"
                )).remedy("detach any debugger and allow ptrace, or let skidless start the command"));
        }
        if !self.programs.knows(pid) {
            self.programs.arm(pid, None);
        }
    }

    fn serve(&mut self) {
        while let Some((tracee, stop)) = next_stop(self.child) {
            let is_ours =
                stop == Stop::Signal(libc::SIGTRAP) && tracee.trap_data() == Some(TRAP_DATA);
            if !self.is_leaving {
                self.handle_stop(tracee, stop, is_ours);
            }
            tracee.resume(if is_ours { Stop::Paused } else { stop });
        }
    }

    fn handle_stop(&mut self, tracee: Tracee, stop: Stop, is_ours: bool) {
        let process = || status_number(tracee.0, "Tgid");
        match stop {
            Stop::Ended => self.programs.forget(tracee.0),
            Stop::Executed => self.programs.after_exec(tracee.0),
            Stop::Paused => {
                if let Some(pid) = process().filter(|&pid| !self.programs.knows(pid)) {
                    self.programs.adopt(pid, tracee, status_number(pid, "PPid"));
                }
            }
            _ if is_ours => {
                process().into_iter().for_each(|pid| self.programs.at_trap(pid, tracee))
            }
            _ => {}
        }
    }

    /// A trap that has fired must be caught, or it would kill its program once we have gone.
    fn leave(mut self) {
        let (pids, began) = (self.programs.pids(), Instant::now());
        pids.iter().for_each(|&pid| self.programs.forget(pid));
        self.is_leaving = true;
        let expects_trap = |tid| in_signal_set(tid, "SigPnd", libc::SIGTRAP) && is_traced(tid);
        while pids.iter().flat_map(|&pid| threads_of(pid)).any(expects_trap)
            && began.elapsed() < TIMEOUT
        {
            self.serve();
            thread::sleep(Duration::from_millis(1));
        }
        self.serve();
    }
}
