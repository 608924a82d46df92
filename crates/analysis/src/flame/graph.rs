//! Stacks, merged where they begin alike.

use std::sync::Arc;

use skidless_engine::Weight;

use super::Stacks;
use super::frames::{self, Frame, Frames};
use crate::table::Order;

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    /// 0 for a root.
    pub depth: u32,
    /// A place in [`Graph::frames`].
    pub frame: u32,
    /// With all that is below it.
    pub weight: Weight,
    /// The same in the earlier profile, if two are compared.
    pub before: Weight,
}

pub struct Graph {
    pub frames: Arc<[Frame]>,
    /// In preorder, with siblings in alphabetical order.
    pub nodes: Vec<Node>,
    pub order: Order,
    pub total: Weight,
    /// The earlier profile's total, if two are compared.
    pub before: Option<Weight>,
}

impl Graph {
    pub fn new(stacks: &Stacks, order: Order) -> Self {
        let paths = stacks.paths.iter().map(|(path, &it)| (path.to_vec(), it, Weight::default()));
        Self::of(Arc::clone(&stacks.frames), paths.collect(), order, stacks.total(), None)
    }

    /// Compares two profiles by the names of their frames; see [`Stacks::renamed`].
    pub fn between(before: &Stacks, after: &Stacks, order: Order) -> Self {
        let (mut frames, mut paths, none) = (Frames::default(), Vec::new(), Weight::default());
        for (stacks, is_after) in [(before, false), (after, true)] {
            let numbers = Vec::from_iter(stacks.frames.iter().map(|it| frames.number(it.clone())));
            paths.extend(stacks.paths.iter().map(|(path, &weight)| {
                let path = path.iter().map(|&frame| numbers[frame as usize]).collect();
                if is_after { (path, weight, none) } else { (path, none, weight) }
            }));
        }
        Self::of(frames.finish(), paths, order, after.total(), Some(before.total()))
    }

    fn of(
        frames: Arc<[Frame]>,
        mut paths: Vec<(Vec<u32>, Weight, Weight)>,
        order: Order,
        total: Weight,
        before: Option<Weight>,
    ) -> Self {
        if order == Order::Callee {
            paths.iter_mut().for_each(|(path, ..)| path.reverse());
        }
        let ranks = frames::ranks(&frames);
        paths.sort_unstable_by(|a, b| frames::compare(&a.0, &b.0, &ranks));
        Self { frames, nodes: grow(&paths), order, total, before }
    }
}

/// Makes a tree of paths that are in order.
fn grow(paths: &[(Vec<u32>, Weight, Weight)]) -> Vec<Node> {
    // `open` has the node of each frame of the last path.
    let (mut nodes, mut open, mut last) = (Vec::<Node>::new(), Vec::new(), &[][..]);
    for (path, weight, before) in paths {
        open.truncate(frames::shared(last, path));
        for (depth, &frame) in (0..).zip(path).skip(open.len()) {
            open.push(nodes.len());
            nodes.push(Node { depth, frame, ..Node::default() });
        }
        for &node in &open {
            nodes[node].weight += *weight;
            nodes[node].before += *before;
        }
        last = path;
    }
    nodes
}
