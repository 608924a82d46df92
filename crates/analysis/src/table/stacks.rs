//! Counting distinct stacks. Whatever depends on a stack's depth then runs once for each, not once
//! for each sample.

use std::collections::BTreeMap;
use std::ops::Range;

use skidless_engine::{
    Error, EventId, Field, Fold, Key, Profile, Resolver, Sample, Scope, Selection, SiteId, Tally,
    Weight,
};

use super::Names;
use super::contexts::Contexts;
use super::walker::{CALLED, Walker};
use crate::groups::Groups;

const MOST_WAITING: usize = 128;

/// Stacks as numbers. A worker's first; then those of all workers, renumbered.
#[derive(Default)]
pub(super) struct Stacks {
    /// A value for each of the query's keys, absent unless it is about the whole sample.
    contexts: Groups<Key, ()>,
    /// The same for the keys that are about a frame, then the frame's function and its kind.
    frames: Groups<Key, ()>,
    /// A context, and then frames from the innermost.
    by_event: BTreeMap<EventId, Groups<u32, Weight>>,
}

#[derive(Clone, Copy)]
pub(super) struct Stack<'s> {
    pub context: u32,
    /// Innermost first, and never empty.
    pub frames: &'s [u32],
    pub weight: Weight,
}

impl Stacks {
    pub fn of_event(&self, event: EventId) -> impl Iterator<Item = Stack<'_>> {
        let stacks = self.by_event.get(&event).into_iter().flat_map(Groups::iter);
        stacks.map(|(numbers, &weight)| Stack {
            context: numbers[0],
            frames: &numbers[1..],
            weight,
        })
    }

    pub fn context(&self, context: u32) -> &[Key] {
        self.contexts.keys(context)
    }

    pub fn frame(&self, frame: u32) -> &[Key] {
        self.frames.keys(frame)
    }

    pub fn function(&self, frame: u32) -> Key {
        self.frame(frame).last_chunk().map_or(Key::Absent, |&[function, _]| function)
    }

    /// For each frame, whether it is a function that was really called.
    pub fn called(&self) -> Vec<bool> {
        self.frames.iter().map(|(keys, ())| keys.last() == Some(&CALLED)).collect()
    }

    fn merge(&mut self, other: Self) {
        let renumber = |own: &mut Groups<Key, ()>, theirs: &Groups<Key, ()>| -> Vec<u32> {
            theirs.iter().map(|(keys, ())| own.number(keys)).collect()
        };
        let contexts = renumber(&mut self.contexts, &other.contexts);
        let frames = renumber(&mut self.frames, &other.frames);
        let mut numbers = Vec::new();
        for &event in other.by_event.keys() {
            let own = self.by_event.entry(event).or_default();
            for stack in other.of_event(event) {
                numbers.clear();
                numbers.push(contexts[stack.context as usize]);
                numbers.extend(stack.frames.iter().map(|&frame| frames[frame as usize]));
                *own.entry(&numbers) += stack.weight;
            }
        }
    }
}

struct Collector<'q> {
    walker: Walker<'q>,
    names: Names<'q>,
    has_caller: bool,
    contexts: Contexts<'q>,
    /// The number in `stacks` of each of `contexts`.
    named_contexts: Vec<u32>,
    stacks: Stacks,
    keys: Vec<Key>,
    /// The stacks that wait to be counted together, one after the other; all of one event.
    numbers: Vec<u32>,
    waiting: Vec<(Range<usize>, Weight)>,
    event: EventId,
}

impl Collector<'_> {
    #[inline]
    fn context(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> u32 {
        let number = self.contexts.number(sample, resolver);
        if (self.named_contexts.len() as u32) < self.contexts.count() {
            self.keys.clear();
            self.keys.extend(self.contexts.get(number).1.iter().map(|&key| self.names.of(key)));
            self.named_contexts.push(self.stacks.contexts.number(&self.keys));
        }
        self.named_contexts[number as usize]
    }

    fn count_waiting(&mut self) {
        let stacks =
            self.waiting.iter().map(|(range, weight)| (&self.numbers[range.clone()], *weight));
        self.stacks.by_event.entry(self.event).or_default().add_all(stacks);
        self.waiting.clear();
        self.numbers.clear();
    }
}

impl Fold for Collector<'_> {
    type Part = Stacks;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if self.waiting.len() == MOST_WAITING || self.event != sample.event {
            self.count_waiting();
            self.event = sample.event;
        }
        let (context, start) = (self.context(sample, resolver), self.numbers.len());
        self.numbers.push(context);
        self.walker.walk(sample, resolver, &mut self.numbers);
        if self.has_caller {
            // This counts a caller that is in doubt.
            resolver.caller(sample);
        }
        self.waiting.push((start..self.numbers.len(), Weight::of(sample)));
    }

    fn looks_ahead(&self) -> bool {
        true
    }

    fn expect(&self, sites: &[SiteId]) {
        self.walker.expect(sites);
    }

    fn finish(mut self, _: &mut Resolver<'_>) -> Stacks {
        self.count_waiting();
        Stacks { frames: self.walker.frames, ..self.stacks }
    }
}

pub(super) fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Stacks, Tally), Error> {
    let (mut parts, tally) = profile.scan(selection, || Collector {
        walker: Walker::new(fields, profile),
        names: Names::new(profile),
        contexts: Contexts::new(fields, |field| field.scope() == Scope::Sample),
        named_contexts: Vec::new(),
        has_caller: fields.iter().any(|field| field.scope() == Scope::Caller),
        stacks: Stacks::default(),
        keys: Vec::new(),
        numbers: Vec::new(),
        waiting: Vec::new(),
        event: EventId(0),
    })?;
    let mut stacks = parts.pop().unwrap_or_default();
    parts.into_iter().for_each(|part| stacks.merge(part));
    Ok((stacks, tally))
}
