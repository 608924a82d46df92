//! The call tree below a row of a table.

use std::num::NonZeroUsize;

use skidless_engine::{Value, Weight};

#[derive(Clone, Debug, Default)]
pub struct Tree<'a> {
    /// In preorder.
    pub nodes: Vec<Node<'a>>,
    /// The row's weight.
    pub total: Weight,
    /// The total that the table's percentages are of.
    pub whole: Weight,
}

#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// 0 for a root.
    pub depth: usize,
    pub name: Value<'a>,
    pub weight: Weight,
    /// The weight of the stacks that end here.
    pub ending: Weight,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TreeShape {
    /// Percentages are of all samples.
    #[default]
    Graph,
    /// Percentages are of the node above.
    Fractal,
    /// Each whole stack, with a line for each function.
    Flat,
    /// Each whole stack on one line.
    Folded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TreeValue {
    #[default]
    Percent,
    Period,
    Count,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TreeStyle {
    pub shape: TreeShape,
    pub value: TreeValue,
    /// The most branches that are printed at each fork, or the most whole stacks.
    pub limit: Option<NonZeroUsize>,
}

impl TreeStyle {
    /// The nodes that the limit leaves. Siblings come heaviest first.
    pub fn within_limit<'n, 'a>(self, nodes: &'n [Node<'a>]) -> Vec<&'n Node<'a>> {
        let limit = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        // For each level down to the current node, how many siblings have come so far.
        let (mut siblings, mut cut_at) = (Vec::new(), usize::MAX);
        let stays = |node: &&Node<'_>| {
            if node.depth <= cut_at {
                siblings.resize(node.depth + 1, 0);
                siblings[node.depth] += 1;
                cut_at = if siblings[node.depth] > limit { node.depth } else { usize::MAX };
            }
            node.depth < cut_at
        };
        nodes.iter().filter(stays).collect()
    }

    /// The number that stands before a node's name.
    pub fn figure(self, weight: Weight, parent: Weight, whole: Weight) -> String {
        let base = if self.shape == TreeShape::Fractal { parent } else { whole };
        match self.value {
            TreeValue::Percent => format!("{:5.2}%", weight.percent_of(base)),
            TreeValue::Period => format!("{:6}", weight.period),
            TreeValue::Count => format!("{:6}", weight.samples),
        }
    }
}

/// A node's position in its tree.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub parent: Option<u32>,
    /// The first later node that is not below it.
    pub end: usize,
    pub has_later_sibling: bool,
    /// True for an only child. It is drawn straight below its parent, so that only forks indent.
    pub continues: bool,
}

/// Takes the depth of each node in preorder.
pub fn links(depths: impl ExactSizeIterator<Item = usize>) -> Vec<Link> {
    let mut links = vec![Link { end: depths.len(), ..Link::default() }; depths.len()];
    let mut path = Vec::<usize>::new();
    for (index, depth) in depths.enumerate() {
        let sibling = path.get(depth).copied();
        path.drain(depth..).for_each(|ended| links[ended].end = index);
        if let Some(sibling) = sibling {
            (links[sibling].has_later_sibling, links[sibling].continues) = (true, false);
        }
        links[index].parent = path.last().map(|&parent| parent as u32);
        links[index].continues = depth > 0 && sibling.is_none();
        path.push(index);
    }
    links
}
