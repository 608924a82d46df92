//! Whether a thread can be stopped without its noticing, and the stopped thread as the emulator
//! sees it.

use std::fs::File;
use std::io::Read;

use skidless_runahead::{Page, Source};

use super::mappings::Mappings;
use super::watch::Tick;
use crate::system::pause::Pause;

const EXITING: u64 = 0x4;
/// Clock ticks in the kernel that say nothing of a young thread's habits.
const START_UP: u64 = 2;
/// Up to the high halves of the YMM registers.
const XSAVE_SIZE: usize = 832;

/// What `/proc` says of a thread.
pub(super) struct Status {
    is_runnable: bool,
    cpu: u64,
    /// In clock ticks.
    user_time: u64,
    system_time: u64,
}

impl Status {
    pub fn read(Tick { pid, tid, .. }: &Tick) -> Option<Self> {
        let mut text = [0; 1024];
        let size = File::open(format!("/proc/{pid}/task/{tid}/stat")).ok()?.read(&mut text).ok()?;
        let after_name = text[..size].rsplit(|&byte| byte == b')').next()?;
        let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_ascii_whitespace());
        // As proc(5) numbers them.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            is_runnable: *fields.first()? == "R" && number(9)? & EXITING == 0,
            cpu: number(39)?,
            user_time: number(14)?,
            system_time: number(15)?,
        })
    }

    /// A stop can cut a long read or write short, so it is kept out of system calls. A worker that
    /// is `prompt` has taken the thread's CPU at the tick, in user mode. A later one finds it
    /// anywhere, and leaves it alone if it is often in the kernel.
    pub fn is_safe_to_stop(&self, tick: &Tick, prompt: bool) -> bool {
        let is_as_at_tick = prompt && self.cpu == u64::from(tick.cpu);
        let is_often_in_kernel = 3 * self.system_time.saturating_sub(START_UP) > self.user_time;
        self.is_runnable && (is_as_at_tick || !is_often_in_kernel)
    }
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
        self.read_pages(&[page], std::slice::from_mut(into)) == 1
    }

    fn read_pages(&mut self, pages: &[u64], into: &mut [Page]) -> usize {
        self.pause.read_pages(pages, into)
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
