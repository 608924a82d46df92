//! A random subset of a burst's events, in bounded memory.

use crate::Event;

/// Every event has the same chance to be kept. It is halved whenever the subset is full, so between
/// half of `most` and `most` remain. Two runs with one seed choose the same events.
pub struct Subset<T> {
    pub kept: Vec<Event<T>>,
    most: usize,
    seed: u64,
    seen: u32,
    /// An event is kept if its random number is at most this.
    threshold: u64,
}

fn random(seed: u64, number: u32) -> u64 {
    let mix = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(seed.wrapping_add(number.into())))
}

impl<T> Subset<T> {
    pub fn new(most: usize, seed: u64) -> Self {
        Self { kept: Vec::new(), most, seed, seen: 0, threshold: u64::MAX }
    }

    /// `branches` are the taken branches before the event.
    #[inline]
    pub fn offer(&mut self, branches: usize, value: impl FnOnce() -> T) {
        let (number, seed) = (self.seen, self.seed);
        self.seen += 1;
        if self.most == 0 || random(seed, number) > self.threshold {
            return;
        }
        self.kept.push(Event { number, branches, value: value() });
        while self.kept.len() > self.most {
            self.threshold /= 2;
            self.kept.retain(|event| random(seed, event.number) <= self.threshold);
        }
    }
}
