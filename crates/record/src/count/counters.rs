//! Reading open counters, for the whole target or for each of its CPUs or threads.

use std::collections::BTreeMap;
use std::time::Duration;

use skidless_pmu::counts::{Count, Part, Reading};
use skidless_pmu::{Plan, TimeEvent};

use super::Breakdown;
use super::times::CpuTimes;
use crate::attach::Attached;
use crate::{Error, Target};

pub(super) struct OpenCounters {
    pub times: CpuTimes,
    plan: Plan,
    attached: Attached,
    unsupported: Vec<usize>,
    breakdown: Breakdown,
    parts: Vec<Part>,
    thread_names: BTreeMap<i32, String>,
    /// What each instance stood at in the last reading.
    previous: Vec<[u64; 3]>,
    last_reading: Duration,
}

impl OpenCounters {
    /// `workload` is the command's process.
    pub fn new(
        plan: Plan,
        attached: Attached,
        unsupported: Vec<usize>,
        (target, breakdown, workload): (&Target, Breakdown, Option<i32>),
    ) -> Self {
        let mut thread_names = BTreeMap::new();
        let parts = match (breakdown, target) {
            (Breakdown::ByCpu, Target::Cpus(cpus)) => cpus.iter().copied().map(Part::Cpu).collect(),
            (Breakdown::ByThread, _) => {
                let mut tids = Vec::from_iter(attached.instances.iter().filter_map(|it| it.tid));
                tids.dedup();
                let tids = if tids.is_empty() { target.threads() } else { tids };
                thread_names.extend(tids.iter().filter_map(|&tid| Some((tid, thread_name(tid)?))));
                tids.into_iter().map(Part::Thread).collect()
            }
            _ => vec![Part::WholeTarget],
        };
        let is_cpu_time = |time| matches!(time, Some(TimeEvent::User | TimeEvent::System));
        let times = match plan.events.iter().any(|event| is_cpu_time(event.time)) {
            true => CpuTimes::of(target, &parts, workload),
            false => CpuTimes::default(),
        };
        let (previous, last_reading) = (vec![[0; 3]; attached.instances.len()], Duration::ZERO);
        Self {
            times,
            plan,
            attached,
            unsupported,
            breakdown,
            parts,
            thread_names,
            previous,
            last_reading,
        }
    }

    pub fn set_enabled(&self, enabled: bool) -> Result<(), Error> {
        self.attached.set_enabled(&self.plan, enabled, |_| true)
    }

    pub fn read(&mut self, time: Duration) -> Reading<'_> {
        let span = time - std::mem::replace(&mut self.last_reading, time);
        let mut counts = self.without_counters(span.as_nanos() as u64);
        for (instance, previous) in self.attached.instances.iter().zip(&mut self.previous) {
            let part = match (self.breakdown, instance.cpu, instance.tid) {
                (Breakdown::ByCpu, Some(cpu), _) => Part::Cpu(cpu),
                (Breakdown::ByThread, _, Some(tid)) => Part::Thread(tid),
                _ => Part::WholeTarget,
            };
            let words =
                instance.descriptor.read().ok().and_then(|words| <[u64; 3]>::try_from(words).ok());
            // Its count of zero would be no measurement.
            let words = words.filter(|_| self.plan.events[instance.event].never_fires.is_none());
            if let (Some(Some(count)), Some(words)) =
                (counts.get_mut(&(part, instance.event)), words)
            {
                count.add([0, 1, 2].map(|index| words[index].saturating_sub(previous[index])));
                *previous = words;
            }
        }
        let Self { plan, thread_names, .. } = self;
        Reading { plan, counts, thread_names, time, span, is_interrupted: false }
    }

    /// Every entry of a reading over `span` nanoseconds, of which only the times are filled in.
    fn without_counters(&mut self, span: u64) -> BTreeMap<(Part, usize), Option<Count>> {
        let (mut counts, cpu_times) = (BTreeMap::new(), self.times.take());
        for (index, event) in self.plan.events.iter().enumerate() {
            let exists_in = |part: &&Part| match (part, &event.cpus) {
                (Part::Cpu(cpu), Some(own)) => own.contains(cpu),
                _ => true,
            };
            // As in perf, only the first part has the elapsed time, so that sums are right.
            let most = if event.time == Some(TimeEvent::Duration) { 1 } else { usize::MAX };
            for &part in self.parts.iter().filter(exists_in).take(most) {
                let nanoseconds = event.time.and_then(|time| match time {
                    TimeEvent::Duration => Some(span),
                    TimeEvent::User => Some(cpu_times.get(&part)?[0]),
                    TimeEvent::System => Some(cpu_times.get(&part)?[1]),
                });
                let mut count = Count::default();
                nanoseconds.inspect(|&time| count.add([time, span, span]));
                counts.insert((part, index), (!self.unsupported.contains(&index)).then_some(count));
            }
        }
        counts
    }
}

fn thread_name(tid: i32) -> Option<String> {
    let name = std::fs::read(format!("/proc/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}
