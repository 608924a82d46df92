//! The two threads that follow the target's programs: one reads their changes, and one traces.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use skidless_perfdata::{AttrFlags, IdIndexEntry};
use skidless_pmu::{Machine, Plan, PlannedEvent, Refusal};

use super::Changes;
use super::events::Opener;
use super::programs::Programs;
use super::request::{CpuRing, SymbolRequest};
use super::stops::Stops;
use crate::attach::Attached;
use crate::error::Context;
use crate::ring::Rings;
use crate::system::{lock, trace, wait};
use crate::{Error, Options, Target};

/// How often the tracing thread is woken, to look at its tracees' CPU time.
const TICK: Duration = Duration::from_millis(50);
/// How soon to go on with work that no record will announce.
const RETRY: Duration = Duration::from_millis(1);

/// Dropping it closes the events on symbols, and detaches from the programs.
pub(crate) struct Tracer(Option<Running>);

struct Running {
    programs: Arc<Mutex<Programs>>,
    /// Closing it ends the threads.
    stop: PipeWriter,
    reader: JoinHandle<()>,
}

impl Tracer {
    /// Does nothing unless an event is on a symbol. Returns once running processes are armed.
    pub fn start(
        plan: &Plan,
        attached: &Attached,
        (rings, index, changes): (&Rings, &[IdIndexEntry], Option<Changes>),
        options: &Options,
        machine: &Machine,
        workload: Option<i32>,
    ) -> Result<Self, Error> {
        let Some(changes) = changes else { return Ok(Self(None)) };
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
        let child = workload.filter(|_| options.target == Target::Command);
        if options.per_thread
            || !(child.is_some() || matches!(options.target, Target::Processes { .. }))
        {
            let cause =
                format!("{} is on a symbol, whose address differs by process", wanted[0].name);
            Err(Refusal::mistake(cause, "record a command or -p, without --per-thread"))?;
        }
        let opener = Opener::new(wanted, Arc::clone(&attached.symbol_events), machine.clone())?;
        let mut programs = Programs::new(opener, changes, options.trace);
        let pids = child.map_or_else(|| options.target.processes(), |pid| vec![pid]);
        pids.iter().try_for_each(|&pid| programs.follow(pid))?;
        let programs = Arc::new(Mutex::new(programs));
        let (stopped, stop) = io::pipe().context("make a pipe")?;
        let (ready, outcome) = channel();
        let stops = Stops::new(Arc::clone(&programs), child, options.trace);
        trace::prepare_signals();
        let tracing = thread::spawn(move || stops.run(&pids, &ready));
        let shared = Arc::clone(&programs);
        let reader = thread::spawn(move || read_changes(&shared, &stopped, tracing));
        let tracer = Self(Some(Running { programs, stop, reader }));
        Ok(outcome.recv().expect("the tracer answers").map(|()| tracer)?)
    }

    /// Makes the findings cover all that the target has done so far.
    pub fn catch_up(&self) {
        self.0.iter().for_each(|running| lock(&running.programs).catch_up());
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some(Running { stop, reader, .. }) = self.0.take() {
            drop(stop);
            let _ = reader.join();
        }
    }
}

/// Runs until `stopped` is closed, and then ends the `tracing` thread.
fn read_changes(programs: &Mutex<Programs>, stopped: &PipeReader, tracing: JoinHandle<()>) {
    let (rings, mut last_tick) = (lock(programs).changes.owners(), Instant::now());
    loop {
        let mut descriptors = vec![PollFd::new(stopped, PollFlags::IN)];
        descriptors.extend(rings.iter().map(|ring| PollFd::new(ring, PollFlags::IN)));
        let timeout = if lock(programs).has_work() { RETRY } else { TICK };
        if wait(&mut descriptors, timeout).is_err() || !descriptors[0].revents().is_empty() {
            break;
        }
        lock(programs).catch_up();
        if last_tick.elapsed() >= TICK {
            last_tick = Instant::now();
            trace::wake(&tracing);
        }
    }
    lock(programs).is_over = true;
    while !tracing.is_finished() {
        trace::wake(&tracing);
        thread::sleep(RETRY);
    }
    let _ = tracing.join();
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
