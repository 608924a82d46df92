//! The watcher: a thread that follows the side-band records closely, and reads from `/proc` what
//! they do not say before it is gone. It never signals, stops or traces anything.
//!
//! A read of another process can block, so the thread that drains the rings does none of this.

mod blocked;
mod call;
mod command_lines;
mod look;
mod namespaces;

pub(crate) use command_lines::CommandLine;
pub(crate) use look::Look;

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, Records, SideBand, Trailer};
use skidless_pmu::Scope;
use skidless_waits::Step;

use crate::Options;
use crate::ring::SideBandRings;
use crate::system::lock;
use crate::system::process::read_clock;
use blocked::Blocked;
use command_lines::CommandLines;

/// How long the end of a file waits for a watcher that is stuck in a read.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) enum Observation {
    Step(Step),
    /// Of the thread with this id, which was blocked throughout if no step says otherwise.
    Look(i32, Arc<Look>),
    /// The nanoseconds that the thread has spent waiting for a CPU, by the kernel's own count.
    RunDelay(i32, u64),
    Enabled(bool),
    /// Nothing but the time.
    Tick,
    /// A file ends, so all time up to now must be written.
    Flush,
}

/// What the watcher has found since the last pass over the rings.
#[derive(Default)]
pub(crate) struct Watched {
    /// Each with its time, in that order.
    pub observations: Vec<(u64, Observation)>,
    pub command_lines: Vec<CommandLine>,
}

impl Watched {
    pub fn is_empty(&self) -> bool {
        self.observations.is_empty() && self.command_lines.is_empty()
    }
}

enum Request {
    Enable(bool, u64),
    /// The answer is how many looks were forbidden.
    Flush(Sender<u64>),
}

/// Dropping it ends the thread, which is not joined since it may be stuck.
pub(crate) struct Watcher {
    requests: Sender<Request>,
    clock: i32,
}

struct Worker {
    attr: Attr,
    rings: Arc<Mutex<SideBandRings>>,
    out: Arc<Mutex<Watched>>,
    records: Vec<u8>,
    command_lines: CommandLines,
    blocked: Option<Blocked>,
}

fn now(clock: i32) -> u64 {
    read_clock(clock).map_or(0, |[time, _]| time)
}

impl Watcher {
    /// `None` if there is nothing to watch for. `attr` is the side-band event's, and `existing` has
    /// the records of what ran before the recording did.
    pub fn start(
        options: &Options,
        attr: Attr,
        (existing, command): (&[u8], Option<i32>),
        rings: Arc<Mutex<SideBandRings>>,
        out: Arc<Mutex<Watched>>,
    ) -> io::Result<Option<Self>> {
        // Command lines may hold secrets, so a plain recording of the whole machine has none.
        if options.request.scope == Scope::Cpus && !options.request.switch_events {
            lock(&rings).stop_sharing();
            return Ok(None);
        }
        let worker = Worker {
            attr,
            rings,
            out,
            records: existing.to_vec(),
            command_lines: CommandLines::new(command, &options.command),
            blocked: options.request.off_cpu.then(|| Blocked::new(&attr)),
        };
        let (requests, receiver) = channel();
        std::thread::Builder::new().spawn(move || worker.run(&receiver))?;
        Ok(Some(Self { requests, clock: attr.clockid }))
    }

    pub fn set_enabled(&self, enabled: bool) {
        let _ = self.requests.send(Request::Enable(enabled, now(self.clock)));
    }

    /// Waits until all that has happened is ready for the next pass.
    pub fn flush(&self) -> Option<Finding> {
        let (sender, answer) = channel();
        let _ = self.requests.send(Request::Flush(sender));
        let Ok(forbidden) = answer.recv_timeout(PATIENCE) else {
            let message = "the last waits and command lines are missing, because a read from /proc \
                           did not return";
            return Some(Finding::new(Kind::WaitsNotSeen, message));
        };
        let finding = Finding::if_any(Kind::WaitsNotSeen, forbidden, |count| {
            format!(
                "{count} waits are shown as [unsampled], because reading a thread's system call and \
                 stack takes the permission to trace it"
            )
        });
        Some(finding?.remedy(
            "let skidless start the program, run it as root, or set kernel.yama.ptrace_scope=0",
        ))
    }
}

impl Worker {
    fn run(mut self, requests: &Receiver<Request>) {
        loop {
            let of_waits = self.blocked.as_mut().map(Blocked::pause);
            let pause = of_waits.unwrap_or(Duration::MAX).min(self.command_lines.pause());
            match requests.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => self.round(false),
                Ok(Request::Enable(enabled, time)) => {
                    self.blocked.iter_mut().for_each(|it| it.set_enabled(enabled, time));
                }
                Ok(Request::Flush(answer)) => {
                    self.round(true);
                    let time = now(self.attr.clockid);
                    self.blocked.iter_mut().for_each(|it| it.add(time, Observation::Flush));
                    // What one round reads is believed only once the next has the records of that time.
                    self.round(false);
                    let _ = answer.send(self.blocked.as_ref().map_or(0, |it| it.forbidden));
                }
            }
        }
    }

    fn round(&mut self, looks_at_all: bool) {
        // Every record that is older than this is in a ring by now.
        let horizon = now(self.attr.clockid);
        let before_gaps = lock(&self.rings).read_for_watcher(&mut self.records);
        for record in Records(&self.records) {
            let Ok((meaning, trailer)) = SideBand::parse(record, &self.attr) else { continue };
            self.command_lines.observe(&meaning, record.misc(), &trailer);
            if let Some(blocked) = &mut self.blocked
                && let Some(step) = Step::of(&meaning, record.misc(), &trailer, &self.attr)
            {
                blocked.add(step.time, Observation::Step(step));
            }
        }
        self.records.clear();
        let gap = Records(&before_gaps)
            .filter_map(|it| Trailer::split(it, &self.attr).ok()?.1.time)
            .min();
        if let Some((blocked, start)) = self.blocked.as_mut().zip(gap) {
            blocked.skip(start..now(self.attr.clockid));
        }
        let command_lines = self.command_lines.read();
        let observations = self.blocked.as_mut().map(|it| it.advance(horizon)).unwrap_or_default();
        let mut out = lock(&self.out);
        out.command_lines.extend(command_lines);
        out.observations.extend(observations);
        drop(out);
        self.blocked.iter_mut().for_each(|it| it.look(looks_at_all));
    }
}
