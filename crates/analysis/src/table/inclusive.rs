//! From distinct stacks to rows that include their callees, and to each row's call tree.

use std::ops::Range;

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
    /// By frame: whether it is a real call.
    called: Vec<bool>,
    /// By context, frame and caller.
    known: HashMap<(u32, u32, u32), u32>,
    /// By frame: the context and caller that it last had, and their row.
    recent: Vec<[u32; 3]>,
    sums: Groups<Key, Sums>,
}

impl Rows<'_> {
    #[inline]
    fn number(&mut self, stack: Stack<'_>, depth: usize) -> u32 {
        let outer = if self.has_caller { &stack.frames[depth + 1..] } else { &[] };
        let caller = outer.iter().copied().find(|&it| self.called[it as usize]).unwrap_or(NONE);
        let (context, frame) = (stack.context, stack.frames[depth]);
        match self.recent[frame as usize] {
            [same_context, same_caller, row]
                if [same_context, same_caller] == [context, caller] =>
            {
                row
            }
            _ => {
                let row = self.look_up(context, frame, caller);
                self.recent[frame as usize] = [context, caller, row];
                row
            }
        }
    }

    fn look_up(&mut self, context: u32, frame: u32, caller: u32) -> u32 {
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
            let own_depth = self.own_depth(stack);
            for depth in self.counted_depths(stack) {
                let number = self.number(stack, depth);
                let sums = self.sums.measure_mut(number);
                if depth == own_depth {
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

    /// A sample's own row is that of its real function, not of a call inlined into it.
    fn own_depth(&self, stack: Stack<'_>) -> usize {
        stack.frames.iter().position(|&frame| self.called[frame as usize]).unwrap_or(0)
    }

    fn counted_depths(&self, stack: Stack<'_>) -> Range<usize> {
        if self.query.children {
            return 0..stack.frames.len();
        }
        let own_depth = self.own_depth(stack);
        own_depth..own_depth + 1
    }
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
    let (known, sums) = Default::default();
    let called = all.called();
    let recent = vec![[NONE; 3]; called.len()];
    let mut rows = Rows { stacks: all, query, has_caller, called, known, recent, sums };
    let numbers = rows.add_all(&stacks);
    let mut trees = HashMap::default();
    if let Some(tree) = query.tree {
        let least = tree.least_percent.max(query.least_percent);
        let has_tree: Vec<bool> =
            rows.sums.iter().map(|(_, it)| it.total.percent_of(base) >= least).collect();
        for (row, paths) in paths(&stacks, &numbers, &has_tree, &rows, tree.order) {
            trees.insert(row, tree::grow(paths, tree, base, all, profile));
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
    table: &Rows<'_>,
    order: Order,
) -> Vec<(u32, Vec<Path<'s>>)> {
    let query = table.query;
    // The row itself then names where its paths begin.
    let named = usize::from(query.keys.iter().any(Field::is_function));
    let mut slots = vec![NONE; has_tree.len()];
    let (mut paths, mut last_stacks) = (Vec::<(u32, Vec<Path>)>::new(), Vec::new());
    for (serial, &stack) in stacks.iter().enumerate() {
        let depths = table.counted_depths(stack);
        let rows = numbers.split_off(..depths.len()).unwrap_or_default();
        // A row that recurs starts its path where that path is longest.
        for step in 0..rows.len() {
            let place = if order == Order::Caller { rows.len() - 1 - step } else { step };
            let (row, depth) = (rows[place], depths.start + place);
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
                    Order::Caller if query.children => &stack.frames[..depth + 1 - named],
                    Order::Caller => stack.frames,
                    // Calls that are inlined into the row's function have no row to be seen in.
                    Order::Callee if !query.children && depth > 0 => stack.frames,
                    Order::Callee => &stack.frames[depth + named..],
                };
                paths[*slot as usize].1.push(Path { frames, weight: stack.weight });
            }
        }
    }
    paths
}
