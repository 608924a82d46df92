//! Call trees, grown only as far as they are shown.

use std::cmp::Reverse;

use foldhash::HashMap;
use skidless_engine::{Key, Profile, Weight};

use super::stacks::Stacks;

/// Which end of a call is nearer the root of the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Top down.
    Caller,
    /// Bottom up.
    Callee,
}

#[derive(Clone, Copy, Debug)]
pub struct TreeQuery {
    pub order: Order,
    /// Of the table's whole.
    pub least_percent: f64,
}

/// A tree is its nodes in preorder, the heaviest child first.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// 0 for a root.
    pub depth: usize,
    pub function: Key,
    pub weight: Weight,
    /// Of the stacks that end here.
    pub ending: Weight,
}

/// What is left of a stack below some node.
#[derive(Clone, Copy)]
pub(super) struct Path<'s> {
    /// Innermost first.
    pub frames: &'s [u32],
    pub weight: Weight,
}

impl Path<'_> {
    #[inline]
    fn advance(&mut self, order: Order) -> Option<u32> {
        match order {
            Order::Caller => self.frames.split_off_last().copied(),
            Order::Callee => self.frames.split_off_first().copied(),
        }
    }
}

struct Branch<'s> {
    node: Node,
    paths: Vec<Path<'s>>,
}

pub(super) fn grow(
    mut paths: Vec<Path<'_>>,
    query: TreeQuery,
    whole: Weight,
    stacks: &Stacks,
    profile: &Profile,
) -> Vec<Node> {
    let (mut tree, mut pending) = (Vec::new(), Vec::new());
    let mut depth = 0;
    loop {
        let mut branches = branches(paths, depth, query.order, stacks);
        branches.retain(|branch| branch.node.weight.percent_of(whole) >= query.least_percent);
        branches.sort_by_cached_key(|it| (it.node.weight, Reverse(profile.show(it.node.function))));
        pending.extend(branches);
        let Some(next) = pending.pop() else { return tree };
        tree.push(next.node);
        (paths, depth) = (next.paths, next.node.depth + 1);
    }
}

/// Splits paths by their next function.
fn branches<'s>(
    paths: Vec<Path<'s>>,
    depth: usize,
    order: Order,
    stacks: &Stacks,
) -> Vec<Branch<'s>> {
    let (mut branches, mut by_function) = (Vec::new(), HashMap::default());
    // Neighbours mostly agree, and long chains have a single branch.
    let mut previous = None;
    for mut path in paths {
        let Some(frame) = path.advance(order) else { continue };
        let index = match previous {
            Some((same, index)) if same == frame => index,
            _ => *by_function.entry(stacks.function(frame)).or_insert_with_key(|&function| {
                let node =
                    Node { depth, function, weight: Weight::default(), ending: Weight::default() };
                branches.push(Branch { node, paths: Vec::new() });
                branches.len() - 1
            }),
        };
        previous = Some((frame, index));
        let branch = &mut branches[index];
        branch.node.weight += path.weight;
        if path.frames.is_empty() {
            branch.node.ending += path.weight;
        } else {
            branch.paths.push(path);
        }
    }
    branches
}
