//! The thread that serves one CPU's ticks.
//!
//! It is bound to that CPU, so waking it preempts the thread that the timer found in user mode,
//! before that can acquire a system call. The thread's data is in this CPU's caches, too.

use std::io::PipeReader;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, poll};
use skidless_perfdata::Attr;
use skidless_pmu::software::Product;
use skidless_runahead::{Burst, End, Limits, Registers};

use super::affinity::Affinity;
use super::burst_length::BurstLength;
use super::figures::{Figures, Miss};
use super::preconditions;
use super::samplers::{Accesses, Branches, Calls, Sampler};
use super::samples::Samples;
use super::stop_permits::StopPermits;
use super::thread::{Arrival, StatusFile, Stopped};
use super::timer::{Lease, Tick, TimerRings};
use crate::system::event::EventFd;
use crate::system::lock;
use crate::system::pause::{Pause, Pausing, has_tracee};
use crate::system::process::{raise_priority, read_clock, run_in_real_time};

/// A wake-up that preempts takes less than this many nanoseconds.
const PROMPT: u64 = 100_000;

/// What the workers share.
pub(super) struct Shared {
    /// The event as the file has it, which is not the timer that was opened.
    pub attr: Attr,
    pub product: Product,
    /// The pid of the command.
    pub child: Option<i32>,
    pub timer: Mutex<TimerRings>,
    pub figures: Mutex<Figures>,
    pub burst_length: Mutex<BurstLength>,
    /// Encoded samples that wait to be drained.
    pub samples: Arc<Mutex<Vec<u8>>>,
    pub stop_permits: StopPermits,
    /// Readable once the recording is over.
    pub end: PipeReader,
}

/// `wakeup` is readable after a tick on `cpu`.
pub(super) fn run(shared: &Shared, cpu: u32, wakeup: &EventFd, real_time: Option<u32>) {
    // Only real time is sure to preempt. A burst is short, and its thread waits for it anyway.
    let is_real_time = run_in_real_time(real_time.unwrap_or(1)).is_ok();
    if !is_real_time {
        raise_priority();
    }
    let affinity = Affinity::bind(cpu as usize);
    let best_arrival = match affinity.is_some() {
        true if is_real_time => Arrival::Preempting,
        true => Arrival::Prompt,
        false => Arrival::Late,
    };
    let (status, encoded) = Default::default();
    let worker = Worker { shared, cpu, affinity: affinity.as_ref(), best_arrival, status, encoded };
    match shared.product {
        Product::Branches => worker.serve(wakeup, Branches::new(shared.attr.branch_sample_type)),
        Product::Calls => worker.serve(wakeup, Calls::default()),
        product => worker.serve(wakeup, Accesses::new(product)),
    }
}

/// The limit on instructions bounds a stop in code that hardly branches. Long bursts reach the
/// emulator's limit on pages more often, so they are allowed a twelfth more branches.
fn limits(stretch: u32) -> Limits {
    let kept = if stretch == 1 { Branches::KEPT } else { Branches::KEPT / 12 * 13 * stretch };
    Limits { branches: Branches::DROPPED + kept, instructions: 20_000 * stretch }
}

struct Worker<'a> {
    shared: &'a Shared,
    cpu: u32,
    affinity: Option<&'a Affinity>,
    best_arrival: Arrival,
    status: StatusFile,
    encoded: Vec<u8>,
}

/// The command exited while traced. It remains a zombie until the event loop reaps it.
struct ChildHasEnded;

impl Worker<'_> {
    fn serve(mut self, wakeup: &EventFd, mut sampler: impl Sampler) {
        let shared = self.shared;
        loop {
            let mut descriptors =
                [PollFd::new(&shared.end, PollFlags::IN), PollFd::new(wakeup, PollFlags::IN)];
            if poll(&mut descriptors, None).is_ok() && !descriptors[0].revents().is_empty() {
                return;
            }
            while let Some(mut tick) = self.next_tick() {
                let Some(_permit) = shared.stop_permits.acquire() else { continue };
                lock(&shared.figures).count_misses(Miss::TooLate, tick.superseded);
                let Some(stretch) = lock(&shared.burst_length).stretch_of_tick(tick.tid) else {
                    let displaced = self.now().saturating_sub(tick.time).min(PROMPT);
                    lock(&shared.burst_length).count_skip(displaced);
                    lock(&shared.figures).count_stop(displaced, false, false);
                    continue;
                };
                tick.stretch = stretch;
                if self.handle_tick(&tick, &mut sampler).is_err() {
                    return;
                }
            }
        }
    }

    fn next_tick(&self) -> Option<Tick> {
        lock(&self.shared.timer).next_tick(self.cpu)
    }

    fn now(&self) -> u64 {
        read_clock(self.shared.attr.clockid).map_or(0, |[time, _]| time)
    }

    fn handle_tick(
        &mut self,
        tick: &Tick,
        sampler: &mut impl Sampler,
    ) -> Result<(), ChildHasEnded> {
        let (shared, woken) = (self.shared, self.now());
        let prompt = woken.saturating_sub(tick.time) < PROMPT;
        let pausing = match self.interrupt(tick, prompt) {
            Ok(pausing) => pausing,
            Err(miss) => {
                lock(&shared.figures).count_misses(miss, 1);
                return Ok(());
            }
        };
        // From here until its stop, the thread runs or waits for a CPU as it would without us.
        let displaced = self.now().saturating_sub(if prompt { tick.time } else { woken });
        if let Some(pause) = pausing.wait(shared.child) {
            self.use_pause(pause, tick, sampler, displaced);
        }
        if has_tracee() { Err(ChildHasEnded) } else { Ok(()) }
    }

    fn interrupt(&mut self, tick: &Tick, prompt: bool) -> Result<Pausing, Miss> {
        if tick.is_32_bit {
            return Err(Miss::Not64Bit);
        }
        let arrival = if prompt { self.best_arrival } else { Arrival::Late };
        let is_fragile = lock(&self.shared.figures).cut_short.contains(&tick.pid);
        self.status
            .read(tick)
            .filter(|it| it.is_safe_to_stop(tick, arrival, is_fragile))
            .ok_or(Miss::TooLate)?;
        // A thread that is ending refuses too.
        Pausing::begin(tick.tid).map_err(|_| match preconditions::is_out_of_reach(tick.tid) {
            true => Miss::Forbidden,
            false => Miss::TooLate,
        })
    }

    fn use_pause(&mut self, pause: Pause, tick: &Tick, sampler: &mut impl Sampler, displaced: u64) {
        let (shared, point, time) = (self.shared, pause.point(), self.now());
        if point.as_ref().is_some_and(|point| point.is_cut_short) {
            lock(&shared.figures).cut_short.insert(tick.pid);
        }
        let registers = point.as_ref().and_then(|point| point.registers);
        let run = registers.map(|it| (it.rip, self.run_ahead(&pause, tick, &it, sampler)));
        let lost_privileges = pause.has_executed() && preconditions::has_lost_privileges(tick.pid);
        let is_valid = pause.still_holds();
        let _moved = self.affinity.and_then(Affinity::move_to_idle_cpu);
        let stopped = displaced + self.now().saturating_sub(time);
        drop(pause);
        let mut entries = 0;
        let burst = run.filter(|_| is_valid).map(|(start, (burst, lease))| {
            self.give_back(tick.pid, lease, &burst);
            let mut samples = Samples::new(&shared.attr, tick, time, &mut self.encoded);
            entries = sampler.write(start, &burst, &mut samples);
            lock(&shared.samples).append(&mut self.encoded);
            burst
        });
        lock(&shared.burst_length).count_stop(stopped);
        let mut figures = lock(&shared.figures);
        figures.count_stop(stopped, point.is_some_and(|it| it.is_in_system_call), lost_privileges);
        burst.inspect(|burst| figures.count_burst(burst.end, entries, tick.stretch));
    }

    fn run_ahead(
        &self,
        pause: &Pause,
        tick: &Tick,
        registers: &Registers,
        sampler: &mut impl Sampler,
    ) -> (Burst, Lease) {
        sampler.clear();
        let mut lease = lock(&self.shared.timer).borrow(tick);
        let mut thread = Stopped::new(pause, &lease.mappings);
        (lease.emulator.run(registers, &mut thread, limits(tick.stretch), sampler), lease)
    }

    fn give_back(&self, pid: i32, lease: Lease, burst: &Burst) {
        let mut timer = lock(&self.shared.timer);
        match burst.end {
            // Perhaps `mremap`, which leaves no record, has put writable memory there.
            End::ReadOnlyPage => timer.forget(pid),
            _ => timer.give_back(pid, lease),
        }
    }
}
