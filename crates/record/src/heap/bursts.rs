//! A burst's place in its thread's log. The worker reads the ring's count of allocations while it holds
//! the thread. The emulator runs the preloaded library like any other code, so the burst's branches show
//! the allocations from there on, although the thread has yet to log them.
//!
//! A thread without a ring has none in its burst, since taking a ring needs a system call.

use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Acquire;

use skidless_heap::Place;
use skidless_heap::protocol::{header, ring};
use skidless_runahead::Taken;

use super::rings::{HeapMemory, offset_of};

/// How far a thread has come in its log.
#[derive(Clone, Copy)]
pub(crate) struct LogEnd {
    ring: usize,
    count: u64,
    counting_function: u64,
}

impl LogEnd {
    /// `None` if the thread has no ring. It must not be running.
    pub fn of(tid: i32, memory: &HeapMemory) -> Option<Self> {
        let writers = (0..memory.used_rings())
            .map(|ring| (memory.header[header::WRITERS + ring].load(Acquire), ring));
        let (_, ring) = writers.filter(|&(writer, _)| writer as i32 == tid).max()?;
        // The event loop may have yet to map this ring.
        let mut words = [[0; 8]; ring::COUNTING_FUNCTION + 1];
        memory.file.read_exact_at(words.as_flattened_mut(), offset_of(ring) as u64).ok()?;
        let [count, counting_function] =
            [ring::COUNT, ring::COUNTING_FUNCTION].map(|it| u64::from_ne_bytes(words[it]));
        Some(Self { ring, count, counting_function })
    }

    /// For a burst from the address `start`, the place of an access after so many of its branches.
    pub(super) fn places(self, start: u64, branches: &[Taken]) -> impl Fn(usize) -> Place + use<> {
        let targets = std::iter::once(start).chain(branches.iter().map(|it| it.to));
        let counted = targets.enumerate().filter(|it| it.1 == self.counting_function);
        let counted = Vec::from_iter(counted.map(|(branches_before, _)| branches_before));
        move |branches_before| {
            let ahead = counted.partition_point(|&it| it <= branches_before) as u64;
            let at_access = self.count.saturating_add(ahead);
            Place { ring: self.ring, at_tick: self.count, at_access }
        }
    }
}
