//! The set of live blocks that were sampled. Only their ends are logged.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64};

const BUCKETS: usize = 1 << 16;
const WAYS: usize = 8;
/// A bucket that was once too small is taken to hold every address from then on.
const OVERFLOWED: u8 = 0x80;

/// `free` nearly always stops at these, which fit in a cache.
static COUNTS: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];
static BLOCKS: [[AtomicU64; WAYS]; BUCKETS] =
    [const { [const { AtomicU64::new(0) }; WAYS] }; BUCKETS];

/// Blocks that are near each other have buckets that are.
#[inline(always)]
fn bucket(block: u64) -> usize {
    (block >> 4 ^ block >> 20) as usize % BUCKETS
}

fn replace(bucket: usize, old: u64, new: u64) -> bool {
    let mut equal = BLOCKS[bucket].iter().filter(|it| it.load(Relaxed) == old);
    equal.any(|it| it.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
}

pub fn insert(block: u64) {
    let bucket = bucket(block);
    match replace(bucket, 0, block) {
        true => COUNTS[bucket].fetch_add(1, Relaxed),
        false => COUNTS[bucket].fetch_or(OVERFLOWED, Relaxed),
    };
}

#[inline(always)]
pub fn may_hold(block: u64) -> bool {
    block != 0 && COUNTS[bucket(block)].load(Relaxed) != 0
}

/// False if the block was not in the set.
#[inline(never)]
pub fn remove(block: u64) -> bool {
    let bucket = bucket(block);
    let was_held = replace(bucket, block, 0);
    if was_held {
        COUNTS[bucket].fetch_sub(1, Relaxed);
    }
    was_held || COUNTS[bucket].load(Relaxed) & OVERFLOWED != 0
}
