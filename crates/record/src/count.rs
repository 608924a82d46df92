//! Counting events, for `stat`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::EventType;
use skidless_pmu::counts::{Count, Reading};
use skidless_pmu::{Machine, Plan, Request, plan_counting};

use crate::attach::{Attached, Opener, Rejection};
use crate::error::Context;
use crate::system::process::times_of_children;
use crate::system::signals::{Signal, Signals};
use crate::system::wait;
use crate::system::workload::Workload;
use crate::target::LeftOut;
use crate::{Error, SystemCatalogue, Target};

/// How often to look whether a target that is not our child has ended.
const LOOK_AT_TARGET: Duration = Duration::from_millis(50);
/// How often to try to attach to all threads while none starts.
const ATTEMPTS: usize = 8;

/// How a run ended.
#[derive(Debug, Default)]
pub struct RunResult {
    /// The command's exit status, or 0 if we had to terminate it.
    pub status: u8,
    pub was_interrupted: bool,
    /// The command's user and system time.
    pub times: [Duration; 2],
    pub finding: Option<Finding>,
}

pub struct Counting<'a> {
    machine: &'a Machine,
    request: Request,
    target: &'a Target,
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
        command: &'a [OsString],
    ) -> Result<Self, Error> {
        target.check(machine)?;
        let signals = Signals::take_over().context("take over signals")?;
        Ok(Self {
            machine,
            request,
            target,
            command,
            catalogue: SystemCatalogue::default(),
            signals,
        })
    }

    /// Counts one run. `report` is given a reading after each `interval`, and at the end.
    pub fn run(
        &mut self,
        interval: Option<Duration>,
        report: &mut dyn FnMut(Reading<'_>),
    ) -> Result<RunResult, Error> {
        let mut workload =
            Workload::fork(self.command, crate::runtimes::environment(false), &self.signals, false)
                .context("fork")?;
        let left_out = LeftOut::of(self.target);
        let mut counters = self.open(workload.as_ref().map(Workload::pid))?;
        let times_before = times_of_children();
        if *self.target != Target::Command {
            counters.attached.set_enabled(&counters.plan, true, |_| true)?;
        }
        let began = Instant::now();
        workload.as_mut().map_or(Ok(()), Workload::start)?;
        let (mut result, mut due) = (RunResult::default(), interval.unwrap_or(Duration::MAX));
        loop {
            let longest_sleep =
                if *self.target == Target::Command { Duration::MAX } else { LOOK_AT_TARGET };
            let timeout = due.saturating_sub(began.elapsed()).min(longest_sleep);
            wait(&mut [PollFd::new(&self.signals, PollFlags::IN)], timeout).context("wait")?;
            result.was_interrupted = self.signals.pending().contains(&Signal::Stop);
            let status = workload.as_mut().and_then(Workload::status);
            if result.was_interrupted || status.is_some() || self.target.has_ended() {
                break;
            }
            if let Some(interval) = interval.filter(|_| began.elapsed() >= due) {
                report(counters.read(began.elapsed()));
                due = interval * (began.elapsed().div_duration_f64(interval) as u32 + 1);
            }
        }
        let time = began.elapsed();
        counters.attached.set_enabled(&counters.plan, false, |_| true)?;
        report(Reading { is_interrupted: result.was_interrupted, ..counters.read(time) });
        result.finding = left_out.finding();
        result.status = workload.map_or(0, |mut it| it.terminate(&self.signals));
        let times = times_of_children();
        result.times = [0, 1].map(|kind| times[kind] - times_before[kind]);
        Ok(result)
    }

    fn open(&mut self, workload: Option<i32>) -> Result<OpenCounters, Error> {
        let mut opener = Opener {
            machine: self.machine,
            target: self.target,
            workload,
            for_each_cpu: false,
            listings: 2,
            cgroups: &[],
        };
        let (mut unsupported, mut skipped, mut attempts) = (Vec::new(), Vec::new(), 1);
        loop {
            let mut plan = plan_counting(&self.request, self.machine, &self.catalogue)?;
            opener.drop_events_without_cpus(&mut plan)?;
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
                    let attached =
                        if skipped.is_empty() { attached.unless_empty()? } else { attached };
                    let previous = vec![[0; 3]; attached.instances.len()];
                    return Ok(OpenCounters {
                        plan,
                        attached,
                        unsupported,
                        previous,
                        last_reading: Duration::ZERO,
                    });
                }
                Err(rejection) => rejection,
            };
            match opener.fall_back(&mut self.request.fallbacks, &plan, &rejection) {
                Err(_) if is_unsupported(&plan, &rejection) => {
                    unsupported.push(rejection.0);
                    skipped.extend(group_of(&plan, rejection.0));
                }
                fallen_back => fallen_back?,
            }
        }
    }
}

/// A member that is invalid is more likely one too many for its group.
fn is_unsupported(plan: &Plan, Rejection(index, error): &Rejection) -> bool {
    let event = &plan.events[*index];
    let may_be_absent = !event.is_member && event.attr.kind != EventType::BREAKPOINT;
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported)
        || (error.kind() == ErrorKind::InvalidInput && may_be_absent)
}

/// What cannot be opened without the event at `index`: itself, and its members if it leads.
fn group_of(plan: &Plan, index: usize) -> std::ops::RangeInclusive<usize> {
    let follows =
        |event: &&skidless_pmu::PlannedEvent| event.is_member && !plan.events[index].is_member;
    index..=index + plan.events[index + 1..].iter().take_while(follows).count()
}

struct OpenCounters {
    plan: Plan,
    attached: Attached,
    unsupported: Vec<usize>,
    previous: Vec<[u64; 3]>,
    last_reading: Duration,
}

impl OpenCounters {
    fn read(&mut self, time: Duration) -> Reading<'_> {
        let mut counts = vec![Some(Count::default()); self.plan.events.len()];
        self.unsupported.iter().for_each(|&index| counts[index] = None);
        for (instance, previous) in self.attached.instances.iter().zip(&mut self.previous) {
            let words =
                instance.descriptor.read().ok().and_then(|words| <[u64; 3]>::try_from(words).ok());
            // Its count of zero would be no measurement.
            let words = words.filter(|_| self.plan.events[instance.event].never_fires.is_none());
            if let Some((count, words)) = counts[instance.event].as_mut().zip(words) {
                count.add([0, 1, 2].map(|index| words[index].saturating_sub(previous[index])));
                *previous = words;
            }
        }
        let span = time - std::mem::replace(&mut self.last_reading, time);
        Reading { plan: &self.plan, counts, time, span, is_interrupted: false }
    }
}
