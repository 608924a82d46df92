//! Counting events, for `stat`.

mod counters;
mod times;

use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use skidless_findings::{Finding, Kind};
use skidless_pmu::counts::Reading;
use skidless_pmu::{Machine, Plan, Request, plan_counting};

use crate::attach::Opener;
use crate::error::Context;
use crate::system::process::times_of_children;
use crate::system::procfs::{numbered_entries, threads_of};
use crate::system::signals::{Signal, Signals};
use crate::system::wait;
use crate::system::workload::Workload;
use crate::target::LeftOut;
use crate::{Error, SystemCatalogue, Target};
use counters::OpenCounters;

/// How often to look whether a target that is not our child has ended.
const LOOK_AT_TARGET: Duration = Duration::from_millis(50);
/// How often to try to attach to all threads while none starts.
const ATTEMPTS: usize = 8;

/// When to count, and when to read the counts. Times run from the end of the delay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub delay: Duration,
    pub interval: Option<Duration>,
    /// The run ends after this many intervals.
    pub intervals: Option<u64>,
    pub timeout: Option<Duration>,
}

/// What gets a count of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakdown {
    None,
    ByCpu,
    /// Each thread that runs at the start, with those that it starts.
    ByThread,
}

/// How a run ended.
#[derive(Debug, Default)]
pub struct RunResult {
    /// The command's exit status, or 0 if we had to terminate it.
    pub status: u8,
    pub was_interrupted: bool,
    /// The run ended before the delay did, so nothing was counted.
    pub ended_in_delay: bool,
    /// The command's user and system time.
    pub times: [Duration; 2],
    pub finding: Option<Finding>,
}

pub struct Counting<'a> {
    machine: &'a Machine,
    request: Request,
    target: &'a Target,
    breakdown: Breakdown,
    command: &'a [OsString],
    catalogue: SystemCatalogue,
    signals: Signals,
}

impl<'a> Counting<'a> {
    /// Takes over signals.
    pub fn new(
        request: Request,
        machine: &'a Machine,
        target: &'a Target,
        breakdown: Breakdown,
        command: &'a [OsString],
    ) -> Result<Self, Error> {
        target.check(machine)?;
        let signals = Signals::take_over().context("take over signals")?;
        Ok(Self {
            machine,
            request: Request { cpus: target.cpus(), ..request },
            target,
            breakdown,
            command,
            catalogue: SystemCatalogue::default(),
            signals,
        })
    }

    /// Runs a line of the shell without counting it. Gives its exit status, or `None` if a signal
    /// told us to stop.
    pub fn run_uncounted(&self, line: &OsStr) -> Result<Option<u8>, Error> {
        let Some(mut shell) = self.fork(&["/bin/sh".into(), "-c".into(), line.into()])? else {
            return Ok(Some(0));
        };
        shell.start()?;
        while !self.sleep(Duration::MAX)? {
            if let Some(status) = shell.status() {
                return Ok(Some(status));
            }
        }
        shell.terminate(&self.signals);
        Ok(None)
    }

    /// Counts one run. `report` is given a reading after each interval, and at the end.
    pub fn run(
        &mut self,
        timing: Timing,
        report: &mut dyn FnMut(Reading<'_>),
    ) -> Result<RunResult, Error> {
        let mut workload = self.fork(self.command)?;
        let left_out = LeftOut::of(self.target);
        self.request.start_disabled = !timing.delay.is_zero();
        let mut counters = self.open(workload.as_ref().map(Workload::pid))?;
        let (times_before, mut result) = (times_of_children(), RunResult::default());
        if !timing.delay.is_zero() {
            workload.as_mut().map_or(Ok(()), Workload::start)?;
            let started = Instant::now();
            while !result.ended_in_delay
                && let Some(left) = timing.delay.checked_sub(started.elapsed())
            {
                result.ended_in_delay = self.ends_within(left, &mut workload, &mut result)?;
            }
        }
        counters.times.restart();
        // Without a delay, a command's own events start when it is executed.
        if !result.ended_in_delay && (*self.target != Target::Command || !timing.delay.is_zero()) {
            counters.set_enabled(true)?;
        }
        let began = Instant::now();
        if timing.delay.is_zero() {
            workload.as_mut().map_or(Ok(()), Workload::start)?;
        }
        let [mut due, limit] =
            [timing.interval, timing.timeout].map(|it| it.unwrap_or(Duration::MAX));
        let (mut intervals, mut is_time_up) = (0, false);
        while !result.ended_in_delay && !is_time_up {
            let left = due.min(limit).saturating_sub(began.elapsed());
            if self.ends_within(left, &mut workload, &mut result)? {
                break;
            }
            // Only a process that is not our child can vanish with its times.
            if *self.target != Target::Command {
                counters.times.update();
            }
            let now = began.elapsed();
            is_time_up = now >= limit;
            if let Some(interval) = timing.interval.filter(|_| now >= due && !is_time_up) {
                intervals += 1;
                // The last interval is the final reading.
                is_time_up = timing.intervals == Some(intervals);
                if !is_time_up {
                    report(counters.read(now));
                }
                due = interval * (began.elapsed().div_duration_f64(interval) as u32 + 1);
            }
        }
        let time = if result.ended_in_delay { Duration::ZERO } else { began.elapsed() };
        counters.set_enabled(false)?;
        report(Reading { is_interrupted: result.was_interrupted, ..counters.read(time) });
        result.finding = left_out.finding();
        if let Some(workload) = &mut workload {
            if is_time_up {
                workload.ask_to_end();
            }
            let status = workload.terminate(&self.signals);
            result.status = if is_time_up { 0 } else { status };
        }
        let times = times_of_children();
        result.times = [0, 1].map(|kind| times[kind] - times_before[kind]);
        Ok(result)
    }

    fn fork(&self, command: &[OsString]) -> Result<Option<Workload>, Error> {
        Workload::fork(command, crate::runtimes::environment(false), &self.signals, [None; 3])
            .context("fork")
    }

    /// Sleeps until a signal comes, or for `longest`. True if we are told to stop.
    fn sleep(&self, longest: Duration) -> Result<bool, Error> {
        wait(&mut [PollFd::new(&self.signals, PollFlags::IN)], longest).context("wait")?;
        Ok(self.signals.pending().contains(&Signal::Stop))
    }

    /// Sleeps for at most `longest`, and says whether the run has ended.
    fn ends_within(
        &self,
        longest: Duration,
        workload: &mut Option<Workload>,
        result: &mut RunResult,
    ) -> Result<bool, Error> {
        let is_child = *self.target == Target::Command;
        result.was_interrupted =
            self.sleep(if is_child { longest } else { longest.min(LOOK_AT_TARGET) })?;
        let status = workload.as_mut().and_then(Workload::status);
        Ok(result.was_interrupted || status.is_some() || self.target.has_ended())
    }

    fn open(&mut self, workload: Option<i32>) -> Result<OpenCounters, Error> {
        // A CPU's counter cannot tell threads apart, so each thread of the machine gets its own.
        let is_of_all =
            matches!((self.target, self.breakdown), (Target::Cpus(_), Breakdown::ByThread));
        let all_threads = is_of_all.then(|| {
            Target::Threads(numbered_entries("/proc").into_iter().flat_map(threads_of).collect())
        });
        let target = all_threads.as_ref().unwrap_or(self.target);
        let mut opener = Opener {
            machine: self.machine,
            target,
            workload,
            for_each_cpu: false,
            listings: 2,
            cgroups: &[],
        };
        let (mut unsupported, mut skipped, mut attempts) = (Vec::new(), Vec::new(), 1);
        loop {
            let mut plan = plan_counting(&self.request, self.machine, &self.catalogue)?;
            let has_counters = plan.events.iter().any(|event| !event.is_made());
            let rejection = match opener.attach(&plan.events, &skipped) {
                // A thread that started meanwhile may have its events twice, so begin again.
                Ok(attached) if attached.may_overlap => {
                    attempts += 1;
                    opener.listings = if attempts < ATTEMPTS { 2 } else { 1 };
                    continue;
                }
                Ok(attached) => {
                    if opener.listings == 1 {
                        let message = "threads kept starting while `stat` attached, so some may not be counted";
                        plan.findings.push(
                            Finding::new(Kind::ThreadsLeftOut, message)
                                .remedy("let `stat` start the command"),
                        );
                    }
                    let may_be_empty = !has_counters || !skipped.is_empty();
                    let attached = if may_be_empty { attached } else { attached.unless_empty()? };
                    unsupported
                        .extend((0..plan.events.len()).filter(|&it| plan.events[it].is_refused));
                    let subject = (target, self.breakdown, workload);
                    return Ok(OpenCounters::new(plan, attached, unsupported, subject));
                }
                Err(rejection) => rejection,
            };
            match opener.fall_back(&mut self.request.fallbacks, &plan, &rejection) {
                Err(_) if plan.events[rejection.0].is_unsupported(&rejection.1) => {
                    unsupported.push(rejection.0);
                    skipped.extend(group_of(&plan, rejection.0));
                }
                fallen_back => fallen_back?,
            }
        }
    }
}

/// What cannot be opened without the event at `index`: itself, and its members if it leads.
fn group_of(plan: &Plan, index: usize) -> std::ops::RangeInclusive<usize> {
    let follows =
        |event: &&skidless_pmu::PlannedEvent| event.is_member && !plan.events[index].is_member;
    index..=index + plan.events[index + 1..].iter().take_while(follows).count()
}
