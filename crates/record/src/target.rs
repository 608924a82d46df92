//! Whom to measure.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foldhash::HashMap;
use skidless_findings::{Finding, Kind, counted};
use skidless_pmu::{Machine, Refusal, Scope};

use crate::system::process::{cpu_time, mounts};
use crate::system::procfs::{is_runnable, numbered_entries, status_number, threads_of};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// The command. With any other target, a command only sets how long to measure.
    #[default]
    Command,
    /// The children that start later are inherited either way.
    Processes {
        pids: Vec<i32>,
        with_descendants: bool,
    },
    Threads(Vec<i32>),
    /// Every process of the user with this id.
    User(u32),
    Cpus(Vec<u32>),
}

impl Target {
    /// The CPUs, if it is whole CPUs.
    pub fn cpus(&self) -> Option<Vec<u32>> {
        if let Self::Cpus(cpus) = self { Some(cpus.clone()) } else { None }
    }

    pub fn scope(&self) -> Scope {
        match self {
            Self::Command => Scope::Command,
            Self::Cpus(_) => Scope::Cpus,
            _ => Scope::Tasks,
        }
    }

    pub(crate) fn check(&self, machine: &Machine) -> Result<(), Refusal> {
        let (cause, remedy) = match self {
            Self::Processes { pids: ids, .. } | Self::Threads(ids) => {
                let missing = ids.iter().find(|id| !Path::new(&format!("/proc/{id}")).exists());
                (missing.map(|id| format!("there is no process or thread {id}")), "see `ps -eT`")
            }
            Self::Cpus(cpus) => {
                let missing = cpus.iter().find(|cpu| !machine.online_cpus.contains(cpu));
                (missing.map(|cpu| format!("CPU {cpu} is not online")), "see `lscpu`")
            }
            _ => (None, ""),
        };
        cause.map_or(Ok(()), |cause| Err(Refusal::new(cause, remedy)))
    }

    /// The running processes that it covers.
    pub(crate) fn processes(&self) -> Vec<i32> {
        let mut pids = match self {
            Self::Command => Vec::new(),
            Self::Processes { pids: ids, .. } | Self::Threads(ids) => {
                ids.iter().filter_map(|&id| status_number(id, "Tgid")).collect()
            }
            Self::Cpus(_) => numbered_entries("/proc"),
            Self::User(uid) => {
                let is_owned = |pid: &i32| {
                    fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == *uid)
                };
                numbered_entries("/proc").into_iter().filter(is_owned).collect()
            }
        };
        if let Self::Processes { with_descendants: true, .. } = self {
            pids.extend(descendants_of(&pids));
        }
        pids.sort_unstable();
        pids.dedup();
        pids
    }

    /// The running threads to attach to.
    pub(crate) fn threads(&self) -> Vec<i32> {
        match self {
            Self::Threads(tids) => tids.clone(),
            _ => self.processes().into_iter().flat_map(threads_of).collect(),
        }
    }

    /// Whether it covers a thread of one of its processes.
    pub(crate) fn covers(&self, tid: i32) -> bool {
        !matches!(self, Self::Threads(tids) if !tids.contains(&tid))
    }

    /// Whether all that it names has ended.
    pub(crate) fn has_ended(&self) -> bool {
        let is_running = |&tid: &i32| is_runnable(tid).is_some();
        match self {
            Self::Threads(tids) => !tids.iter().any(is_running),
            // A process can outlive its first thread.
            Self::Processes { pids, .. } => {
                !pids.iter().any(|pid| is_running(pid) || threads_of(*pid).iter().any(is_running))
            }
            _ => false,
        }
    }
}

/// The running descendants of `pids`, without the recorder and its command.
pub(crate) fn descendants_of(pids: &[i32]) -> Vec<i32> {
    let mut children = HashMap::<i32, Vec<i32>>::default();
    for pid in numbered_entries("/proc").into_iter().filter(|&it| it != std::process::id() as i32) {
        children.entry(status_number(pid, "PPid").unwrap_or(0)).or_default().push(pid);
    }
    let (mut waiting, mut found) = (pids.to_vec(), Vec::new());
    while let Some(pid) = waiting.pop() {
        let own = children.remove(&pid).unwrap_or_default();
        waiting.extend(&own);
        found.extend(own.into_iter().filter(|child| !pids.contains(child)));
    }
    found
}

/// The descendants that `-p` does not cover, because they started before it attached.
#[derive(Default)]
pub(crate) struct LeftOut {
    /// Each process with its CPU time at the start.
    targets: Vec<(i32, u64)>,
    descendants: Vec<(i32, u64)>,
}

impl LeftOut {
    /// Call it before attaching, since later children inherit the events.
    pub fn of(target: &Target) -> Self {
        let Target::Processes { with_descendants: false, .. } = target else {
            return Self::default();
        };
        let timed =
            |pids: &[i32]| pids.iter().filter_map(|&it| Some((it, cpu_time(it)?))).collect();
        let pids = target.processes();
        Self { targets: timed(&pids), descendants: timed(&descendants_of(&pids)) }
    }

    /// A finding if they have used over a twentieth as much CPU time as the target, or have ended.
    pub fn finding(&self) -> Option<Finding> {
        let used = |&(pid, before): &(i32, u64)| cpu_time(pid)?.checked_sub(before);
        let total = |processes: &[(i32, u64)]| processes.iter().filter_map(used).sum::<u64>();
        let is_notable = 20 * total(&self.descendants) > total(&self.targets);
        let ran =
            self.descendants.iter().filter(|it| used(it).is_none_or(|time| is_notable && time > 0));
        let finding = Finding::if_any(Kind::DescendantsLeftOut, ran.count() as u64, |count| {
            format!(
                "work was done by {} that -p left out, because it follows only children that start later",
                counted(count, "child process")
            )
        });
        Some(finding?.remedy("add --descendants"))
    }
}

/// Opens the cgroup called `name` in the hierarchy that perf events follow.
pub(crate) fn open_cgroup(name: &str) -> Result<File, Refusal> {
    let mounts = mounts();
    let has_controller = |options: &str| options.split(',').any(|option| option == "perf_event");
    let old = mounts.iter().find(|[_, kind, options]| kind == "cgroup" && has_controller(options));
    let [root, ..] =
        old.or_else(|| mounts.iter().find(|[_, kind, _]| kind == "cgroup2")).ok_or_else(|| {
            Refusal::new("no cgroup hierarchy is mounted", "mount cgroup2 on /sys/fs/cgroup")
        })?;
    File::open(Path::new(root).join(name.trim_start_matches('/'))).map_err(|error| {
        Refusal::new(
            format!("cannot open the cgroup {name}: {error}"),
            format!("name a folder under {root}"),
        )
    })
}
