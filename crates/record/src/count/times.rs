//! A target's user and system time, from the kernel's accounts.

use std::collections::BTreeMap;
use std::fs;

use skidless_pmu::counts::Part;

use crate::Target;
use crate::system::process::times_of_children;
use crate::system::procfs::stat_fields;
use crate::target::descendants_of;

/// Nanoseconds in user mode and in the kernel.
type Times = [u64; 2];

enum Source {
    /// Our child, with the times of our children before it.
    Command(i32, Times),
    Process(i32),
    Thread(i32),
    Cpu(u32),
}

struct Account {
    part: Part,
    source: Source,
    /// The last that could be read, since a process takes its account with it when it is reaped.
    latest: Option<Times>,
    /// How much of that has been reported, or was spent before counting began.
    taken: Times,
}

#[derive(Default)]
pub(super) struct CpuTimes(Vec<Account>);

impl CpuTimes {
    pub fn of(target: &Target, parts: &[Part], workload: Option<i32>) -> Self {
        let sources = |part| match (part, target) {
            (Part::Cpu(cpu), _) => vec![Source::Cpu(cpu)],
            (Part::Thread(tid), _) => vec![Source::Thread(tid)],
            (_, Target::Command) => {
                Vec::from_iter(workload.map(|pid| Source::Command(pid, of_children())))
            }
            (_, Target::Cpus(cpus)) => cpus.iter().copied().map(Source::Cpu).collect(),
            (_, Target::Threads(tids)) => tids.iter().copied().map(Source::Thread).collect(),
            _ => target.processes().into_iter().map(Source::Process).collect(),
        };
        let accounts = |&part: &Part| {
            sources(part).into_iter().map(move |source| Account {
                part,
                source,
                latest: None,
                taken: [0; 2],
            })
        };
        Self(parts.iter().flat_map(accounts).collect())
    }

    /// Leaves out what has been spent so far.
    pub fn restart(&mut self) {
        self.take();
    }

    pub fn update(&mut self) {
        let mut of_cpus = None;
        for account in &mut self.0 {
            let times = match account.source {
                Source::Command(pid, before) => of_family(pid).or_else(|| {
                    let now = of_children();
                    Some([0, 1].map(|kind| now[kind] - before[kind]))
                }),
                Source::Process(pid) => of_task(&format!("/proc/{pid}/stat"), false),
                Source::Thread(tid) => of_task(&format!("/proc/{tid}/task/{tid}/stat"), false),
                Source::Cpu(cpu) => of_cpus.get_or_insert_with(of_each_cpu).get(&cpu).copied(),
            };
            account.latest = times.or(account.latest);
        }
    }

    /// What each part has spent since the last call. A part whose times are unknown is left out.
    pub fn take(&mut self) -> BTreeMap<Part, Times> {
        self.update();
        let mut spent = BTreeMap::<Part, Times>::new();
        for Account { part, latest, taken, .. } in &mut self.0 {
            let Some(latest) = latest else { continue };
            for (kind, sum) in spent.entry(*part).or_default().iter_mut().enumerate() {
                *sum += latest[kind].saturating_sub(taken[kind]);
                taken[kind] = taken[kind].max(latest[kind]);
            }
        }
        spent
    }
}

/// Of a running process and its descendants, whose times pass to their parents only when they end.
fn of_family(pid: i32) -> Option<Times> {
    let of_process = |pid| of_task(&format!("/proc/{pid}/stat"), true);
    let own = of_process(pid)?;
    let others = descendants_of(&[pid]).into_iter().filter_map(of_process);
    Some(others.fold(own, |sum, times| [sum[0] + times[0], sum[1] + times[1]]))
}

fn of_children() -> Times {
    times_of_children().map(|time| time.as_nanos() as u64)
}

fn nanoseconds(ticks: &str) -> Option<u64> {
    Some(ticks.parse::<u64>().ok()? * (1_000_000_000 / rustix::param::clock_ticks_per_second()))
}

/// From a `stat` file, whose fields 14 and 15 are the task's own times. The next two are those of the
/// children that it has reaped.
fn of_task(path: &str, with_children: bool) -> Option<Times> {
    let text = fs::read(path).ok()?;
    let fields = stat_fields(&text)?;
    let field = |number: usize| nanoseconds(fields.get(number - 3)?);
    let time = |own| Some(field(own)? + if with_children { field(own + 2)? } else { 0 });
    Some([time(14)?, time(15)?])
}

fn of_each_cpu() -> BTreeMap<u32, Times> {
    let entry = |line: &str| {
        let mut words = line.strip_prefix("cpu")?.split(' ');
        let cpu = words.next()?.parse().ok()?;
        let mut next = || nanoseconds(words.next()?);
        let (user, nice, system) = (next()?, next()?, next()?);
        Some((cpu, [user + nice, system]))
    };
    fs::read_to_string("/proc/stat").unwrap_or_default().lines().filter_map(entry).collect()
}
