//! Taking the words out of a ring.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::protocol::ring::{DATA, DATA_WORDS, HEAD, TAIL};

/// What has been written since the last call. The program may have overwritten the head, so that
/// is not trusted.
pub fn take_words(ring: &[AtomicU64]) -> Vec<u64> {
    let (head, tail) = (ring[HEAD].load(Acquire), ring[TAIL].load(Relaxed));
    let count = head.wrapping_sub(tail).min(DATA_WORDS as u64) as usize;
    let (wrapped, first) = ring[DATA..].split_at(tail as usize % DATA_WORDS);
    let first = &first[..count.min(first.len())];
    let parts = first.iter().chain(&wrapped[..count - first.len()]);
    let words = parts.map(|word| word.load(Relaxed)).collect();
    ring[TAIL].store(head, Release);
    words
}
