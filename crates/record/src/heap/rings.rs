//! The recorder's end of the memory that it shares with the preloaded library.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, getrlimit, test_kill_process};
use skidless_findings::{Finding, Kind, counted};
use skidless_heap::protocol::{MEMORY_NAME, Obstacle, header, ring};
use skidless_heap::{Chunk, take_words};
use skidless_pmu::Request;

use crate::Error;
use crate::error::Context;
use crate::system::process::now;
use crate::system::shared::SharedWords;

/// The time between passes while a ring fills quickly, and otherwise. A ring outlasts the shorter
/// one in a thread that does nothing but allocate.
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(8)];
/// With more words than this on their way to the writer, the rings fill up and their threads wait.
const LARGEST_BACKLOG: usize = 2 << 20;
/// Processes that have ended are looked for this often, in nanoseconds.
const SWEEP: u64 = 100_000_000;

pub(crate) struct HeapMemory {
    pub(super) file: File,
    pub(super) header: SharedWords,
    /// The rings that the file has room for.
    capacity: usize,
}

pub(crate) struct HeapRings {
    memory: Arc<HeapMemory>,
    rings: Vec<Arc<SharedWords>>,
    clock: i32,
    /// When the last pass that read the rings began, and the last that looked for ended processes.
    last_pass: u64,
    last_sweep: u64,
    is_busy: bool,
    backlog: Arc<AtomicUsize>,
    reports_read: u64,
    obstacles: BTreeMap<Obstacle, u64>,
    of_program: Vec<Finding>,
    pub is_sampling: AtomicBool,
}

/// What one pass has read.
pub(crate) struct Logs {
    pub(super) chunks: Vec<(Chunk, Arc<SharedWords>)>,
    /// The processes that are no longer followed.
    pub(super) given_up: Vec<i32>,
    /// The logs are complete up to this time.
    pub(super) until: u64,
    pub(super) is_sampling: bool,
    pub(super) ends_file: bool,
    backlog: Arc<AtomicUsize>,
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.backlog.fetch_sub(self.chunks.iter().map(|it| it.0.words.len()).sum(), Relaxed);
    }
}

pub(super) fn offset_of(ring: usize) -> usize {
    header::BYTES + ring * ring::BYTES
}

impl HeapMemory {
    /// The program may have overwritten the header.
    pub(super) fn used_rings(&self) -> usize {
        self.capacity.min(self.header[header::USED].load(Acquire) as usize)
    }
}

impl HeapRings {
    pub(super) fn new(request: &Request, of_program: Vec<Finding>) -> Result<Self, Error> {
        // The file is sparse, but its size counts against the limit.
        let largest = getrlimit(Resource::Fsize).current.map_or(usize::MAX, |it| it as usize);
        let capacity =
            (largest.saturating_sub(header::BYTES) / ring::BYTES).min(header::MOST_RINGS);
        let create = || -> io::Result<_> {
            let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
            let file = File::from(memfd_create(MEMORY_NAME, flags)?);
            if capacity == 0 {
                return Err(Errno::FBIG.into());
            }
            file.set_len(offset_of(capacity) as u64)?;
            fcntl_add_seals(&file, SealFlags::SHRINK)?;
            Ok((SharedWords::map(&file, 0, header::BYTES)?, file))
        };
        let (header, file) = create().context("make the shared memory for --heap")?;
        let clock = request.clock.unwrap_or(libc::CLOCK_MONOTONIC);
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino());
        header[header::CLOCK].store(clock as u64, Relaxed);
        header[header::CAPACITY].store(capacity as u64, Relaxed);
        header[header::PID_NAMESPACE].store(namespace, Relaxed);
        header[header::HEARTBEAT].store(1, Relaxed);
        Ok(Self {
            memory: Arc::new(HeapMemory { file, header, capacity }),
            rings: Vec::new(),
            clock,
            last_pass: now(clock),
            last_sweep: 0,
            is_busy: true,
            backlog: Arc::default(),
            reports_read: 0,
            obstacles: BTreeMap::new(),
            of_program,
            is_sampling: AtomicBool::new(!request.start_disabled),
        })
    }

    /// By which the command opens the memory. So it inherits no descriptor.
    pub(super) fn path(&self) -> String {
        let own = std::fs::read_link("/proc/self").unwrap_or_default();
        format!("/proc/{}/fd/{}", own.display(), self.memory.file.as_raw_fd())
    }

    /// Call it before the command starts, since the library counts its allocations only then.
    pub fn share_with_bursts(&self) -> Arc<HeapMemory> {
        self.memory.header[header::HAS_BURSTS].store(1, Relaxed);
        Arc::clone(&self.memory)
    }

    pub fn pause(&self) -> Duration {
        PAUSES[usize::from(!self.is_busy)]
    }

    /// `None` if the writer is too far behind.
    pub fn read(&mut self, ends_file: bool) -> Result<Option<Logs>, Error> {
        self.memory.header[header::HEARTBEAT].fetch_add(1, Relaxed);
        if self.backlog.load(Relaxed) > LARGEST_BACKLOG && !ends_file {
            return Ok(None);
        }
        let began = now(self.clock);
        let sweeps = began.saturating_sub(self.last_sweep) >= SWEEP;
        for number in self.rings.len()..self.memory.used_rings() {
            let ring = SharedWords::map(&self.memory.file, offset_of(number), ring::BYTES);
            self.rings.push(Arc::new(ring.context("map a ring for --heap")?));
        }
        let mut chunks = Vec::new();
        for (number, ring) in self.rings.iter().enumerate() {
            let owner = &self.memory.header[header::OWNERS + number];
            let pid = Some(owner.load(Acquire) as i32).filter(|&it| it > 0);
            let Some(pid) = pid.and_then(Pid::from_raw) else { continue };
            let has_ended = sweeps && test_kill_process(pid) == Err(Errno::SRCH);
            let words = take_words(ring);
            if !words.is_empty() {
                self.backlog.fetch_add(words.len(), Relaxed);
                let (pid, time) = (pid.as_raw_pid(), self.last_pass..now(self.clock));
                chunks.push((Chunk { ring: number, pid, time, words }, Arc::clone(ring)));
            }
            let erase = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if has_ended
                && fallocate(&self.memory.file, erase, offset_of(number) as u64, ring::BYTES as u64)
                    .is_ok()
            {
                owner.store(0, Release);
            }
        }
        (self.last_pass, self.is_busy) =
            (began, chunks.iter().any(|it| it.0.words.len() > ring::DATA_WORDS / 16));
        if sweeps {
            self.last_sweep = began;
        }
        let (given_up, is_sampling) = (self.read_reports(), self.is_sampling.load(Relaxed));
        let backlog = Arc::clone(&self.backlog);
        Ok(Some(Logs { chunks, given_up, until: began, is_sampling, ends_file, backlog }))
    }

    fn read_reports(&mut self) -> Vec<i32> {
        use Obstacle::*;
        let mut pids = Vec::new();
        if self.reports_read < self.memory.header[header::REPORTED].load(Acquire) {
            for report in &self.memory.header[header::REPORTS..][..header::MOST_REPORTS] {
                let (report, all) = (
                    report.swap(0, Acquire),
                    [OwnMalloc, OwnNew, PidNamespace, NoRing, RecorderStalled],
                );
                if let Some(obstacle) = all.into_iter().find(|&it| it as u8 == report as u8) {
                    *self.obstacles.entry(obstacle).or_default() += 1;
                    self.reports_read += 1;
                    pids.push((report >> 8) as i32);
                }
            }
        }
        pids
    }

    pub fn findings(&self) -> Vec<Finding> {
        let of_obstacle = |(obstacle, &count): (&Obstacle, &u64)| {
            let (why, remedy) = match obstacle {
                Obstacle::OwnMalloc => {
                    ("the executable has a malloc of its own", "link it without that allocator")
                }
                Obstacle::OwnNew => (
                    "its allocator has an operator new that bypasses malloc, as jemalloc, tcmalloc and the sanitizers do",
                    "neither preload that allocator nor link with it",
                ),
                Obstacle::PidNamespace => {
                    ("it is in another pid namespace", "run skidless in there")
                }
                Obstacle::NoRing => (
                    "a thread got no ring for its log",
                    "raise `ulimit -v` and `ulimit -f`, and keep to 4096 threads",
                ),
                Obstacle::RecorderStalled => {
                    ("the recorder stood still for seconds", "record again")
                }
            };
            let processes = counted(count, "process");
            let message = format!("the heap of {processes} was not followed, because {why}");
            Finding::new(Kind::HeapNotFollowed, message).remedy(remedy)
        };
        self.of_program.iter().cloned().chain(self.obstacles.iter().map(of_obstacle)).collect()
    }
}

impl Drop for HeapRings {
    /// Processes that run on then stop logging once their rings are full.
    fn drop(&mut self) {
        self.memory.header[header::HEARTBEAT].store(0, Relaxed);
    }
}
