//! Which rows, and which nodes of their call trees, are lines on the screen.

use std::collections::BTreeMap;

use skidless_analysis::table::{Node, Row};

/// A row, or a node of its tree. Lines are in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub row: u32,
    pub node: Option<u32>,
}

/// A node's place in its tree.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub parent: Option<u32>,
    /// The first node that is not below it.
    end: usize,
    pub has_later_sibling: bool,
    /// It is its parent's only child, and goes straight below it.
    pub continues: bool,
    is_open: bool,
}

fn links(tree: &[Node]) -> Vec<Link> {
    let mut links = vec![Link { end: tree.len(), ..Link::default() }; tree.len()];
    let mut path = Vec::<usize>::new();
    for (index, node) in tree.iter().enumerate() {
        let sibling = path.get(node.depth).copied();
        path.drain(node.depth..).for_each(|ended| links[ended].end = index);
        if let Some(sibling) = sibling {
            (links[sibling].has_later_sibling, links[sibling].continues) = (true, false);
        }
        links[index].parent = path.last().map(|&parent| parent as u32);
        links[index].continues = node.depth > 0 && sibling.is_none();
        path.push(index);
    }
    links
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Close,
    /// As far as the next fork.
    Open,
    OpenAll,
}

#[derive(Default)]
pub struct Outline {
    /// Those that no search or zoom hides.
    pub rows: Vec<u32>,
    /// For each row that is open.
    trees: BTreeMap<u32, Vec<Link>>,
    pub lines: Vec<Entry>,
}

impl Outline {
    pub fn show(&mut self, rows: Vec<u32>) {
        self.rows = rows;
        self.lay_out();
    }

    pub fn link(&self, row: u32, node: u32) -> Link {
        self.trees[&row][node as usize]
    }

    /// `None` if nothing is below it.
    pub fn is_open(&self, entry: Entry, rows: &[Row<'_>]) -> Option<bool> {
        let Some(node) = entry.node else {
            let has_tree = !rows[entry.row as usize].tree.is_empty();
            return has_tree.then(|| self.trees.contains_key(&entry.row));
        };
        let link = self.link(entry.row, node);
        (link.end > node as usize + 1).then_some(link.is_open)
    }

    pub fn fold(&mut self, entries: impl IntoIterator<Item = Entry>, fold: Fold, rows: &[Row<'_>]) {
        for entry in entries {
            let tree = &rows[entry.row as usize].tree;
            if tree.is_empty() || (entry.node, fold) == (None, Fold::Close) {
                self.trees.remove(&entry.row);
                continue;
            }
            let links = self.trees.entry(entry.row).or_insert_with(|| links(tree));
            let start = entry.node.unwrap_or(0) as usize;
            let end = entry.node.map_or(links.len(), |_| links[start].end);
            let chain = || links[start + 1..end].iter().take_while(|link| link.continues).count();
            let opened = match fold {
                Fold::OpenAll => end,
                Fold::Open if entry.node.is_some() || !links[0].has_later_sibling => {
                    start + 1 + chain()
                }
                Fold::Open | Fold::Close => start,
            };
            (start..end).for_each(|index| links[index].is_open = index < opened);
        }
        self.lay_out();
    }

    /// The line of `entry`, or of what is nearest above it.
    pub fn line_of(&self, entry: Entry) -> usize {
        self.lines.partition_point(|&line| line <= entry).saturating_sub(1)
    }

    fn lay_out(&mut self) {
        self.lines.clear();
        for &row in &self.rows {
            self.lines.push(Entry { row, node: None });
            let Some(links) = self.trees.get(&row) else { continue };
            let mut node = 0;
            while let Some(link) = links.get(node) {
                self.lines.push(Entry { row, node: Some(node as u32) });
                node = if link.is_open { node + 1 } else { link.end };
            }
        }
    }
}
