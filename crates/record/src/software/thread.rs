//! A thread that is off its CPU, as the emulator sees it.

use skidless_runahead::{Emulator, PAGE_SIZE, Page, Source, Trace};

use super::mappings::Mappings;
use crate::system::memory::{read_memory, read_own, read_pieces, robust_list};
use crate::system::process::now;

pub(super) const CACHE_LINE: u64 = 64;

pub(super) struct Thread<'a> {
    pub tid: i32,
    pub mappings: &'a Mappings,
    pub clock: i32,
    /// When each page had been read.
    pub read_times: Vec<u64>,
}

impl Source for Thread<'_> {
    fn read_page(&mut self, page: u64, into: &mut Page) -> bool {
        // The call respects the page's protection, and copies a single page whole or not at all.
        let is_read = read_memory(self.tid, page, into).is_ok()
            || self.mappings.own_clock_page(page).is_some_and(|own| read_own(own, into).is_ok());
        self.read_times.extend(is_read.then(|| now(self.clock)));
        is_read
    }

    fn is_stable(&mut self, page: u64) -> bool {
        self.mappings.is_stable_code(page)
    }

    fn is_writable(&mut self, page: u64) -> bool {
        self.mappings.is_writable(page)
    }
}

/// No sample holds the base of `fs`. glibc's descriptor of the thread begins there with its own
/// address, and has the head of the thread's robust futexes some 700 bytes in.
pub(super) fn find_fs_base(tid: i32) -> Option<u64> {
    const ALIGNMENT: usize = 64;
    const SEARCHED: usize = 512;
    let farthest = robust_list(tid).ok()?.checked_sub(2 * SEARCHED as u64)?;
    let (start, mut bytes) = (farthest.next_multiple_of(ALIGNMENT as u64), [0; SEARCHED]);
    let length = read_memory(tid, start, &mut bytes).ok()?;
    let places = (start..).step_by(ALIGNMENT).zip(bytes[..length].chunks(ALIGNMENT));
    places.filter(|(at, bytes)| bytes.starts_with(&at.to_le_bytes())).map(|(at, _)| at).next()
}

/// The lines of the kept accesses that have changed since the burst read them, in order. While the
/// thread is held, only another thread can have done that.
pub(super) fn changed_lines(
    thread: &Thread<'_>,
    trace: &Trace,
    emulator: &mut Emulator,
) -> Vec<u64> {
    let lines = trace.accesses.iter().map(|event| event.value.address & !(CACHE_LINE - 1));
    let mut lines = Vec::from_iter(lines.filter(|&line| thread.mappings.is_writable(line)));
    lines.sort_unstable();
    lines.dedup();
    let mut bytes = vec![0; lines.len() * CACHE_LINE as usize];
    let length = read_pieces(thread.tid, &lines, &mut bytes).unwrap_or(0);
    let mut present = bytes[..length].chunks_exact(CACHE_LINE as usize);
    lines.retain(|&line| {
        let offset = line as usize % PAGE_SIZE;
        let earlier = emulator.original_page(line - offset as u64);
        present.next().zip(earlier).is_some_and(|(now, page)| !page[offset..].starts_with(now))
    });
    lines
}

#[cfg(test)]
mod tests {
    #[test]
    #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
    #[allow(unsafe_code)]
    fn the_base_of_fs_is_what_the_c_library_calls_the_thread() {
        // SAFETY: the call has no preconditions.
        let own = unsafe { libc::pthread_self() };
        assert_eq!(super::find_fs_base(rustix::thread::gettid().as_raw_pid()), Some(own));
    }
}
