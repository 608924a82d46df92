//! Which rows, and which nodes of their call trees, are lines on the screen.

use std::collections::BTreeMap;

use skidless_analysis::table::Row;
use skidless_output::document::tree::{Link, links};

/// A row, or a node of its tree. Lines are in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub row: u32,
    pub node: Option<u32>,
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
    /// For each open row, the links of its nodes, and whether each node is open.
    trees: BTreeMap<u32, (Vec<Link>, Vec<bool>)>,
    pub lines: Vec<Entry>,
}

impl Outline {
    pub fn show(&mut self, rows: Vec<u32>) {
        self.rows = rows;
        self.lay_out();
    }

    pub fn link(&self, row: u32, node: u32) -> Link {
        self.trees[&row].0[node as usize]
    }

    /// `None` if nothing is below it.
    pub fn is_open(&self, entry: Entry, rows: &[Row<'_>]) -> Option<bool> {
        let Some(node) = entry.node else {
            let has_tree = !rows[entry.row as usize].tree.is_empty();
            return has_tree.then(|| self.trees.contains_key(&entry.row));
        };
        let link = self.link(entry.row, node);
        (link.end > node as usize + 1).then(|| self.trees[&entry.row].1[node as usize])
    }

    pub fn fold(&mut self, entries: impl IntoIterator<Item = Entry>, fold: Fold, rows: &[Row<'_>]) {
        for entry in entries {
            let tree = &rows[entry.row as usize].tree;
            if tree.is_empty() || (entry.node, fold) == (None, Fold::Close) {
                self.trees.remove(&entry.row);
                continue;
            }
            let closed = || (links(tree.iter().map(|node| node.depth)), vec![false; tree.len()]);
            let (links, is_open) = self.trees.entry(entry.row).or_insert_with(closed);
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
            (start..end).for_each(|index| is_open[index] = index < opened);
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
            let Some((links, is_open)) = self.trees.get(&row) else { continue };
            let mut node = 0;
            while let Some(link) = links.get(node) {
                self.lines.push(Entry { row, node: Some(node as u32) });
                node = if is_open[node] { node + 1 } else { link.end };
            }
        }
    }
}
