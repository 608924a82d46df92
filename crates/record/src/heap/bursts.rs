//! What a burst knows of its thread's allocations. The worker reads how many the thread has logged while
//! it holds the thread. The emulator runs the preloaded library like any other code, so it sees those
//! from there on. The log cannot tell them, since other threads may lead the real one elsewhere.

use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Acquire;

use skidless_heap::Touch;
use skidless_heap::protocol::{header, ring};
use skidless_runahead::Trace;

use super::rings::{HeapMemory, offset_of};

#[derive(Clone, Copy)]
pub(crate) struct ThreadLog {
    /// See [`ring::COUNTING_FUNCTION`].
    pub counting_function: u64,
    /// The thread's ring and its [`ring::COUNT`], if it has one yet.
    pub logged: Option<(usize, u64)>,
}

impl ThreadLog {
    /// `None` if the process has no ring. The thread must not be running.
    pub fn read(memory: &HeapMemory, pid: i32, tid: i32) -> Option<Self> {
        let word = |place: usize| memory.header[place].load(Acquire);
        let rings = (0..memory.used_rings()).filter(|it| word(header::OWNERS + it) as i32 == pid);
        let writers = rings.map(|ring| (word(header::WRITERS + ring), ring));
        let (is_own, _, ring) = writers.map(|(it, ring)| (it as i32 == tid, it, ring)).max()?;
        // The event loop may have yet to map this ring.
        let mut words = [[0; 8]; ring::COUNTING_FUNCTION + 1];
        memory.file.read_exact_at(words.as_flattened_mut(), offset_of(ring) as u64).ok()?;
        let [count, counting_function] =
            [ring::COUNT, ring::COUNTING_FUNCTION].map(|it| u64::from_ne_bytes(words[it]));
        Some(Self { counting_function, logged: is_own.then_some((ring, count)) })
    }
}

/// For each of the burst's accesses, in their order.
pub(super) fn touches(trace: &Trace) -> impl Iterator<Item = Touch> {
    trace.accesses.iter().map(|access| {
        let address = access.value.address;
        let earlier = trace.entries.partition_point(|it| it.branches <= access.branches);
        let ahead = trace.entries[..earlier].iter().rev().find_map(|entry| match entry.value {
            [Some(block), Some(size), site] => {
                (address.wrapping_sub(block) < size).then_some(site.unwrap_or(0))
            }
            // A block that the emulator does not know may lie anywhere.
            _ => Some(0),
        });
        Touch { address, ahead }
    })
}
