//! From distinct stacks to rows that include their callees, and to each row's call tree.

use foldhash::HashMap;
use skidless_engine::{Field, Key, Profile, Scope, Weight};

use super::stacks::{Stack, Stacks};
use super::tree::{self, Order, Path};
use super::{Counted, Query, Row, Section, Whole, sorted};
use crate::groups::Groups;

const NONE: u32 = u32::MAX;

#[derive(Default)]
struct Sums {
    own: Weight,
    total: Weight,
    /// The last stack that was added, plus one. A recursive function counts once in a stack.
    last_stack: usize,
}

/// Finds the row of each frame of a stack.
struct Rows<'s> {
    stacks: &'s Stacks,
    query: &'s Query,
    has_caller: bool,
    /// By context, frame and caller.
    known: HashMap<(u32, u32, u32), u32>,
    sums: Groups<Key, Sums>,
}

impl Rows<'_> {
    #[inline]
    fn number(&mut self, stack: Stack<'_>, depth: usize) -> u32 {
        let caller = stack.frames.get(depth + 1).filter(|_| self.has_caller).map_or(NONE, |&it| it);
        let (context, frame) = (stack.context, stack.frames[depth]);
        *self.known.entry((context, frame, caller)).or_insert_with(|| {
            let key = |(index, field): (usize, &Field)| match field.scope() {
                Scope::Sample => self.stacks.context(context)[index],
                Scope::Frame => self.stacks.frame(frame)[index],
                Scope::Caller if caller == NONE => Key::Absent,
                Scope::Caller => self.stacks.frame(caller)[index],
            };
            self.sums.number(&self.query.keys.iter().enumerate().map(key).collect::<Vec<_>>())
        })
    }

    /// The row of each frame that counts, for all stacks in turn.
    fn add_all(&mut self, stacks: &[Stack<'_>]) -> Vec<u32> {
        let mut numbers = Vec::new();
        for (serial, &stack) in (1..).zip(stacks) {
            for depth in 0..counted_frames(stack, self.query) {
                let number = self.number(stack, depth);
                let sums = self.sums.measure_mut(number);
                if depth == 0 {
                    sums.own += stack.weight;
                }
                if std::mem::replace(&mut sums.last_stack, serial) != serial {
                    sums.total += stack.weight;
                }
                numbers.push(number);
            }
        }
        numbers
    }
}

fn counted_frames(stack: Stack<'_>, query: &Query) -> usize {
    if query.children { stack.frames.len() } else { 1 }
}

pub(super) fn rows<'p>(
    all: &Stacks,
    section: &Section,
    whole: Whole<'_>,
    profile: &'p Profile,
) -> (Weight, Vec<Row<'p>>) {
    let query = whole.query;
    let stacks: Vec<Stack> = section.events.iter().flat_map(|&event| all.of_event(event)).collect();
    let base = whole.given(stacks.iter().map(|stack| stack.weight).sum());
    let has_caller = query.keys.iter().any(|field| field.scope() == Scope::Caller);
    let mut rows =
        Rows { stacks: all, query, has_caller, known: HashMap::default(), sums: Groups::default() };
    let numbers = rows.add_all(&stacks);
    let mut trees = HashMap::default();
    if let Some(tree) = query.tree {
        let least = tree.least_percent.max(query.least_percent);
        let has_tree: Vec<bool> =
            rows.sums.iter().map(|(_, it)| it.total.percent_of(base) >= least).collect();
        let names_function = query.keys.iter().any(Field::is_function);
        for (row, paths) in paths(&stacks, &numbers, &has_tree, query, tree.order) {
            // The row itself names where its paths begin.
            let skip_first = names_function && (query.children || tree.order == Order::Callee);
            trees.insert(row, tree::grow(paths, skip_first, tree, base, all, profile));
        }
    }
    let counted = (0..).zip(rows.sums.iter()).map(|(number, (keys, sums))| Counted {
        keys,
        own: sums.own,
        total: sums.total,
        tree: trees.remove(&number).unwrap_or_default(),
    });
    (base, sorted(counted, base, query, profile))
}

/// For each row with a tree, the part of each of its stacks that the tree shows.
fn paths<'s>(
    stacks: &[Stack<'s>],
    mut numbers: &[u32],
    has_tree: &[bool],
    query: &Query,
    order: Order,
) -> Vec<(u32, Vec<Path<'s>>)> {
    let mut slots = vec![NONE; has_tree.len()];
    let (mut paths, mut last_stacks) = (Vec::<(u32, Vec<Path>)>::new(), Vec::new());
    for (serial, &stack) in stacks.iter().enumerate() {
        let rows = numbers.split_off(..counted_frames(stack, query)).unwrap_or_default();
        // A row that recurs starts its path where that path is longest.
        for step in 0..rows.len() {
            let depth = if order == Order::Caller { rows.len() - 1 - step } else { step };
            let row = rows[depth];
            if !has_tree[row as usize] {
                continue;
            }
            let slot = &mut slots[row as usize];
            if *slot == NONE {
                *slot = paths.len() as u32;
                paths.push((row, Vec::new()));
                last_stacks.push(usize::MAX);
            }
            if std::mem::replace(&mut last_stacks[*slot as usize], serial) != serial {
                let frames = match order {
                    Order::Caller if query.children => &stack.frames[..=depth],
                    Order::Caller => stack.frames,
                    Order::Callee => &stack.frames[depth..],
                };
                paths[*slot as usize].1.push(Path { frames, weight: stack.weight });
            }
        }
    }
    paths
}
