//! Counting distinct stacks. Whatever depends on a stack's depth then runs once for each, not once
//! for each sample.

use std::collections::BTreeMap;

use skidless_engine::{
    Error, EventId, Field, Fold, Frame, Key, Kind, Profile, Resolver, Sample, Scope, Selection,
    Tally, Weight,
};

use super::Names;
use crate::groups::Groups;

const UNKNOWN: u32 = u32::MAX;

/// Stacks as numbers. A worker's first; then those of all workers, renumbered.
#[derive(Default)]
pub(super) struct Stacks {
    /// A value for each of the query's keys, absent unless it is about the whole sample.
    contexts: Groups<Key, ()>,
    /// The same for the keys that are about a frame, and then the frame's function.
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
        self.frame(frame).last().copied().unwrap_or(Key::Absent)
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
    fields: &'q [Field],
    function: &'q Field,
    names: Names<'q>,
    /// The frame number for each site; `None` if a key differs between processes that share one.
    by_site: Option<Vec<u32>>,
    stacks: Stacks,
    keys: Vec<Key>,
    recorded: Vec<Frame>,
    numbers: Vec<u32>,
}

impl Collector<'_> {
    #[inline]
    fn number(&mut self, frame: Frame, resolver: &mut Resolver<'_>) -> u32 {
        let known =
            self.by_site.as_ref().zip(frame.site).and_then(|(known, site)| known.get(site.index()));
        match known {
            Some(&number) if number != UNKNOWN => number,
            _ => self.describe(Some(frame), resolver),
        }
    }

    fn describe(&mut self, frame: Option<Frame>, resolver: &mut Resolver<'_>) -> u32 {
        self.keys.clear();
        for field in self.fields.iter().chain([self.function]) {
            let key = frame.map_or(Key::Absent, |frame| field.read_frame(frame, resolver));
            self.keys.push(self.names.of(key));
        }
        let number = self.stacks.frames.number(&self.keys);
        if let Some((known, site)) = self.by_site.as_mut().zip(frame.and_then(|frame| frame.site)) {
            known.resize(known.len().max(site.index() + 1), UNKNOWN);
            known[site.index()] = number;
        }
        number
    }
}

impl Fold for Collector<'_> {
    type Part = Stacks;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        self.keys.clear();
        for field in self.fields {
            let is_of_sample = field.scope() == Scope::Sample;
            self.keys.push(if is_of_sample {
                self.names.of(field.read(sample, resolver))
            } else {
                Key::Absent
            });
        }
        self.numbers.clear();
        self.numbers.push(self.stacks.contexts.number(&self.keys));
        resolver.call_path(sample, &mut self.recorded);
        for index in 0..self.recorded.len() {
            let number = self.number(self.recorded[index], resolver);
            self.numbers.push(number);
        }
        if self.recorded.is_empty() {
            let nowhere = self.describe(None, resolver);
            self.numbers.push(nowhere);
        }
        *self.stacks.by_event.entry(sample.event).or_default().entry(&self.numbers) +=
            Weight::of(sample);
    }

    fn finish(self, _: &mut Resolver<'_>) -> Stacks {
        self.stacks
    }
}

pub(super) fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Stacks, Tally), Error> {
    let function = Field::function();
    let by_address =
        fields.iter().any(|it| it.scope() != Scope::Sample && it.kind == Kind::Address);
    let (mut parts, tally) = profile.scan(selection, || Collector {
        fields,
        function: &function,
        names: Names::new(profile),
        by_site: (!by_address).then(Vec::new),
        stacks: Stacks::default(),
        keys: Vec::new(),
        recorded: Vec::new(),
        numbers: Vec::new(),
    })?;
    let mut stacks = parts.pop().unwrap_or_default();
    parts.into_iter().for_each(|part| stacks.merge(part));
    Ok((stacks, tally))
}
