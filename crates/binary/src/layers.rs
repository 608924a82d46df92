//! Address ranges laid over one another, with a logarithmic look-up however many overlap.

use std::ops::Range;

/// A segment tree. Its leaves are the stretches between neighbouring ends of ranges, and a range
/// is listed in the few nodes that together make it up.
pub struct Layers<T> {
    values: Vec<T>,
    bounds: Vec<u64>,
    /// Where each node's list starts in `listed`.
    starts: Vec<usize>,
    /// Indexes of ranges, rising within each node.
    listed: Vec<u32>,
}

impl<T> FromIterator<(Range<u64>, T)> for Layers<T> {
    /// Later ranges lie on top.
    fn from_iter<I: IntoIterator<Item = (Range<u64>, T)>>(layers: I) -> Self {
        let (ranges, values): (Vec<_>, _) = layers.into_iter().unzip();
        let mut bounds: Vec<u64> = ranges.iter().flat_map(|it| [it.start, it.end]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        let leaf = |address| bounds.len() + bounds.partition_point(|&bound| bound < address);
        let mut pairs = Vec::with_capacity(ranges.len());
        for (index, range) in (0u32..).zip(&ranges) {
            let (mut left, mut right) = (leaf(range.start), leaf(range.end));
            while left < right {
                pairs.extend((left % 2 == 1).then_some((left, index)));
                pairs.extend((right % 2 == 1).then_some((right - 1, index)));
                (left, right) = (left.div_ceil(2), right / 2);
            }
        }
        pairs.sort_unstable();
        let mut starts = Vec::new();
        for (at, &(node, _)) in pairs.iter().enumerate() {
            starts.resize(node + 1, at);
        }
        starts.resize(2 * bounds.len() + 1, pairs.len());
        Self { values, bounds, starts, listed: pairs.into_iter().map(|(_, index)| index).collect() }
    }
}

impl<T> Layers<T> {
    pub fn topmost(&self, address: u64) -> Option<&T> {
        self.topmost_of(address, |_| true)
    }

    /// The addresses around `address` that exactly the same ranges cover.
    pub fn stretch_around(&self, address: u64) -> Range<u64> {
        let (below, above) = self.bounds.split_at(self.bounds.partition_point(|&it| it <= address));
        below.last().copied().unwrap_or(0)..above.first().copied().unwrap_or(u64::MAX)
    }

    /// The last range that covers `address`, of those that count. These must be the first so many.
    pub fn topmost_of(&self, address: u64, counts: impl Fn(&T) -> bool) -> Option<&T> {
        let stretch = self.bounds.partition_point(|&bound| bound <= address).checked_sub(1)?;
        let parent = |&node: &usize| (node > 1).then_some(node / 2);
        let nodes = std::iter::successors(Some(self.bounds.len() + stretch), parent);
        let last_in = |node: usize| {
            let list = &self.listed[self.starts[node]..self.starts[node + 1]];
            list[..list.partition_point(|&index| counts(&self.values[index as usize]))]
                .last()
                .copied()
        };
        nodes.filter_map(last_in).max().map(|index| &self.values[index as usize])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_linear_search(
            spans in prop::collection::vec((0..60u64, 0..30u64), 0..30),
            counted in 0..32usize,
        ) {
            let ranges: Vec<_> = spans.iter().map(|&(start, size)| start..start + size).collect();
            let layers: Layers<usize> = ranges.iter().cloned().zip(0..).collect();
            for address in 0..100 {
                let expected = ranges.iter().take(counted).rposition(|it| it.contains(&address));
                let found = layers.topmost_of(address, |&index| index < counted);
                prop_assert_eq!(found.copied(), expected);
                let stretch = layers.stretch_around(address);
                let is_alike = |near| ranges.iter().all(|it| it.contains(&near) == it.contains(&address));
                prop_assert!(stretch.contains(&address) && stretch.take(100).all(is_alike));
            }
        }
    }
}
