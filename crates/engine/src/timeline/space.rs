//! One address space's mappings through time. There is no unmap record: a later mapping hides
//! whatever it overlaps.

use std::ops::Range;
use std::sync::OnceLock;

use skidless_binary::Position;

use crate::{BinaryId, Moment};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub binary: BinaryId,
    /// Other processes that map the same thing see this one's writes.
    pub is_shared: bool,
    /// The position in the binary of `start`.
    pub(super) first_position: u64,
    pub(super) since: Moment,
    /// Hides what was there, and maps nothing.
    pub(super) is_gap: bool,
}

impl Mapping {
    #[inline]
    pub fn position_of(&self, address: u64) -> Position {
        Position(address.wrapping_sub(self.start).wrapping_add(self.first_position))
    }
}

/// A space with only its first `count` mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub space: u32,
    pub count: u32,
}

#[derive(Default)]
pub(super) struct Space {
    /// What lies under this space's own mappings. A fork copies nothing.
    pub parent: Option<Version>,
    pub began_with_exec: bool,
    /// Oldest first.
    pub mappings: Vec<Mapping>,
    pub first_view: u32,
    tree: OnceLock<SegmentTree>,
}

impl Space {
    /// The newest of the first `count` mappings that holds `address`. Narrows `valid` to addresses
    /// with the same answer.
    pub fn newest_at(&self, address: u64, count: u32, valid: &mut Range<u64>) -> Option<&Mapping> {
        if count == 0 {
            return None;
        }
        let tree = self.tree.get_or_init(|| SegmentTree::new(&self.mappings));
        tree.newest_at(address, count, valid).map(|index| &self.mappings[index as usize])
    }
}

/// Each mapping is listed at the few nodes that together cover it, so a compiler that remaps its
/// code a million times costs a logarithm in time and in space.
struct SegmentTree {
    /// Every start and end, sorted. Leaf `i` is the segment from bound `i` to the next.
    bounds: Vec<u64>,
    /// Node and mapping index, sorted. Node `n` has the children `2n` and `2n + 1`.
    entries: Vec<(u32, u32)>,
}

impl SegmentTree {
    fn new(mappings: &[Mapping]) -> Self {
        let mut bounds: Vec<u64> = mappings.iter().flat_map(|it| [it.start, it.end]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        let leaf = |address| (bounds.len() + bounds.partition_point(|&it| it < address)) as u32;
        let mut entries = Vec::new();
        for (index, mapping) in (0..).zip(mappings) {
            let (mut left, mut right) = (leaf(mapping.start), leaf(mapping.end));
            while left < right {
                entries.extend((left % 2 == 1).then_some((left, index)));
                entries.extend((right % 2 == 1).then_some((right - 1, index)));
                (left, right) = (left.div_ceil(2), right / 2);
            }
        }
        entries.sort_unstable();
        Self { bounds, entries }
    }

    fn newest_at(&self, address: u64, count: u32, valid: &mut Range<u64>) -> Option<u32> {
        let above = self.bounds.partition_point(|&bound| bound <= address);
        valid.end = valid.end.min(self.bounds.get(above).copied().unwrap_or(u64::MAX));
        let segment = above.checked_sub(1)?;
        valid.start = valid.start.max(self.bounds[segment]);
        let leaf = (self.bounds.len() + segment) as u32;
        let path = std::iter::successors(Some(leaf), |&node| (node > 1).then_some(node / 2));
        path.filter_map(|node| {
            let earlier = &self.entries[..self.entries.partition_point(|&it| it < (node, count))];
            earlier.last().filter(|entry| entry.0 == node).map(|entry| entry.1)
        })
        .max()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(skidless_testkit::seeded(200))]

        #[test]
        fn agrees_with_painting_each_mapping_in_turn(ranges in vec((0..40u64, 0..20u64), 1..25)) {
            let mapping = |&(start, len): &(u64, u64)| Mapping {
                start,
                end: start + len,
                binary: BinaryId(0),
                is_shared: false,
                first_position: 0,
                since: Moment::default(),
                is_gap: false,
            };
            let mappings: Vec<Mapping> = ranges.iter().map(mapping).collect();
            let (tree, mut painted) = (SegmentTree::new(&mappings), [None; 64]);
            for (index, mapping) in (0..).zip(&mappings) {
                painted[mapping.start as usize..mapping.end as usize].fill(Some(index));
                for address in 0..64 {
                    let mut valid = 0..64;
                    let found = tree.newest_at(address, index + 1, &mut valid);
                    prop_assert!(valid.contains(&address));
                    prop_assert!(valid.all(|near| painted[near as usize] == found));
                }
            }
        }
    }
}
