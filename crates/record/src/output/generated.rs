//! The perf maps and jitdump files of the recorded processes. They are copied to the build-id cache at
//! the end, so that names outlast the process, its container and a cleaned `/tmp`.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use rustix::fs::{CWD, MemfdFlags, Mode, OFlags};
use skidless_binary::{BuildIdCache, relative, running};
use skidless_findings::Finding;
use skidless_perfdata::Mmap;

use super::binaries::not_cached;
use crate::runtimes::{Runtime, ask_jvm};
use crate::system::procfs;
use crate::{Options, Target};

/// The files of further processes are not held open, which bounds the descriptors.
const MOST_HELD: usize = 128;
/// The times of files and of processes are rounded to clock ticks.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Process {
    /// Its `/tmp` if that is not ours, and its own id there. Holding it open keeps it mounted.
    container: Option<(File, u32)>,
    jitdump: Option<(PathBuf, Option<File>)>,
    has_generated_code: bool,
    /// It was forked from a process with such code, and may describe more in the same memory.
    has_inherited_code: bool,
    /// `None` if it had ended by the time that its code was seen.
    started: Option<SystemTime>,
    is_jvm: bool,
}

impl Process {
    fn may_describe_code(&self) -> bool {
        self.has_generated_code || self.has_inherited_code
    }
}

pub(crate) struct GeneratedCode {
    /// Makes the ids of this recording differ from those of any other.
    salt: [u64; 2],
    began: SystemTime,
    processes: HashMap<u32, Process>,
    held: usize,
    reported: HashSet<Runtime>,
}

impl Default for GeneratedCode {
    fn default() -> Self {
        let (random, (processes, held, reported)) = (RandomState::new(), Default::default());
        Self {
            salt: [0, 1].map(|it| random.hash_one(it)),
            began: SystemTime::now(),
            processes,
            held,
            reported,
        }
    }
}

/// Follows no last link and waits for no FIFO, since any user can write to `/tmp`.
fn open_regular(folder: impl std::os::fd::AsFd, path: &Path) -> Option<File> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(folder, path, flags, Mode::empty()).ok()?);
    file.metadata().ok()?.is_file().then_some(file)
}

fn container(pid: u32) -> Option<(File, u32)> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder =
        File::from(rustix::fs::open(format!("/proc/{pid}/root/tmp"), flags, Mode::empty()).ok()?);
    let identity =
        |status: io::Result<std::fs::Metadata>| status.ok().map(|it| (it.dev(), it.ino()));
    let inner = running::pid_in_container(pid)?;
    let is_ours =
        inner == pid && identity(folder.metadata()) == identity(Path::new("/tmp").metadata());
    (!is_ours).then_some((folder, inner))
}

impl GeneratedCode {
    /// The build id of the process's generated code. It ends in the process id, so that readers can
    /// derive that of a forked child, which no mapping carries.
    pub fn id(&self, pid: u32) -> Vec<u8> {
        let [first, second] = self.salt.map(u64::to_le_bytes);
        [Mmap::GENERATED, &first, &second[..4], &pid.to_be_bytes()].concat()
    }

    /// Notes an executable mapping. Gives a finding the first time that it shows a runtime which will
    /// not describe its code.
    pub fn observe(&mut self, mmap: &Mmap<'_>, options: &Options) -> Option<Finding> {
        let (pid, path) = (mmap.pid as u32, Path::new(OsStr::from_bytes(mmap.path)));
        let (has_room, name) =
            (self.held < MOST_HELD, path.file_name().unwrap_or_default().as_bytes());
        if mmap.may_be_generated() {
            let process = self.processes.entry(pid).or_default();
            if !std::mem::replace(&mut process.has_generated_code, true) {
                self.locate(pid, options.target == Target::Command, has_room);
            }
        } else if name.starts_with(b"jit-") && name.ends_with(b".dump") {
            let in_process = Path::new(&format!("/proc/{pid}/root")).join(relative(path));
            let file = has_room.then(|| open_regular(CWD, &in_process)).flatten();
            self.held += usize::from(file.is_some());
            self.processes.entry(pid).or_default().jitdump = Some((path.into(), file));
        }
        let runtime = Runtime::of(mmap.path)?;
        if runtime == Runtime::Java {
            self.processes.entry(pid).or_default().is_jvm = true;
        }
        let is_launched = options.target == Target::Command;
        let is_asked =
            options.runtimes && runtime.can_describe() && (is_launched || runtime == Runtime::Java);
        let is_silent =
            !is_asked && !self.reported.contains(&runtime) && !runtime.has_switch(pid)?;
        (is_silent && self.reported.insert(runtime)).then(|| runtime.finding(is_launched))
    }

    /// Notes a fork, whose child has a file of its own if it goes on generating code.
    pub fn observe_fork(&mut self, parent: u32, pid: u32) {
        if parent != pid && self.processes.get(&parent).is_some_and(Process::may_describe_code) {
            self.processes.entry(pid).or_default().has_inherited_code = true;
            // Most children execute another program at once, so they must not take all the room.
            self.locate(pid, true, self.held < MOST_HELD / 2);
        }
    }

    /// Finds out when the process started and where its `/tmp` is, while it still runs.
    fn locate(&mut self, pid: u32, started_in_run: bool, has_room: bool) {
        let process = self.processes.entry(pid).or_default();
        let at_least = process.started.or(started_in_run.then_some(self.began));
        process.started = procfs::started(pid as i32).or(at_least);
        if has_room && process.container.is_none() {
            process.container = container(pid).inspect(|_| self.held += 1);
        }
    }

    /// For a recording that will not [`Self::keep`] their files.
    pub fn forget_processes(&mut self) {
        (self.processes, self.held) = Default::default();
    }

    /// Call it once the command has ended, since some runtimes write only as they exit.
    pub fn keep(self, options: &Options) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut result = Ok(());
        for (&pid, process) in self.processes.iter().filter(|it| it.1.may_describe_code()) {
            // jcmd sends SIGQUIT, which would end any other program that has this id by now.
            let maps = || std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            if options.runtimes
                && process.is_jvm
                && String::from_utf8_lossy(&maps()).contains("/libjvm.so")
            {
                findings.extend(ask_jvm(pid));
            }
            result = result
                .and(options.cache.as_ref().map_or(Ok(()), |it| self.store(pid, process, it)));
        }
        options.cache.iter().filter(|_| !self.processes.is_empty()).for_each(BuildIdCache::trim);
        findings.extend(result.err().map(not_cached));
        findings
    }

    fn store(&self, pid: u32, process: &Process, cache: &BuildIdCache) -> io::Result<()> {
        let name = PathBuf::from(format!("/tmp/perf-{pid}.map"));
        let jitdump = process.jitdump.as_ref().and_then(|(path, held)| {
            held.as_ref().map_or_else(|| open_regular(CWD, path), |it| it.try_clone().ok())
        });
        let map = || match &process.container {
            Some((folder, inner)) => open_regular(folder, format!("perf-{inner}.map").as_ref()),
            None => open_regular(CWD, &name),
        };
        let Some(file) = jitdump.or_else(map) else { return Ok(()) };
        let written = file.metadata()?.modified()? + CLOCK_SLACK;
        if process.started.is_some_and(|started| written < started) {
            // An earlier process with this id left it. An empty copy keeps readers from using it.
            let empty = File::from(rustix::fs::memfd_create("empty", MemfdFlags::CLOEXEC)?);
            return cache.add_generated(&empty, &name, &self.id(pid));
        }
        // A JVM's map is of one moment. If that was before the recording, the user may yet ask again.
        if process.is_jvm && written < self.began {
            return Ok(());
        }
        cache.add_generated(&file, &name, &self.id(pid))
    }
}
