//! An exact group-by in bounded memory, for keys that may differ in every sample.

use std::io;

use skidless_engine::Weight;

use super::sorter::{Merge, Run, Sorter};
use crate::aggregate::Groups;

/// Few enough for the table to stay in a core's own cache.
const MOST_GROUPS: usize = 1 << 14;

/// One worker's share. No key may be the beginning of another.
#[derive(Default)]
pub(super) struct Sums {
    recent: Groups<u64, Weight>,
    sorter: Sorter,
}

impl Sums {
    #[inline]
    pub fn add(&mut self, key: &[u64], weight: Weight) {
        *self.recent.entry(key) += weight;
        if self.recent.len() == MOST_GROUPS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for (key, weight) in std::mem::take(&mut self.recent).iter() {
            self.sorter.push(&[key, &[weight.period, weight.samples]]);
        }
    }

    pub fn finish(mut self) -> io::Result<Vec<Run>> {
        self.flush();
        self.sorter.finish()
    }
}

/// Calls `each` once for every distinct beginning of a key, in order. A beginning is all but the
/// last `N` words, and comes with each of its endings in order.
pub(super) fn each_group<const N: usize>(
    runs: Vec<Run>,
    mut each: impl FnMut(&[u64], &[([u64; N], Weight)]),
) -> io::Result<()> {
    let mut merge = Merge::new(runs)?;
    let (mut current, mut endings) = (Vec::new(), Vec::<([u64; N], Weight)>::new());
    while let Some([key @ .., period, samples]) = merge.first() {
        let weight = Weight { period: *period, samples: *samples };
        let (beginning, ending) = key.split_last_chunk().expect("keys have an ending");
        if beginning != current {
            if !endings.is_empty() {
                each(&current, &endings);
            }
            beginning.clone_into(&mut current);
            endings.clear();
        }
        match endings.last_mut() {
            Some((last, sum)) if last == ending => *sum += weight,
            _ => endings.push((*ending, weight)),
        }
        merge.advance()?;
    }
    if !endings.is_empty() {
        each(&current, &endings);
    }
    Ok(())
}
