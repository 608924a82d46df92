//! The call tree: stacks, merged where they begin alike. It grows only as far as it is wanted.

use std::cmp::Ordering;
use std::ops::{AddAssign, Range};

/// Which end of a call is nearer the root of the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Top down.
    Caller,
    /// Bottom up.
    Callee,
}

/// A tree is its nodes in preorder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node<M> {
    /// 0 for a root.
    pub depth: u32,
    pub function: u32,
    /// With all that is below it.
    pub total: M,
    /// Of the paths that end here.
    pub ending: M,
    /// The paths that pass through it, once [`grow`] has reordered them.
    pub(crate) paths: Range<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Path<'s, M> {
    /// Innermost first.
    pub frames: &'s [u32],
    pub measure: M,
    /// The caller's own number for it.
    pub number: u32,
    /// Its function at the depth that is being split.
    next: u32,
}

impl<'s, M> Path<'s, M> {
    pub fn new(frames: &'s [u32], measure: M, number: u32) -> Self {
        Self { frames, measure, number, next: ENDED }
    }
}

const ENDED: u32 = u32::MAX;

pub(crate) struct Shape<'s, M> {
    pub order: Order,
    /// By frame. Frames of one function are one node, and siblings are in the order of these numbers.
    pub functions: &'s [u32],
    /// A node that fails this is left out, with all that is below it.
    pub keeps: &'s dyn Fn(&M) -> bool,
    /// Orders siblings before their functions do.
    pub first: fn(&M, &M) -> Ordering,
}

impl<'s, M> Shape<'s, M> {
    /// Every node, with siblings in the order of their functions.
    pub fn whole(order: Order, functions: &'s [u32]) -> Self {
        Self { order, functions, keeps: &|_| true, first: |_, _| Ordering::Equal }
    }

    #[inline]
    fn function(&self, frames: &[u32], depth: usize) -> u32 {
        let place = match self.order {
            Order::Caller => frames.len().wrapping_sub(depth + 1),
            Order::Callee => depth,
        };
        frames.get(place).map_or(ENDED, |&frame| self.functions[frame as usize])
    }

    /// The first depth from `depth` on at which the paths differ or end. Long chains of single calls
    /// are common, and this reads each path once for all of the chain.
    fn fork(&self, paths: &[Path<'_, M>], depth: usize) -> usize {
        let first = paths[0].frames;
        let mut end = first.len();
        for path in &paths[1..] {
            let differs = |&at: &usize| self.function(path.frames, at) != self.function(first, at);
            end = (depth..end).find(differs).unwrap_or(end);
            if end == depth {
                break;
            }
        }
        end
    }
}

pub(crate) fn grow<M: Copy + Default + AddAssign>(
    paths: &mut [Path<'_, M>],
    shape: &Shape<'_, M>,
) -> Vec<Node<M>> {
    grow_within(paths, shape, usize::MAX).unwrap_or_default()
}

/// `None` as soon as the tree has more than `most` nodes.
pub(crate) fn grow_within<M: Copy + Default + AddAssign>(
    paths: &mut [Path<'_, M>],
    shape: &Shape<'_, M>,
    most: usize,
) -> Option<Vec<Node<M>>> {
    let (mut tree, mut pending) = (Vec::<Node<M>>::new(), Vec::new());
    let (mut range, mut depth) = (0..paths.len(), 0);
    while tree.len() <= most {
        let (mut start, siblings) = (range.start, pending.len());
        let here = &mut paths[range];
        here.iter_mut().for_each(|path| path.next = shape.function(path.frames, depth));
        here.sort_unstable_by_key(|path| path.next);
        for same in here.chunk_by(|a, b| a.next == b.next) {
            let (function, mut total) = (same[0].next, M::default());
            same.iter().for_each(|path| total += path.measure);
            let paths = start..start + same.len();
            start = paths.end;
            if function == ENDED {
                tree.last_mut().into_iter().for_each(|parent| parent.ending = total);
            } else if (shape.keeps)(&total) {
                pending.push(Node {
                    depth: depth as u32,
                    function,
                    total,
                    ending: M::default(),
                    paths,
                });
            }
        }
        pending[siblings..].sort_by(|a, b| (shape.first)(&a.total, &b.total));
        pending[siblings..].reverse();
        let Some(node) = pending.pop() else { return Some(tree) };
        range = node.paths.clone();
        depth = shape.fork(&paths[range.clone()], node.depth as usize + 1);
        tree.extend((node.depth..depth as u32).map(|depth| Node {
            depth,
            function: shape.function(paths[range.start].frames, depth as usize),
            ..node.clone()
        }));
    }
    None
}

/// Numbers frames for [`Shape::functions`]. Gives the first frame of each distinct name, in order of
/// the names, and for each frame its place among those.
pub(crate) fn alphabetical<'f, T: Clone, N: Ord>(
    frames: &'f [T],
    name: impl Fn(&'f T) -> N,
) -> (Vec<T>, Vec<u32>) {
    let mut named = Vec::from_iter(frames.iter().map(name).zip(0..));
    named.sort_unstable();
    let (mut distinct, mut places) = (Vec::new(), vec![0; frames.len()]);
    for same in named.chunk_by(|a, b| a.0 == b.0) {
        same.iter().for_each(|&(_, frame): &(_, usize)| places[frame] = distinct.len() as u32);
        distinct.push(frames[same[0].1].clone());
    }
    (distinct, places)
}

/// For each path, by its number, the place in `tree` of the deepest node that it passes through.
pub(crate) fn deepest<M>(tree: &[Node<M>], paths: &[Path<'_, M>]) -> Vec<Option<u32>> {
    let mut deepest = vec![None; paths.len()];
    for (place, node) in tree.iter().enumerate() {
        // A node's only child has the same paths, and would overwrite them all.
        if tree.get(place + 1).is_none_or(|next| next.paths != node.paths) {
            paths[node.paths.clone()]
                .iter()
                .for_each(|it| deepest[it.number as usize] = Some(place as u32));
        }
    }
    deepest
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Each node's functions from the root, with its total and what ends in it.
    fn spelled(tree: &[Node<u64>]) -> Vec<(Vec<u32>, (u64, u64))> {
        let mut open = Vec::new();
        let spell = |node: &Node<u64>| {
            open.truncate(node.depth as usize);
            open.push(node.function);
            (open.clone(), (node.total, node.ending))
        };
        tree.iter().map(spell).collect()
    }

    #[test]
    fn agrees_with_counting_every_prefix() {
        let random = |seed: u64| (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40).pow(2) >> 20;
        let stack =
            |n: u64| Vec::from_iter((0..=n % 9).map(|at| (random(n / (at + 1) + at) % 4) as u32));
        let stacks = Vec::from_iter((0..500).map(stack));
        let functions = [2, 0, 1, 0];
        for (order, least) in [(Order::Caller, 0), (Order::Callee, 0), (Order::Caller, 900)] {
            let mut expected = BTreeMap::<Vec<u32>, (u64, u64)>::new();
            for (weight, stack) in (1..).zip(&stacks) {
                let mut path = Vec::from_iter(stack.iter().map(|&frame| functions[frame as usize]));
                if order == Order::Caller {
                    path.reverse();
                }
                (1..=path.len())
                    .for_each(|end| expected.entry(path[..end].into()).or_default().0 += weight);
                expected.entry(path).or_default().1 += weight;
            }
            expected.retain(|_, sums| sums.0 >= least);
            let mut paths = Vec::from_iter(
                (0..).zip(&stacks).map(|(n, it)| Path::new(it, u64::from(n) + 1, n)),
            );
            let shape =
                Shape { keeps: &|&total| total >= least, ..Shape::whole(order, &functions) };
            let tree = grow(&mut paths, &shape);
            assert_eq!(spelled(&tree), Vec::from_iter(expected));
            if least == 0 {
                let depths = deepest(&tree, &paths)
                    .into_iter()
                    .map(|it| tree[it.unwrap() as usize].depth as usize + 1);
                assert!(depths.eq(stacks.iter().map(Vec::len)));
            }
        }
    }

    #[test]
    fn siblings_follow_their_measure_and_then_their_function() {
        let stacks = [([0], 1), ([1], 5), ([2], 1)];
        let mut paths =
            Vec::from_iter(stacks.iter().map(|(frames, weight)| Path::new(frames, *weight, 0)));
        let shape =
            Shape { first: |a: &u64, b| b.cmp(a), ..Shape::whole(Order::Caller, &[0, 1, 2]) };
        assert!(grow(&mut paths, &shape).iter().map(|node| node.function).eq([1, 0, 2]));
    }
}
