//! The call tree under each row of a table.

use foldhash::HashMap;
use skidless_engine::{Field, Key, Profile, Weight};

use super::Query;
use crate::aggregate::tree::{Order, Path, Shape, alphabetical, grow};
use crate::aggregate::{Inclusive, Labels, StackTable};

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
    /// The function, with the place in it if the query divides functions.
    pub label: Key,
    pub weight: Weight,
    /// Of the stacks that end here.
    pub ending: Weight,
}

/// The functions of a stack table's frames.
pub(super) struct Functions {
    /// Each function and its label, in alphabetical order of the labels.
    labels: Vec<(Key, Key)>,
    /// By frame, a place in `labels`.
    places: Vec<u32>,
}

impl Functions {
    pub fn new(
        stacks: &StackTable,
        query: &Query,
        labels: &mut Labels<'_>,
        profile: &Profile,
    ) -> Self {
        // A node is called what its function's row would be called.
        let apart = Field::known("sym").apart_among(&query.keys);
        let of_frames = Vec::from_iter(stacks.frames().map(|frame| {
            let function = labels.apart(frame.function, apart);
            let place = query.tree_place.as_ref().and(frame.values.get(query.keys.len()));
            let Some(&place) = place else { return (function, function) };
            let [name, place] = [function, place].map(|it| profile.label(it, apart).to_string());
            // `parse+0x1c` names its function, and so does a mark such as `[cut]`.
            let is_named =
                place.strip_prefix(&name).is_some_and(|it| it.is_empty() || it.starts_with('+'));
            let label = if is_named { place } else { format!("{name} {place}") };
            (function, Key::Text(profile.texts.intern(label)))
        }));
        let (labels, places) = alphabetical(&of_frames, |&(_, label)| profile.show(label));
        Self { labels, places }
    }

    /// By row, for those that are heavy enough.
    pub fn trees(
        &self,
        table: &Inclusive<'_, Weight>,
        query: &Query,
        whole: Weight,
    ) -> HashMap<u32, Vec<Node>> {
        let Some(TreeQuery { order, least_percent }) = query.tree else {
            return HashMap::default();
        };
        let least = least_percent.max(query.least_percent);
        let has_tree =
            Vec::from_iter(table.rows.iter().map(|it| it.1.total.percent_of(whole) >= least));
        let keeps = &|weight: &Weight| weight.percent_of(whole) >= least_percent;
        let shape = Shape { order, functions: &self.places, keeps, first: |a, b| b.cmp(a) };
        let rows = (0..).zip(paths(table, &has_tree, query, order)).filter(|it| !it.1.is_empty());
        let tree = |(row, mut paths): (u32, Vec<_>)| {
            let nodes = grow(&mut paths, &shape).into_iter().map(|node| Node {
                depth: node.depth as usize,
                function: self.labels[node.function as usize].0,
                label: self.labels[node.function as usize].1,
                weight: node.total,
                ending: node.ending,
            });
            (row, nodes.collect())
        };
        rows.map(tree).collect()
    }
}

/// By row, the part of each of its stacks that its tree shows.
fn paths<'s>(
    table: &Inclusive<'s, Weight>,
    has_tree: &[bool],
    query: &Query,
    order: Order,
) -> Vec<Vec<Path<'s, Weight>>> {
    // The row itself then names where its paths begin.
    let named =
        usize::from(query.keys.iter().any(Field::is_function) && query.tree_place.is_none());
    let (mut paths, mut numbers) =
        (vec![Vec::<Path<_>>::new(); has_tree.len()], &table.numbers[..]);
    for (serial, stack) in (0..).zip(&table.stacks) {
        let depths = table.counted_depths(stack);
        let rows = numbers.split_off(..depths.len()).unwrap_or_default();
        // A row that recurs starts its path where that path is longest.
        for step in 0..rows.len() {
            let place = if order == Order::Caller { rows.len() - 1 - step } else { step };
            let (row, depth) = (rows[place] as usize, depths.start + place);
            if has_tree[row] && paths[row].last().is_none_or(|last| last.number != serial) {
                let frames = match order {
                    Order::Caller if query.children => &stack.frames[..depth + 1 - named],
                    Order::Caller => stack.frames,
                    // Calls that are inlined into the row's function have no row to be seen in.
                    Order::Callee if !query.children && depth > 0 => stack.frames,
                    Order::Callee => &stack.frames[depth + named..],
                };
                paths[row].push(Path::new(frames, stack.measure, serial));
            }
        }
    }
    paths
}
