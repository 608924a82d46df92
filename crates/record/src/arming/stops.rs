//! The thread that traces. It holds a program at its system calls, so that events are set before
//! the program runs code that it has just mapped.
//!
//! Without `--trace`, it detaches before the first call that tracing could disturb, or when a budget
//! is spent. No signal is used to stop a program, since it would outlive us if we were killed.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use skidless_findings::{Finding, Kind};
use skidless_pmu::Refusal;

use super::programs::{Caller, Lookup, Programs};
use super::system_calls::Effect;
use crate::system::lock;
use crate::system::process::cpu_time;
use crate::system::procfs::{status_number, threads_of};
use crate::system::trace::{Stop, SystemCall, Tracee, next_stop};

/// How long a tracee is waited for when attaching or leaving. One in `vfork` cannot stop.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The system calls since an exec or a fork, and the nanoseconds of CPU time since an exec, for
/// which a program is held. Each call costs it two stops.
fn budget(lookup: Lookup) -> (u32, u64) {
    if lookup.is_missing { (5000, 1_000_000_000) } else { (1000, 200_000_000) }
}

struct Thread {
    pid: i32,
    calls: u32,
    cpu_time_at_start: u64,
    /// The address that its present call makes read-only.
    protects: Option<u64>,
    /// It is detached at its next stop.
    must_leave: bool,
}

impl Thread {
    fn new(tid: i32) -> Self {
        let pid = status_number(tid, "Tgid").unwrap_or(tid);
        let cpu_time_at_start = cpu_time(pid).unwrap_or(0);
        Self { pid, calls: 0, cpu_time_at_start, protects: None, must_leave: false }
    }
}

pub(super) struct Stops {
    programs: Arc<Mutex<Programs>>,
    threads: HashMap<i32, Thread>,
    /// The workload, if that is the target.
    child: Option<i32>,
    /// `--trace` was given.
    stays: bool,
    /// The workload has inherited a seccomp filter, which would take a call that is put off for a
    /// forbidden one. So it is left while only the loader has run, whose calls are safe.
    is_filtered: bool,
    /// The running processes that are yet to be armed.
    attaching: Vec<i32>,
}

impl Stops {
    pub fn new(programs: Arc<Mutex<Programs>>, child: Option<i32>, stays: bool) -> Self {
        let is_filtered =
            !stays && child.is_some_and(|pid| status_number(pid, "Seccomp") > Some(0));
        Self {
            programs,
            threads: HashMap::default(),
            child,
            stays,
            is_filtered,
            attaching: Vec::new(),
        }
    }

    /// Returns when nothing is traced any more.
    pub fn run(mut self, pids: &[i32], ready: &Sender<Result<(), Refusal>>) {
        let programs = Arc::clone(&self.programs);
        let _ = ready.send(match self.child {
            Some(pid) => self.seize_workload(pid),
            None => self.attach(pids),
        });
        while self.has_tracees() && !lock(&programs).is_over {
            self.serve();
        }
        // The end of this thread detaches too, but would disturb a call that was just entered.
        let (tids, began) = (Vec::from_iter(self.threads.keys().copied()), Instant::now());
        if !self.stays {
            tids.into_iter().for_each(|tid| self.ask_to_leave(tid));
            while self.has_tracees() && began.elapsed() < TIMEOUT {
                self.serve();
            }
        }
    }

    fn has_tracees(&self) -> bool {
        !self.threads.is_empty()
    }

    fn seize(&mut self, tid: i32) -> std::io::Result<()> {
        Tracee(tid).seize(lock(&self.programs).opener.inherits())?;
        self.threads.insert(tid, Thread::new(tid));
        lock(&self.programs).traced.insert(tid, false);
        Ok(())
    }

    /// It waits in our own code for the word to start, so the interrupt does no harm.
    fn seize_workload(&mut self, pid: i32) -> Result<(), Refusal> {
        match self.seize(pid).and_then(|()| Tracee(pid).interrupt()) {
            Err(error) if self.stays => Err(Refusal::new(
                format!("cannot trace the command: ptrace: {error}"),
                "allow ptrace (kernel.yama.ptrace_scope at most 1, and no tracer over skidless), \
                 or leave --trace out",
            )),
            _ => Ok(()),
        }
    }

    fn attach(&mut self, pids: &[i32]) -> Result<(), Refusal> {
        for &pid in pids {
            if self.stays {
                self.seize_running(pid)?;
            }
            lock(&self.programs).arm(pid, None);
        }
        lock(&self.programs).check_attached()
    }

    fn seize_running(&mut self, pid: i32) -> Result<(), Refusal> {
        // A thread that is born of one not yet seized shows in the next listing.
        while threads_of(pid).into_iter().filter(|&tid| self.seize(tid).is_ok()).count() > 0 {}
        if !threads_of(pid).into_iter().any(|tid| Tracee(tid).interrupt().is_ok()) {
            let remedy = "detach any debugger and allow ptrace, or leave --trace out";
            return Err(Refusal::new(format!("cannot trace process {pid}"), remedy));
        }
        let began = Instant::now();
        self.attaching.push(pid);
        while self.attaching.contains(&pid) && began.elapsed() < TIMEOUT {
            self.serve();
        }
        Ok(())
    }

    fn ask_to_leave(&mut self, tid: i32) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|it| !it.must_leave) {
            thread.must_leave = true;
            let _ = Tracee(tid).interrupt();
        }
    }

    /// Waits for one stop and handles it, or else looks for programs that compute without calls.
    fn serve(&mut self) {
        let (stop, programs) = (next_stop(self.child), Arc::clone(&self.programs));
        let programs = &mut *lock(&programs);
        programs.catch_up();
        match stop {
            Some((Tracee(tid), Stop::Ended)) => {
                programs.traced.remove(&tid);
                // The workload's end is reported until the event loop reaps it.
                if self.threads.remove(&tid).is_none() && Some(tid) == self.child {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
            Some((tracee, stop)) => self.handle(programs, tracee, stop),
            None if self.stays => {}
            None => {
                let is_spent = |it: &Thread| {
                    let used = cpu_time(it.pid).unwrap_or(0).saturating_sub(it.cpu_time_at_start);
                    used > budget(lookup_of(programs, it.pid)).1
                };
                let spent = self.threads.iter().filter(|(_, thread)| is_spent(thread));
                Vec::from_iter(spent.map(|(&tid, _)| tid))
                    .into_iter()
                    .for_each(|tid| self.ask_to_leave(tid));
            }
        }
    }

    fn handle(&mut self, programs: &mut Programs, tracee: Tracee, stop: Stop) {
        let known = self.threads.remove(&tracee.0).filter(|_| stop != Stop::Executed);
        let mut thread = known.unwrap_or_else(|| Thread::new(tracee.0));
        let pid = thread.pid;
        match stop {
            Stop::Executed => {
                programs.arm(pid, None);
                thread.must_leave = self.is_filtered && lookup_of(programs, pid).is_static;
            }
            Stop::Event => self.adopt_child_of(tracee),
            Stop::SystemCall => match tracee.system_call() {
                Some(call) => self.before_call(programs, tracee, &mut thread, &call),
                None => self.after_call(programs, tracee, &mut thread),
            },
            Stop::Paused if self.attaching.contains(&pid) || thread.protects.is_some() => {
                self.attaching.retain(|&it| it != pid);
                let caller = Caller { thread: tracee, relocated: thread.protects.take() };
                programs.arm(pid, Some(caller).filter(|_| self.stays));
            }
            _ => {}
        }
        let lookup = lookup_of(programs, pid);
        let is_spent = thread.calls > budget(lookup).0;
        if !self.stays && (thread.must_leave || is_spent || programs.is_over) {
            programs.stop_tracing(pid);
            return tracee.detach(stop);
        }
        let has_waited = programs.processes.get(&pid).is_some_and(|it| it.has_waited);
        let stops = !is_spent || lookup.is_missing || lookup.unresolved.is_some() || has_waited;
        programs.traced.insert(tracee.0, stops);
        self.threads.insert(tracee.0, thread);
        if stops { tracee.resume_to_system_call(stop) } else { tracee.resume(stop) }
    }

    /// A new tracee must be known before its first stop, in case its parent is the last to leave.
    fn adopt_child_of(&mut self, parent: Tracee) {
        let own = rustix::thread::gettid().as_raw_pid();
        if let Some(tid) =
            parent.newborn().filter(|&tid| status_number(tid, "TracerPid") == Some(own))
        {
            self.threads.entry(tid).or_insert_with(|| Thread::new(tid));
        }
    }

    fn before_call(
        &mut self,
        programs: &mut Programs,
        tracee: Tracee,
        thread: &mut Thread,
        call: &SystemCall,
    ) {
        let (pid, effect) = (thread.pid, Effect::of(tracee.0, call));
        thread.calls = if effect == Effect::Forks { 0 } else { thread.calls.saturating_add(1) };
        // A loader maps a file in several calls, and runs none of it before it has closed it.
        if effect != Effect::Maps && programs.processes.get(&pid).is_some_and(|it| it.is_stale) {
            programs.arm(pid, None);
        }
        if let Some(process) = programs.processes.get_mut(&pid) {
            match &effect {
                Effect::Unmaps(range) => process.is_stale |= process.is_armed_in(range),
                Effect::Protects(address) => {
                    thread.protects = Some(*address);
                    process.has_waited |= process.lookup.is_missing;
                }
                _ => {}
            }
        }
        if self.stays {
            return;
        }
        match effect {
            // The call comes again and again, until its subject is free.
            Effect::Traces(tid) if self.threads.contains_key(&tid) => self.ask_to_leave(tid),
            // The program under study is let go before it idles, so that a debugger can attach.
            Effect::Waits => thread.must_leave |= lookup_of(programs, pid).is_in_program,
            Effect::Protects(_) => thread.must_leave |= self.is_filtered,
            _ => thread.must_leave |= !effect.is_safe(),
        }
        if effect == Effect::GainsPrivileges {
            let message = "a program gained privileges, so the kernel ended its events";
            let finding = Finding::new(Kind::NotArmed, message);
            programs.opener.symbol_events.note(finding.remedy("attach to it as root, with -p"));
        }
        if !effect.is_safe() && !self.is_filtered {
            let _ = tracee.put_off(call);
        }
    }

    /// Looks whether the loader has resolved an IFUNC.
    fn after_call(&self, programs: &mut Programs, tracee: Tracee, thread: &mut Thread) {
        let (pid, protected) = (thread.pid, thread.protects.take());
        let lookup = lookup_of(programs, pid);
        if lookup.unresolved.is_none() {
            return;
        }
        // A static program makes some call between its relocation and its constructors.
        if programs.arm(pid, None) && protected.is_none() && !lookup.is_static {
            programs.opener.symbol_events.note_late(pid);
        }
        // A resolver can be run only outside a system call.
        if self.stays && protected.is_some() && tracee.interrupt().is_ok() {
            thread.protects = protected;
        }
    }
}

fn lookup_of(programs: &Programs, pid: i32) -> Lookup {
    programs.processes.get(&pid).map(|process| process.lookup).unwrap_or_default()
}
