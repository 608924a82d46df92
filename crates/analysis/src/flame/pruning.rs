//! Fewer distinct stacks for the same samples.
//!
//! A stack keeps its outer frames for as long as they are heavy, and its innermost one, so the
//! figures of heavy frames stay exact in both directions. One frame stands for those between.

use foldhash::HashMap;
use skidless_engine::Weight;

use crate::groups::Groups;

/// A sampled function keeps its name down to this fraction of the threshold.
const LEAF_ALLOWANCE: f64 = 0.1;

pub(super) struct Pruner<'s> {
    /// From the root, with those that begin alike next to each other.
    paths: Vec<(&'s [u32], Weight)>,
    whole: Weight,
    least_percent: f64,
}

#[derive(Default)]
pub(super) struct Pruned {
    pub paths: Groups<u32, ()>,
    /// What became of each path.
    pub numbers: Vec<u32>,
    /// Of the paths that lost frames.
    pub weight: Weight,
}

impl<'s> Pruner<'s> {
    pub fn new(paths: Vec<(&'s [u32], Weight)>, least_percent: f64) -> Self {
        Self { whole: paths.iter().map(|(_, weight)| *weight).sum(), paths, least_percent }
    }

    /// How many of each path's frames are heavy.
    fn heavy_depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.paths.len()];
        let mut pending = vec![(0..self.paths.len(), 0)];
        while let Some((range, depth)) = pending.pop() {
            let mut start = range.start;
            for same in self.paths[range].chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
                let weight: Weight = same.iter().map(|(_, weight)| *weight).sum();
                let range = start..start + same.len();
                start = range.end;
                if depth < same[0].0.len() && weight.percent_of(self.whole) >= self.least_percent {
                    pending.push((range, depth + 1));
                } else {
                    depths[range].fill(depth);
                }
            }
        }
        depths
    }

    pub fn prune(&self, gap: u32) -> Pruned {
        let mut leaves = HashMap::<Option<&u32>, Weight>::default();
        self.paths.iter().for_each(|(path, it)| *leaves.entry(path.last()).or_default() += *it);
        let (mut pruned, mut short) = (Pruned::default(), Vec::new());
        for (&(path, weight), depth) in self.paths.iter().zip(self.heavy_depths()) {
            let share = leaves[&path.last()].percent_of(self.whole);
            let leaf = path.last().filter(|_| share >= LEAF_ALLOWANCE * self.least_percent);
            let is_whole = depth + usize::from(leaf.is_some()) >= path.len();
            if !is_whole {
                short.clear();
                short.extend(path[..depth].iter().chain([&gap]).chain(leaf));
                pruned.weight += weight;
            }
            pruned.numbers.push(pruned.paths.number(if is_whole { path } else { &short }));
        }
        pruned
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_frames_and_sampled_functions_keep_their_figures() {
        const GAP: u32 = 99;
        let paths: [(&[u32], u64); 6] = [
            (&[1], 1),
            (&[1, 2, 3], 900),
            (&[1, 2, 4], 30),
            (&[1, 5, 6, 3], 30),
            (&[1, 7, 3], 38),
            (&[1, 7, 8], 1),
        ];
        let paths = paths.map(|(path, period)| (path, Weight { period, samples: 1 }));
        let pruned = Pruner::new(paths.to_vec(), 10.0).prune(GAP);
        let kept = Vec::from_iter(pruned.numbers.iter().map(|&it| pruned.paths.keys(it)));
        let expected: [&[u32]; 6] =
            [&[1], &[1, 2, 3], &[1, 2, 4], &[1, GAP, 3], &[1, GAP, 3], &[1, GAP]];
        assert_eq!((kept, pruned.weight), (expected.to_vec(), Weight { period: 69, samples: 3 }));
    }
}
