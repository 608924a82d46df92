//! The thread that serves one CPU's ticks.
//!
//! It is bound to that CPU, so waking it preempts the thread that the timer found in user mode,
//! before that can enter a system call. The thread's data is in this CPU's caches, too.

use rustix::event::{PollFd, PollFlags, poll};
use skidless_pmu::software::Product;
use skidless_runahead::{Burst, End, Limits, Registers};

use super::figures::Miss;
use super::products::{Accesses, Branches, Calls, Collector};
use super::samples::Samples;
use super::seat::Seat;
use super::thread::{Arrival, StatusFile, Stopped};
use super::watch::{Loan, Tick};
use super::{Shared, admission, lock};
use crate::system::event::EventFd;
use crate::system::pause::{Pause, Pausing, has_tracee};
use crate::system::process::{hurry, read_clock, run_in_real_time};

/// A wake-up that preempts takes less than this many nanoseconds.
const PROMPT: u64 = 100_000;

/// `bell` is readable after a tick on `cpu`.
pub(super) fn run(shared: &Shared, cpu: u32, bell: &EventFd, real_time: Option<u32>) {
    // Only real time is sure to preempt. A burst is short, and its thread waits for it anyway.
    let is_real_time = run_in_real_time(real_time.unwrap_or(1)).is_ok();
    if !is_real_time {
        hurry();
    }
    let seat = Seat::take(cpu as usize);
    let best_arrival = match seat.is_some() {
        true if is_real_time => Arrival::Preempting,
        true => Arrival::Prompt,
        false => Arrival::Late,
    };
    let (status, encoded) = Default::default();
    let worker = Worker { shared, cpu, seat: seat.as_ref(), best_arrival, status, encoded };
    match shared.product {
        Product::Branches => worker.serve(bell, Branches::new(shared.attr.branch_sample_type)),
        Product::Calls => worker.serve(bell, Calls::default()),
        product => worker.serve(bell, Accesses::new(product)),
    }
}

/// The instructions bound the stop in code that hardly branches. Long bursts meet the emulator's
/// limit on pages more often, which the others make up for.
fn limits(stretch: u32) -> Limits {
    let kept = if stretch == 1 { Branches::KEPT } else { Branches::KEPT / 12 * 13 * stretch };
    Limits { branches: Branches::DROPPED + kept, instructions: 20_000 * stretch }
}

struct Worker<'a> {
    shared: &'a Shared,
    cpu: u32,
    seat: Option<&'a Seat>,
    best_arrival: Arrival,
    status: StatusFile,
    encoded: Vec<u8>,
}

/// The workload has ended as our tracee. It stays that until the conductor collects it.
struct ChildHasEnded;

impl Worker<'_> {
    fn serve(mut self, bell: &EventFd, mut collector: impl Collector) {
        let shared = self.shared;
        loop {
            let mut descriptors =
                [PollFd::new(&shared.end, PollFlags::IN), PollFd::new(bell, PollFlags::IN)];
            if poll(&mut descriptors, None).is_ok() && !descriptors[0].revents().is_empty() {
                return;
            }
            while let Some(mut tick) = self.next_tick() {
                let Some(_inside) = shared.gate.enter() else { continue };
                lock(&shared.figures).count_misses(Miss::TooLate, tick.superseded);
                let Some(stretch) = lock(&shared.pace).stretch_of_tick(tick.tid) else {
                    let displaced = self.now().saturating_sub(tick.time).min(PROMPT);
                    lock(&shared.pace).count_skip(displaced);
                    lock(&shared.figures).count_stop(displaced, false, false);
                    continue;
                };
                tick.stretch = stretch;
                if self.heed(&tick, &mut collector).is_err() {
                    return;
                }
            }
        }
    }

    fn next_tick(&self) -> Option<Tick> {
        lock(&self.shared.watch).next_tick(self.cpu)
    }

    fn now(&self) -> u64 {
        read_clock(self.shared.attr.clockid).map_or(0, |[time, _]| time)
    }

    fn heed(&mut self, tick: &Tick, collector: &mut impl Collector) -> Result<(), ChildHasEnded> {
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
            self.use_pause(pause, tick, collector, displaced);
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
        Pausing::begin(tick.tid).map_err(|_| match admission::is_out_of_reach(tick.tid) {
            true => Miss::Forbidden,
            false => Miss::TooLate,
        })
    }

    fn use_pause(
        &mut self,
        pause: Pause,
        tick: &Tick,
        collector: &mut impl Collector,
        displaced: u64,
    ) {
        let (shared, place, time) = (self.shared, pause.place(), self.now());
        if place.as_ref().is_some_and(|place| place.is_cut_short) {
            lock(&shared.figures).cut_short.insert(tick.pid);
        }
        let registers = place.as_ref().and_then(|place| place.registers);
        let run = registers.map(|it| (it.rip, self.run_ahead(&pause, tick, &it, collector)));
        let lost_privileges = pause.has_executed() && admission::has_lost_privileges(tick.pid);
        let is_true = pause.still_holds();
        let _aside = self.seat.and_then(Seat::step_aside);
        let stopped = displaced + self.now().saturating_sub(time);
        drop(pause);
        let mut entries = 0;
        let burst = run.filter(|_| is_true).map(|(start, (burst, loan))| {
            self.give_back(tick.pid, loan, &burst);
            let mut samples = Samples::new(&shared.attr, tick, time, &mut self.encoded);
            entries = collector.write(start, &burst, &mut samples);
            lock(&shared.made).append(&mut self.encoded);
            burst
        });
        lock(&shared.pace).count_stop(stopped);
        let mut figures = lock(&shared.figures);
        figures.count_stop(stopped, place.is_some_and(|it| it.is_in_system_call), lost_privileges);
        burst.inspect(|burst| figures.count_burst(burst.end, entries, tick.stretch));
    }

    fn run_ahead(
        &self,
        pause: &Pause,
        tick: &Tick,
        registers: &Registers,
        collector: &mut impl Collector,
    ) -> (Burst, Loan) {
        collector.clear();
        let mut loan = lock(&self.shared.watch).borrow(tick);
        let mut thread = Stopped::new(pause, &loan.mappings);
        (loan.emulator.run(registers, &mut thread, limits(tick.stretch), collector), loan)
    }

    fn give_back(&self, pid: i32, loan: Loan, burst: &Burst) {
        let mut watch = lock(&self.shared.watch);
        match burst.end {
            // Perhaps `mremap`, which leaves no record, has put writable memory there.
            End::ReadOnlyPage => watch.forget(pid),
            _ => watch.give_back(pid, loan),
        }
    }
}
