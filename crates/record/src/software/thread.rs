//! Whether a thread can be stopped without its noticing, and the stopped thread as the emulator
//! sees it.

use std::fs::File;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

use skidless_runahead::{Page, Source, XSAVE_SIZE};

use super::mappings::Mappings;
use super::timer::Tick;
use crate::system::pause::Pause;

const EXITING: u64 = 0x4;
/// This many clock ticks of system time are put down to a thread's start, and ignored.
const START_UP: u64 = 2;

/// What `/proc` says of a thread.
pub(super) struct Status {
    is_runnable: bool,
    cpu: u64,
    /// In clock ticks.
    user_time: u64,
    system_time: u64,
}

/// The file of the last thread that was asked about. With cold caches, opening it costs more than
/// reading it.
#[derive(Default)]
pub(super) struct StatusFile(Option<(i32, File)>);

impl StatusFile {
    pub fn read(&mut self, &Tick { pid, tid, .. }: &Tick) -> Option<Status> {
        let mut text = [0; 1024];
        // It fails once its thread has ended, even if another has the same id.
        let kept = self.0.as_ref().filter(|(owner, _)| *owner == tid);
        let size = kept.and_then(|(_, file)| file.read_at(&mut text, 0).ok()).or_else(|| {
            let file = File::open(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
            self.0.insert((tid, file)).1.read_at(&mut text, 0).ok()
        })?;
        Status::parse(&text[..size])
    }
}

impl Status {
    fn parse(text: &[u8]) -> Option<Self> {
        let fields = crate::system::procfs::stat_fields(text)?;
        // As proc(5) numbers them.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            is_runnable: *fields.first()? == "R" && number(9)? & EXITING == 0,
            cpu: number(39)?,
            user_time: number(14)?,
            system_time: number(15)?,
        })
    }

    /// A stop can cut a long transfer short, so it is kept out of system calls. `is_fragile` says
    /// that this has happened to the process before.
    pub fn is_safe_to_stop(&self, tick: &Tick, arrival: Arrival, is_fragile: bool) -> bool {
        let has_moved = self.cpu != u64::from(tick.cpu);
        let is_often_in_kernel = 3 * self.system_time.saturating_sub(START_UP) > self.user_time;
        match if has_moved { Arrival::Late } else { arrival } {
            _ if !self.is_runnable => false,
            Arrival::Preempting => true,
            _ if is_fragile => false,
            Arrival::Prompt => true,
            Arrival::Late => !(is_often_in_kernel || writes_large_blocks(tick) && has_stream(tick)),
        }
    }
}

/// How soon after a tick the worker ran, which limits how far the thread has left user mode behind.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    /// The thread has not run at all, since a real-time worker has taken its CPU.
    Preempting,
    /// The thread has most likely not run.
    Prompt,
    Late,
}

/// Whether it can write to a pipe or a socket other than its standard error. A signal does not cut
/// a write to a file short.
fn has_stream(Tick { pid, tid, .. }: &Tick) -> bool {
    const MOST_LOOKED_AT: usize = 64;
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/task/{tid}/fd"));
    descriptors.into_iter().flatten().flatten().enumerate().any(|(index, entry)| {
        let is_writable = || entry.metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0);
        let kind = || std::fs::metadata(entry.path()).map(|file| file.file_type());
        let is_stream = || kind().is_ok_and(|kind| kind.is_fifo() || kind.is_socket());
        index == MOST_LOOKED_AT || (entry.file_name() != "2" && is_writable() && is_stream())
    })
}

/// Smaller writes to a pipe are never split.
fn writes_large_blocks(Tick { pid, tid, .. }: &Tick) -> bool {
    let text = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/io")).unwrap_or_default();
    let number = |key| text.lines().find_map(|line| line.strip_prefix(key)?.parse::<u64>().ok());
    let counts = number("wchar: ").zip(number("syscw: "));
    counts.is_some_and(|(bytes, calls)| bytes / calls.max(1) > libc::PIPE_BUF as u64)
}

pub(super) struct Stopped<'a> {
    pause: &'a Pause,
    mappings: &'a Mappings,
    xsave: [u8; XSAVE_SIZE],
}

impl<'a> Stopped<'a> {
    pub fn new(pause: &'a Pause, mappings: &'a Mappings) -> Self {
        Self { pause, mappings, xsave: [0; XSAVE_SIZE] }
    }
}

impl Source for Stopped<'_> {
    fn read_page(&mut self, page: u64, into: &mut Page) -> bool {
        self.pause.read_page(page, into)
    }

    fn is_stable(&mut self, page: u64) -> bool {
        self.mappings.is_stable_code(page)
    }

    fn is_writable(&mut self, page: u64) -> bool {
        self.mappings.is_writable(page)
    }

    fn xsave(&mut self) -> Option<&[u8]> {
        let size = self.pause.vector_registers(&mut self.xsave)?;
        self.xsave.get(..size)
    }
}
