//! A row's call tree as text.

use std::io::{self, Write};

use skidless_analysis::table::{Node, Row};
use skidless_engine::{Profile, Weight};

use super::TextStyle;
use crate::escape;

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
}

const MARGIN: &str = "    ";
/// What a line keeps for the name, however deep its node is.
const ROOM_FOR_NAME: usize = 32;

impl TreeValue {
    fn text(self, weight: Weight, whole: Weight) -> String {
        match self {
            Self::Percent => format!("{:.2}%", weight.percent_of(whole)),
            Self::Period => weight.period.to_string(),
            Self::Count => weight.samples.to_string(),
        }
    }
}

pub(super) fn write(
    row: &Row<'_>,
    whole: Weight,
    style: &TextStyle,
    profile: &Profile,
    out: &mut dyn Write,
) -> io::Result<()> {
    let name =
        |node: &Node| escape::for_terminal(&profile.show(node.function).to_string()).into_owned();
    match style.tree.shape {
        TreeShape::Graph | TreeShape::Fractal => write_graph(row, whole, style, name, out),
        TreeShape::Flat | TreeShape::Folded => {
            write_stacks(&row.tree, whole, style.tree, name, out)
        }
    }
}

/// For each node, whether a sibling comes after it.
fn later_siblings(tree: &[Node]) -> Vec<bool> {
    let mut seen_at_depth = Vec::new();
    let mut note = |node: &Node| {
        seen_at_depth.resize(node.depth + 1, false);
        std::mem::replace(&mut seen_at_depth[node.depth], true)
    };
    let mut later: Vec<bool> = tree.iter().rev().map(&mut note).collect();
    later.reverse();
    later
}

/// A node that is its parent's only child goes straight below it, so that only real forks indent.
fn write_graph(
    row: &Row<'_>,
    whole: Weight,
    style: &TextStyle,
    name: impl Fn(&Node) -> String,
    out: &mut dyn Write,
) -> io::Result<()> {
    let width = style.width.unwrap_or(usize::MAX);
    // For each node above this one: its weight, and the indent that its children have.
    let (mut above, mut indent) = (Vec::<(Weight, usize)>::new(), Vec::<&str>::new());
    for (node, has_later) in row.tree.iter().zip(later_siblings(&row.tree)) {
        let is_first = node.depth == above.len();
        above.truncate(node.depth);
        let (parent, inherited) = above.last().copied().unwrap_or((row.total, 0));
        indent.truncate(inherited);
        let continues = node.depth > 0 && is_first && !has_later;
        let (mark, below) = if has_later { ("├─ ", "│  ") } else { ("└─ ", "   ") };
        let visible = indent.len().saturating_sub(width.saturating_sub(ROOM_FOR_NAME + 16) / 3);
        let base = if style.tree.shape == TreeShape::Fractal { parent } else { whole };
        let start = format!(
            "{MARGIN}{}{}{:>6} ",
            indent[visible..].concat(),
            if continues { "" } else { mark },
            style.tree.value.text(node.weight, base),
        );
        let room = width.saturating_sub(escape::width(&start));
        writeln!(out, "{start}{}", escape::shorten(&name(node), room))?;
        indent.extend((!continues).then_some(below));
        above.push((node.weight, indent.len()));
    }
    Ok(())
}

fn write_stacks(
    tree: &[Node],
    whole: Weight,
    style: TreeStyle,
    name: impl Fn(&Node) -> String,
    out: &mut dyn Write,
) -> io::Result<()> {
    let separator = if style.shape == TreeShape::Folded { ";" } else { "\n           " };
    let (mut path, mut stacks) = (Vec::new(), Vec::new());
    for node in tree {
        path.truncate(node.depth);
        path.push(name(node));
        stacks.extend((node.ending.samples > 0).then(|| (node.ending, path.join(separator))));
    }
    stacks.sort_by_key(|&(weight, _)| std::cmp::Reverse(weight));
    stacks.iter().try_for_each(|(weight, stack)| {
        writeln!(out, "{MARGIN}{:>6} {stack}", style.value.text(*weight, whole))
    })
}
