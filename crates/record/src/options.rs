//! What a recording is asked to do, and what it reports while it runs.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use skidless_binary::BuildIdCache;
use skidless_findings::Finding;
use skidless_pmu::{Plan, Request};

use crate::{Control, Processing, Recent, Target};

#[derive(Debug, Default)]
pub struct Options {
    pub request: Request,
    pub target: Target,
    pub command: Vec<OsString>,
    /// What the command gets in place of our standard input, output and error.
    pub command_streams: [Option<OwnedFd>; 3],
    /// One for all events, or one for each. An empty name means none.
    pub cgroups: Vec<String>,
    /// `None` is standard output.
    pub output: Option<PathBuf>,
    /// Keep the newest records here, instead of writing any to `output`.
    pub recent: Option<Arc<Recent>>,
    /// The size of each ring for samples, in bytes. It is a power of two.
    pub ring_size: Option<usize>,
    /// Rings for threads instead of CPUs.
    pub per_thread: bool,
    /// Wake for every record.
    pub unbuffered: bool,
    /// A priority under SCHED_FIFO.
    pub real_time: Option<u32>,
    /// A zstd level.
    pub compression: Option<i32>,
    /// Write a directory, with at most this many threads that drain the rings into a file each.
    pub threads: Option<usize>,
    pub max_size: Option<u64>,
    pub switching: Switching,
    /// When, from the start, to enable (true) or disable the events. Sorted by time.
    pub schedule: Vec<(Duration, bool)>,
    pub control: Option<Control>,
    pub processing: Option<Box<dyn Processing>>,
    /// Have Java, Node.js and Python describe the code that they generate.
    pub runtimes: bool,
    /// Trace the target for the whole run, to set events on symbols in time. The target can notice.
    pub trace: bool,
    pub cache: Option<BuildIdCache>,
}

/// When to finish a file, under a name that ends in the time, and begin the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Switching {
    pub on_signal: bool,
    pub at_size: Option<u64>,
    pub every: Option<Duration>,
    /// How many finished files to keep.
    pub keep: Option<usize>,
    /// The last file's name ends in the time too.
    pub stamp_last: bool,
}

impl Switching {
    pub fn is_on(&self) -> bool {
        self.on_signal || self.at_size.is_some() || self.every.is_some()
    }
}

/// What the user should hear of while a recording runs.
#[derive(Debug)]
pub enum Notice<'a> {
    /// The events are open, and the command has yet to start.
    Planned(&'a Plan),
    Enabled(bool),
    Dumped(&'a Path),
    /// The run failed or was empty, so `path` is as before. What it did record is in `partial`.
    EarlierKept {
        path: &'a Path,
        partial: Option<&'a Path>,
    },
    UnknownCommand(&'a str),
    /// It cannot wait for the end, since the user may want to start again.
    Finding(&'a Finding),
}
