//! From the stack table to rows, in which a sample counts for each frame of its stack.

use std::ops::Range;

use foldhash::HashMap;
use skidless_engine::{EventId, Field, Key, Scope};

use super::{FrameKeys, FrameRole, Groups, Measure, Stack, StackTable};

const NONE: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Sums<M> {
    /// Of the samples that were taken in the row itself.
    pub own: M,
    pub total: M,
    /// The last stack that was added, from 1. A recursive function counts once in a stack.
    last_stack: usize,
}

pub(crate) struct Inclusive<'t, M> {
    pub stacks: Vec<Stack<'t, M>>,
    pub rows: Groups<Key, Sums<M>>,
    /// The row of each frame that counts, for all stacks in turn.
    pub numbers: Vec<u32>,
    children: bool,
    /// By frame.
    is_called: Vec<bool>,
}

impl<'t, M: Measure> Inclusive<'t, M> {
    /// `columns` are the table's first fields. `label` is given a column, its key, and the frame that
    /// the key is of. Without `children`, only the sampled function counts.
    pub fn new(
        table: &'t StackTable<M>,
        events: &[EventId],
        columns: &[Field],
        children: bool,
        mut label: impl FnMut(usize, Key, Option<&FrameKeys<'_>>) -> Key,
    ) -> Self {
        let mut contexts = Groups::<Key, ()>::default();
        let classes = Vec::from_iter(table.contexts().map(|keys| {
            let keys = keys[..columns.len()].iter().enumerate();
            contexts.number(&Vec::from_iter(keys.map(|(column, &key)| label(column, key, None))))
        }));
        let frames = Vec::from_iter(table.frames());
        let is_called = frames
            .iter()
            .map(|frame| matches!(frame.role, FrameRole::Called | FrameRole::Gap))
            .collect();
        let mut this = Self {
            stacks: Vec::new(),
            rows: Groups::default(),
            numbers: Vec::new(),
            children,
            is_called,
        };
        let stacks = table.stacks(events, |context| classes[context as usize]);
        let has_caller = columns.iter().any(|field| field.scope() == Scope::Caller);
        // Each frame mostly has the context and the caller that it had last.
        let (mut known, mut recent) = (HashMap::default(), vec![([NONE; 2], NONE); frames.len()]);
        let mut keys = Vec::new();
        for (serial, stack) in (1..).zip(&stacks) {
            let own_depth = this.own_depth(stack);
            for depth in this.counted_depths(stack) {
                let mut outer = stack.frames[depth + 1..].iter().take_while(|_| has_caller);
                let caller = outer.find(|&&it| this.is_called[it as usize]).map_or(NONE, |&it| it);
                let (frame, around) = (stack.frames[depth], [stack.context, caller]);
                let (last, row) = &mut recent[frame as usize];
                if std::mem::replace(last, around) != around {
                    *row = *known.entry((frame, around)).or_insert_with(|| {
                        let of_sample = contexts.keys(stack.context);
                        keys.clear();
                        keys.extend(columns.iter().enumerate().map(|(column, field)| {
                            let frame = match field.scope() {
                                Scope::Frame => frames.get(frame as usize),
                                Scope::Caller => frames.get(caller as usize),
                                Scope::Sample => None,
                            };
                            frame.map_or(of_sample[column], |it| {
                                label(column, it.values[column], Some(it))
                            })
                        }));
                        this.rows.number(&keys)
                    });
                }
                let sums = this.rows.measure_mut(*row);
                if depth == own_depth {
                    sums.own += stack.measure;
                }
                if std::mem::replace(&mut sums.last_stack, serial) != serial {
                    sums.total += stack.measure;
                }
                this.numbers.push(*row);
            }
        }
        Self { stacks, ..this }
    }

    /// A sample's own row is that of its real function, not of a call inlined into it.
    #[inline]
    fn own_depth(&self, stack: &Stack<'_, M>) -> usize {
        stack.frames.iter().position(|&frame| self.is_called[frame as usize]).unwrap_or(0)
    }

    #[inline]
    pub fn counted_depths(&self, stack: &Stack<'_, M>) -> Range<usize> {
        if self.children {
            return 0..stack.frames.len();
        }
        let own_depth = self.own_depth(stack);
        own_depth..own_depth + 1
    }
}
