//! The thread that serves one CPU's ticks.
//!
//! It is bound to that CPU, so waking it preempts the thread that the timer found, before that runs
//! another instruction. To the thread this is a preemption like any other. Its data is in this CPU's
//! caches, too.

use std::io::PipeReader;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::thread::{CpuSet, sched_setaffinity};
use skidless_heap::Moment;
use skidless_perfdata::Attr;
use skidless_pmu::software::Product;
use skidless_runahead::{End, Limits, Registers, Trace, Wanted};

use super::figures::{Figures, Miss};
use super::holds::Promptness;
use super::pace::Pace;
use super::preconditions;
use super::samples::DROPPED_BRANCHES;
use super::spaces::Lease;
use super::thread::{Thread, changed_lines, find_fs_base};
use super::ticks::{Tick, TickRings};
use crate::heap::{HeapMemory, ThreadLog};
use crate::system::event::EventFd;
use crate::system::lock;
use crate::system::memory::read_memory;
use crate::system::process::{now, raise_priority, run_in_real_time, time_stamp_counter};

/// This bounds a burst in code that hardly branches.
const INSTRUCTIONS_FOR_A_BRANCH: u32 = 19;
/// Copying a page that is in no cache takes microseconds, so these bound the time of a burst.
const FEWEST_PAGES: usize = 48;
const BRANCHES_FOR_A_PAGE: usize = 8;
/// The most that are kept of a burst. The samples of calls are drawn from those.
const MOST_ACCESSES: usize = 160;
const MOST_CALLS: usize = 256;
const MOST_OPERANDS: usize = 32;
const STACK_POINTER: usize = 4;

pub(crate) struct Burst {
    pub(super) tick: Tick,
    pub trace: Trace,
    /// The cache lines that another thread wrote to meanwhile, in order.
    pub(super) changed_lines: Vec<u64>,
    pub(super) vdso: Option<Range<u64>>,
    pub moment: Moment,
    /// When the thread ran again, or `u64::MAX` if it still waits.
    pub(super) released: u64,
}

/// What the workers have made.
pub(crate) struct Output {
    bursts: Vec<Burst>,
    pub(super) figures: Figures,
    pub(super) is_closed: bool,
}

impl Output {
    pub(super) fn new(figures: Figures) -> Self {
        Self { bursts: Vec::new(), figures, is_closed: false }
    }

    pub fn take_bursts(&mut self) -> Vec<Burst> {
        std::mem::take(&mut self.bursts)
    }
}

/// What the workers share.
pub(super) struct Shared {
    /// With their events.
    pub products: Vec<(Product, Attr)>,
    /// See [`skidless_pmu::Ticks::is_sparing`].
    pub is_sparing: bool,
    pub rings: Mutex<TickRings>,
    pub output: Arc<Mutex<Output>>,
    pub pace: Pace,
    pub heap: Option<Arc<HeapMemory>>,
    /// Readable once the recording is over.
    pub end: PipeReader,
}

struct Worker<'a> {
    shared: &'a Shared,
    clock: i32,
    is_real_time: bool,
}

/// `wakeup` is readable after a tick on `cpu`.
pub(super) fn run(shared: &Shared, cpu: u32, wakeup: &EventFd, real_time: Option<u32>) {
    // Only real time is sure to preempt. A burst is short, so it starves nobody.
    let is_real_time = run_in_real_time(real_time.unwrap_or(1)).is_ok();
    if !is_real_time {
        raise_priority();
    }
    let mut own = CpuSet::new();
    // Elsewhere it holds no thread, and the switch records show that.
    let is_bound = (cpu as usize) < CpuSet::MAX_CPU && {
        own.set(cpu as usize);
        sched_setaffinity(None, &own).is_ok()
    };
    let clock = shared.products[0].1.clockid;
    let worker = Worker { shared, clock, is_real_time: is_real_time && is_bound };
    let mut promptness = Promptness::new(worker.is_real_time);
    loop {
        // An earlier tick found the worker busy, and so did not wake it.
        let asleep_since = now(clock);
        let mut descriptors =
            [PollFd::new(&shared.end, PollFlags::IN), PollFd::new(wakeup, PollFlags::IN)];
        if poll(&mut descriptors, None).is_ok() && !descriptors[0].revents().is_empty() {
            return;
        }
        let mut rings = lock(&shared.rings);
        rings.read();
        if shared.is_sparing {
            shared.pace.after_blocks(rings.blocks);
        }
        let superseded = std::mem::take(&mut rings.superseded);
        let Some(tick) = rings.take_tick(cpu) else { continue };
        let delay = rings.holds.delay(tick.tid, tick.time).filter(|_| tick.time > asleep_since);
        let is_held = delay.is_some_and(|it| promptness.accepts(it))
            && rings.holds.begin_burst(tick.tid, tick.time);
        let lease = is_held.then(|| (rings.spaces.borrow(&tick), rings.may_others_run()));
        drop(rings);
        let (tid, time, lease) = (tick.tid, tick.time, lease.ok_or(Miss::NotHeld));
        let burst = lease.and_then(|(lease, others_run)| worker.run_ahead(tick, lease, others_run));
        if is_held && burst.is_err() {
            lock(&shared.rings).holds.end_burst(tid, time);
        }
        worker.deliver(burst, superseded);
    }
}

impl Worker<'_> {
    fn wanted(&self, tick: &Tick, function: Option<u64>) -> Wanted {
        use Product::*;
        let has = |any: &[Product]| self.shared.products.iter().any(|it| any.contains(&it.0));
        let most = |any: &[Product], most: usize| if has(any) { most } else { 0 };
        let branches = DROPPED_BRANCHES as u32 + tick.branches;
        Wanted {
            limits: Limits { branches, instructions: INSTRUCTIONS_FOR_A_BRANCH * branches },
            pages: match self.shared.is_sparing {
                true => FEWEST_PAGES + tick.branches as usize / BRANCHES_FOR_A_PAGE,
                false => usize::MAX,
            },
            accesses: most(&[Accesses, Loads, Stores], MOST_ACCESSES),
            calls: most(&[Calls], MOST_CALLS),
            operands: most(&[Operands], MOST_OPERANDS),
            kinds_of_access: [!has(&[Stores]), !has(&[Loads])],
            function,
            clock: time_stamp_counter(),
        }
    }

    fn run_ahead(&self, tick: Tick, mut lease: Lease, others_run: bool) -> Result<Burst, Miss> {
        let mut registers = tick.registers.ok_or(Miss::Not64Bit)?;
        if !self.is_real_time && has_other_stack(&tick, &registers) {
            return Err(Miss::NotHeld);
        }
        lease.fs_base = lease.fs_base.or_else(|| find_fs_base(tick.tid));
        registers.fs_base = lease.fs_base.unwrap_or(registers.fs_base);
        let (tid, mappings, clock) = (tick.tid, &*lease.mappings, self.clock);
        let log = self.shared.heap.as_ref().and_then(|it| ThreadLog::read(it, tick.pid, tid));
        let log_read = log.map(|_| now(clock));
        let wanted = self.wanted(&tick, log.map(|it| it.counting_function));
        let mut thread = Thread { tid, mappings, clock, read_times: Vec::new() };
        let mut trace = lease.emulator.trace(&registers, &mut thread, &wanted);
        if trace.end == End::UnreadablePage && preconditions::is_out_of_reach(tid) {
            return Err(Miss::Forbidden);
        }
        let looks_again = others_run && !trace.accesses.is_empty();
        let changed = looks_again.then(|| changed_lines(&thread, &trace, &mut lease.emulator));
        let (read_times, last_read, vdso) = (thread.read_times, now(clock), mappings.vdso.clone());

        let mut rings = lock(&self.shared.rings);
        rings.read();
        // `mremap` leaves no record, and may have put writable memory on a read-only page.
        match rings.sees_all_threads && trace.end != End::ReadOnlyPage {
            true => rings.spaces.give_back(&tick, lease),
            false => rings.spaces.forget(tick.pid),
        }
        let released = rings.holds.end_burst(tid, tick.time).ok_or(Miss::NotHeld)?;
        drop(rings);
        if log_read.is_some_and(|time| time >= released) {
            return Err(Miss::NotHeld);
        }
        trace.keep_pages(read_times.partition_point(|&time| time < released));
        let changed_lines = changed.filter(|_| last_read < released).unwrap_or_default();
        let until = read_times.last().map_or(tick.time, |&time| time.min(released));
        let logged = log.and_then(|it| it.logged);
        let moment = Moment { time: tick.time, pid: tick.pid, until, logged };
        Ok(Burst { tick, trace, changed_lines, vdso, moment, released })
    }

    fn deliver(&self, burst: Result<Burst, Miss>, superseded: u64) {
        let mut output = lock(&self.shared.output);
        let Output { bursts, figures, is_closed: false } = &mut *output else { return };
        figures.count_misses(Miss::NotHeld, superseded);
        let burst = match burst {
            Ok(burst) => burst,
            Err(miss) => return figures.count_misses(miss, 1),
        };
        figures.count_burst(&burst, now(self.clock));
        bursts.push(burst);
        self.shared.pace.after_bursts(figures.bursts());
    }
}

/// Without real-time priority, a thread may run on after its tick and be preempted for another
/// reason just afterwards. Its stack then nearly always shows that.
fn has_other_stack(tick: &Tick, registers: &Registers) -> bool {
    let mut top = vec![0; tick.top_of_stack.len()];
    read_memory(tick.tid, registers.general[STACK_POINTER], &mut top).is_ok()
        && top != tick.top_of_stack
}
