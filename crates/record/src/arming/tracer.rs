//! The thread that follows the target's programs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags, IdIndexEntry};
use skidless_pmu::{Machine, Plan, PlannedEvent, Refusal};

use super::deputies::NOT_FOUND_REMEDY;
use super::programs::{Programs, TRAP_DATA, is_traced};
use super::wanted::{Outlet, Wanted};
use crate::attach::Attached;
use crate::error::Doing;
use crate::ring::Rings;
use crate::system::trace::{Stop, Tracee, next_stop};
use crate::target::{status, status_number, threads_of};
use crate::{Error, Options, Target};

/// How long a stopped program waits while nobody passes SIGCHLD on.
const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it closes the deputies and lets the programs go.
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
            attached.deputies.set_enabled(event, attr.flags.contains(AttrFlags::ENABLE_ON_EXEC));
            let rings = rings_of(event, attached, rings, index);
            Some(rings.map(|rings| Wanted { event, name, attr, symbol, rings }))
        });
        let wanted = wanted.collect::<Result<Vec<_>, _>>()?;
        if wanted.is_empty() {
            return Ok(Self(None));
        }
        let child = workload.filter(|_| options.target == Target::Command);
        if options.per_thread
            || !(child.is_some() || matches!(options.target, Target::Processes(_)))
        {
            let cause =
                format!("{} is on a symbol, whose address differs by process", wanted[0].name);
            Err(Refusal::mistake(cause, "record a command or -p, without --per-thread"))?;
        }
        let (deputies, machine) = (Arc::clone(&attached.deputies), machine.clone());
        let (pids, (nudge, nudges), (ready, outcome)) =
            (options.target.processes(), channel(), channel());
        let thread = thread::spawn(move || match Programs::new(wanted, deputies, machine) {
            Ok(programs) => {
                Follower { programs, child, is_leaving: false }.run(&pids, &ready, &nudges)
            }
            Err(why) => drop(ready.send(Err(why))),
        });
        let tracer = Self(Some((nudge, thread)));
        Ok(outcome.recv().expect("the tracer answers").map(|()| tracer)?)
    }

    /// Call it after each SIGCHLD.
    pub fn nudge(&self) {
        self.0.iter().for_each(|(nudge, _)| _ = nudge.send(()));
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some((nudge, thread)) = self.0.take() {
            drop(nudge);
            let _ = thread.join();
        }
    }
}

fn rings_of(
    event: usize,
    attached: &Attached,
    rings: &Rings,
    index: &[IdIndexEntry],
) -> Result<Vec<Outlet>, Error> {
    let mut placeholders = Vec::from_iter(attached.instances.iter().filter(|it| it.event == event));
    placeholders.sort_by_key(|instance| instance.cpu);
    placeholders.dedup_by_key(|instance| instance.cpu);
    let outlets = placeholders.into_iter().filter_map(|instance| {
        let ring = &rings.samples[index.iter().find(|it| it.id == instance.id)?.ring as usize];
        let (cpu, owner) = (instance.cpu?, ring.owner.try_clone());
        Some(owner.map(|owner| (cpu, instance.id, owner)).doing("share a ring"))
    });
    outlets.collect()
}

struct Follower {
    programs: Programs,
    /// The workload, if that is the target.
    child: Option<i32>,
    is_leaving: bool,
}

impl Follower {
    fn run(mut self, pids: &[i32], ready: &Sender<Result<(), Refusal>>, nudges: &Receiver<()>) {
        let _ = ready.send(match self.child {
            Some(pid) => self.seize_workload(pid),
            None => self.attach(pids),
        });
        while nudges.recv_timeout(POLL) != Err(RecvTimeoutError::Disconnected) {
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
        let deputies = &self.programs.deputies;
        match self.programs.wanted.iter().find(|wanted| !deputies.was_found(wanted.event)) {
            Some(Wanted { symbol, .. }) => {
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
            while !self.programs.knows(pid) && began.elapsed() < PATIENCE {
                self.serve();
                thread::sleep(Duration::from_millis(1));
            }
        } else {
            self.programs.deputies.note(Finding::new(Kind::ProgramsNotFollowed, format!(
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
                self.heed(tracee, stop, is_ours);
            }
            tracee.resume(if is_ours { Stop::Paused } else { stop });
        }
    }

    fn heed(&mut self, tracee: Tracee, stop: Stop, is_ours: bool) {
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
        let expects_trap = |tid: i32| {
            let pending =
                status(tid, "SigPnd").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
            pending.is_some_and(|mask| mask >> (libc::SIGTRAP - 1) & 1 != 0) && is_traced(tid)
        };
        while pids.iter().flat_map(|&pid| threads_of(pid)).any(expects_trap)
            && began.elapsed() < PATIENCE
        {
            self.serve();
            thread::sleep(Duration::from_millis(1));
        }
        self.serve();
    }
}
