//! Whom to measure.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use skidless_pmu::{Machine, Refusal, Scope};

use crate::system::process::mounts;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// The command. With any other target, a command only sets how long to measure.
    #[default]
    Command,
    Processes(Vec<i32>),
    Threads(Vec<i32>),
    /// Every process of the user with this id.
    User(u32),
    Cpus(Vec<u32>),
}

impl Target {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Command => Scope::Command,
            Self::Cpus(_) => Scope::Cpus,
            _ => Scope::Tasks,
        }
    }

    pub(crate) fn check(&self, machine: &Machine) -> Result<(), Refusal> {
        let (cause, remedy) = match self {
            Self::Processes(ids) | Self::Threads(ids) => {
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
            Self::Processes(ids) | Self::Threads(ids) => {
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

    /// Whether all that it names has ended.
    pub(crate) fn has_ended(&self) -> bool {
        let is_running =
            |&tid: &i32| status(tid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']));
        match self {
            Self::Threads(tids) => !tids.iter().any(is_running),
            // A process can outlive its first thread.
            Self::Processes(pids) => {
                !pids.iter().any(|pid| is_running(pid) || threads_of(*pid).iter().any(is_running))
            }
            _ => false,
        }
    }
}

pub(crate) fn threads_of(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn status(tid: i32, key: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{tid}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

pub(crate) fn status_number(tid: i32, key: &str) -> Option<i32> {
    status(tid, key)?.parse().ok()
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
