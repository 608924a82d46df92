//! Counting distinct stacks. Whatever depends on a stack's depth then runs once for each, not once
//! for each sample.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::Range;

use foldhash::HashMap;
use skidless_engine::{
    Error, EventId, Field, Fold, Frame, Key, Kind, Profile, Resolver, Sample, Scope, Selection,
    SiteId, Tally, Weight,
};

use super::Names;
use super::contexts::Contexts;
use crate::groups::Groups;

/// The last of a frame's keys says whether it is a function that was really called, as opposed to
/// an inlined call or the mark of a cut.
const CALLED: Key = Key::Unsigned(1);
const NOT_CALLED: Key = Key::Unsigned(0);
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
    fields: &'q [Field],
    function: &'q Field,
    names: Names<'q>,
    has_caller: bool,
    shows_inlines: bool,
    contexts: Contexts<'q>,
    /// The number in `stacks` of each of `contexts`.
    named_contexts: Vec<u32>,
    /// Where each site's frames are in `described`; `None` if a key differs between processes
    /// that share a site.
    by_site: Option<Vec<Range<u32>>>,
    /// The same by site and address, for that case.
    by_address: HashMap<(SiteId, u64), Range<u32>>,
    described: Vec<u32>,
    cut_mark: Option<u32>,
    unknown_mark: Option<u32>,
    stacks: Stacks,
    keys: Vec<Key>,
    recorded: Vec<Frame>,
    /// The stacks that wait to be counted together, one after the other; all of one event.
    numbers: Vec<u32>,
    waiting: Vec<(Range<usize>, Weight)>,
    event: EventId,
}

impl Collector<'_> {
    /// Adds the calls that are inlined at `frame`, and then its function.
    #[inline]
    fn add_frame(&mut self, frame: Frame, resolver: &mut Resolver<'_>) {
        let Some(site) = frame.site else {
            let number = self.describe(Some(frame), CALLED, resolver);
            return self.numbers.push(number);
        };
        let known = match &self.by_site {
            Some(by_site) => by_site.get(site.index()),
            None => self.by_address.get(&(site, frame.address)),
        };
        let known = known.filter(|range| !range.is_empty()).cloned();
        for place in known.unwrap_or_else(|| self.describe_site(frame, site, resolver)) {
            self.numbers.push(self.described[place as usize]);
        }
    }

    fn describe_site(
        &mut self,
        frame: Frame,
        site: SiteId,
        resolver: &mut Resolver<'_>,
    ) -> Range<u32> {
        let start = self.described.len() as u32;
        let inlined = if self.shows_inlines { resolver.inlined(frame) } else { Vec::new() };
        for (frame, kind) in inlined.into_iter().map(|it| (it, NOT_CALLED)).chain([(frame, CALLED)])
        {
            let number = self.describe(Some(frame), kind, resolver);
            self.described.push(number);
        }
        let range = start..self.described.len() as u32;
        if let Some(by_site) = &mut self.by_site {
            by_site.resize(by_site.len().max(site.index() + 1), 0..0);
            by_site[site.index()] = range.clone();
        } else {
            self.by_address.insert((site, frame.address), range.clone());
        }
        range
    }

    fn describe(&mut self, frame: Option<Frame>, kind: Key, resolver: &mut Resolver<'_>) -> u32 {
        self.keys.clear();
        for field in self.fields.iter().chain([self.function]) {
            let key = frame.map_or(Key::Absent, |frame| field.read_frame(frame, resolver));
            self.keys.push(self.names.of(key));
        }
        self.keys.push(kind);
        self.stacks.frames.number(&self.keys)
    }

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

    /// A frame that has only a name.
    fn mark(&mut self, name: &str, kind: Key, profile: &Profile) -> u32 {
        let name = Key::Text(profile.texts.intern(name));
        let key = |field: &Field| if field.kind == Kind::Text { name } else { Key::Absent };
        let keys: Vec<Key> = self.fields.iter().map(key).chain([name, kind]).collect();
        self.stacks.frames.number(&keys)
    }

    /// Stands for the callers that a cut stack lacks.
    fn add_cut(&mut self, profile: &Profile) {
        let mark = self.cut_mark.unwrap_or_else(|| self.mark("[cut]", NOT_CALLED, profile));
        self.numbers.push(*self.cut_mark.insert(mark));
    }

    /// A caller where nothing is mapped is data that a walk mistook for an address. Each value
    /// would make a row of its own, so any run of them is one frame.
    fn add_unknown(&mut self, profile: &Profile) {
        let mark = self.unknown_mark.unwrap_or_else(|| self.mark("[unknown]", CALLED, profile));
        if self.numbers.last() != Some(self.unknown_mark.insert(mark)) {
            self.numbers.push(mark);
        }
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
        resolver.call_path(sample, &mut self.recorded);
        for index in 0..self.recorded.len() {
            match self.recorded[index] {
                Frame { site: None, .. } if index > 0 => self.add_unknown(resolver.profile),
                frame => self.add_frame(frame, resolver),
            }
        }
        if self.recorded.is_empty() {
            let nowhere = self.describe(None, CALLED, resolver);
            self.numbers.push(nowhere);
        }
        if resolver.cut(sample).is_some() {
            self.add_cut(resolver.profile);
        }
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
        let Some(by_site) = &self.by_site else { return };
        let starts = || sites.iter().filter_map(|it| Some(by_site.get(it.index())?.start as usize));
        black_box(starts().fold(0, |sum, start| sum ^ start));
        black_box(
            starts().filter_map(|start| self.described.get(start)).fold(0, |sum, it| sum ^ it),
        );
    }

    fn finish(mut self, _: &mut Resolver<'_>) -> Stacks {
        self.count_waiting();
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
        contexts: Contexts::new(fields, |field| field.scope() == Scope::Sample),
        named_contexts: Vec::new(),
        shows_inlines: profile.options.inlines.unwrap_or_else(|| profile.has_unwound_stacks()),
        has_caller: fields.iter().any(|field| field.scope() == Scope::Caller),
        by_site: (!by_address).then(Vec::new),
        by_address: HashMap::default(),
        described: Vec::new(),
        cut_mark: None,
        unknown_mark: None,
        stacks: Stacks::default(),
        keys: Vec::new(),
        recorded: Vec::new(),
        numbers: Vec::new(),
        waiting: Vec::new(),
        event: EventId(0),
    })?;
    let mut stacks = parts.pop().unwrap_or_default();
    parts.into_iter().for_each(|part| stacks.merge(part));
    Ok((stacks, tally))
}
