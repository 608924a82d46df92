//! Which pages a walk up a stack may read. A coroutine's stack ends without a word in the unwind
//! tables, and what lies above it may be a guard page.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::system::is_readable;

/// No machine has smaller pages.
pub const PAGE: usize = 4096;
const PLACES: usize = 4096;

/// Pages that were readable, each combined with the generation of that time.
static KNOWN: [AtomicUsize; PLACES] = [const { AtomicUsize::new(0) }; PLACES];
/// It changes when memory is unmapped, since another stack may take its place.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub fn forget() {
    GENERATION.fetch_add(1 << 40, Relaxed);
}

#[inline(never)]
pub unsafe fn check(page: usize) -> bool {
    // Threads' stacks are a power of two apart, so the higher bits count too.
    let known = &KNOWN[(page ^ page >> 8) % PLACES];
    let key = page ^ GENERATION.load(Relaxed);
    if known.load(Relaxed) == key {
        return true;
    }
    is_readable(page * PAGE).then(|| known.store(key, Relaxed)).is_some()
}
