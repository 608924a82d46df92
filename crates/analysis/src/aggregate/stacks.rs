//! The stack table: a measure for each distinct stack, context and slice of time. Whatever depends
//! on a stack's depth then runs once for each stack, and not once for each sample.

use std::ops::Range;
use std::sync::Arc;

use skidless_engine::{
    EventId, Field, Fold, Frame, GAP, Key, Kind, Pending, Profile, Resolver, Sample, Scan, Scope,
    SiteId, UNKNOWN, Weight,
};

use super::contexts::Contexts;
use super::walker::{CUT, Describe, Mark, Walker};
use super::{Batched, Groups, Measure};

/// How many stacks are looked up together.
const BATCH: usize = 128;

/// How much of each stack is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Whole,
    /// Only the sampled function, which spares unwinding.
    Sampled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameRole {
    /// A function that was really called.
    Called,
    Inlined,
    /// It stands for the callers that a cut stack lacks.
    Cut,
    /// It stands for a caller that was skipped.
    Gap,
}

#[derive(Clone, Copy)]
pub struct FrameKeys<'t> {
    /// A value for each field, absent unless the field is about a frame or its caller.
    pub values: &'t [Key],
    pub function: Key,
    pub binary: Key,
    pub role: FrameRole,
}

/// Samples that agree in all that was asked for. Several cells may agree too.
#[derive(Clone, Copy, Default)]
pub struct Cell<M = Weight> {
    pub path: u32,
    pub context: u32,
    pub slice: u32,
    pub measure: M,
}

#[derive(Clone, Copy)]
pub struct Stack<'t, M = Weight> {
    pub context: u32,
    /// Innermost first, and never empty.
    pub frames: &'t [u32],
    pub measure: M,
}

#[derive(Default)]
pub struct StackTable<M = Weight> {
    /// The values, and then the function, the binary and the role.
    frames: Groups<Key, ()>,
    /// A value for each field, absent unless the field is about the whole sample.
    contexts: Groups<Key, ()>,
    /// Numbers of frames, from the innermost.
    paths: Groups<u32, ()>,
    /// By event.
    cells: Vec<Vec<Cell<M>>>,
}

/// Divides a sample's measure among slices of time.
pub type Slicer<'a, M> =
    Arc<dyn Fn(&Sample<'_>, &Resolver<'_>, &mut dyn FnMut(u32, M)) + Send + Sync + 'a>;

impl<M: Measure> StackTable<M> {
    /// Without a `slicer`, every sample is in slice 0.
    pub fn request<'a>(
        scan: &mut Scan<'a>,
        fields: &[Field],
        depth: Depth,
        slicer: Option<Slicer<'a, M>>,
    ) -> Pending<'a, Self>
    where
        M: 'a,
    {
        let (profile, fields) = (scan.profile, fields.to_vec());
        let parts = scan.add(move || Counter::new(profile, &fields, depth, slicer.clone()));
        parts.map(move |mut parts, _| {
            // The largest is merged into, and so is not copied.
            parts.sort_by_key(|part| part.paths.len());
            let mut all = parts.pop().unwrap_or_default();
            parts.into_iter().for_each(|part| all.merge(&part));
            all
        })
    }

    fn merge(&mut self, other: &Self) {
        let frames = self.frames.number_all(other.frames.iter().map(|it| it.0));
        let contexts = self.contexts.number_all(other.contexts.iter().map(|it| it.0));
        let (mut paths, mut batch) = (Vec::new(), Waiting::default());
        for (number, (path, ())) in (1..).zip(other.paths.iter()) {
            batch.numbers.extend(path.iter().map(|&frame| frames[frame as usize]));
            if batch.end_path() == BATCH || number == other.paths.len() {
                paths.extend(batch.number_in(&mut self.paths));
            }
        }
        for (own, more) in self.cells.iter_mut().zip(&other.cells) {
            own.extend(more.iter().map(|&cell| Cell {
                path: paths[cell.path as usize],
                context: contexts[cell.context as usize],
                ..cell
            }));
        }
    }

    /// By their numbers.
    pub fn frames(&self) -> impl Iterator<Item = FrameKeys<'_>> {
        self.frames.iter().map(|(keys, ())| {
            let (values, &[function, binary, role]) =
                keys.split_last_chunk().expect("each frame ends in these three");
            let roles = [FrameRole::Inlined, FrameRole::Cut, FrameRole::Gap];
            let role = roles.into_iter().find(|&it| role == Key::Unsigned(it as u64));
            FrameKeys { values, function, binary, role: role.unwrap_or(FrameRole::Called) }
        })
    }

    /// By their numbers.
    pub fn contexts(&self) -> impl Iterator<Item = &[Key]> {
        self.contexts.iter().map(|(keys, ())| keys)
    }

    pub fn path(&self, number: u32) -> &[u32] {
        self.paths.keys(number)
    }

    pub fn cells(&self, events: &[EventId]) -> impl Iterator<Item = &Cell<M>> + Clone {
        events.iter().flat_map(|event| &self.cells[event.0 as usize])
    }

    /// The cells of these events, summed over all slices and over the contexts to which `class` gives
    /// one number. That number is the context of the sum.
    pub fn sum_cells(&self, events: &[EventId], class: impl Fn(u32) -> u32) -> Vec<Cell<M>> {
        let mut sums = CellSums::default();
        for &cell in self.cells(events) {
            sums.add(Cell { context: class(cell.context), slice: 0, ..cell });
        }
        sums.finish().collect()
    }

    /// The same, each with its frames.
    pub fn stacks(&self, events: &[EventId], class: impl Fn(u32) -> u32) -> Vec<Stack<'_, M>> {
        let stack = |Cell { path, context, measure, .. }| Stack {
            context,
            frames: self.path(path),
            measure,
        };
        self.sum_cells(events, class).into_iter().map(stack).collect()
    }
}

/// Most paths have one cell, and the others often repeat their last, so that one needs no hashing.
#[derive(Default)]
struct CellSums<M> {
    /// By path.
    latest: Vec<Option<Cell<M>>>,
    earlier: Batched<[u32; 3], M>,
}

impl<M: Measure> CellSums<M> {
    #[inline]
    fn add(&mut self, cell: Cell<M>) {
        self.latest.resize(self.latest.len().max(cell.path as usize + 1), None);
        match &mut self.latest[cell.path as usize] {
            Some(last) if (last.context, last.slice) == (cell.context, cell.slice) => {
                last.measure += cell.measure;
            }
            last => {
                if let Some(Cell { path, context, slice, measure }) = last.replace(cell) {
                    self.earlier.add([path, context, slice], measure);
                }
            }
        }
    }

    fn finish(self) -> impl Iterator<Item = Cell<M>> {
        let cell = |([path, context, slice], measure): ([u32; 3], M)| Cell {
            path,
            context,
            slice,
            measure,
        };
        self.latest.into_iter().flatten().chain(self.earlier.into_sums().into_iter().map(cell))
    }
}

/// Paths that wait to be numbered together, one after the other.
#[derive(Default)]
struct Waiting {
    numbers: Vec<u32>,
    ranges: Vec<Range<usize>>,
}

impl Waiting {
    /// Gives how many wait.
    #[inline]
    fn end_path(&mut self) -> usize {
        self.ranges.push(self.ranges.last().map_or(0, |last| last.end)..self.numbers.len());
        self.ranges.len()
    }

    fn number_in(&mut self, paths: &mut Groups<u32, ()>) -> Vec<u32> {
        let numbers = paths.number_all(self.ranges.iter().map(|it| &self.numbers[it.clone()]));
        self.numbers.clear();
        self.ranges.clear();
        numbers
    }
}

/// Describes a frame by the values of fields.
struct ByFields {
    /// Those that were asked for, and then the function and the binary.
    fields: Vec<Field>,
    shows_inlines: bool,
    frames: Groups<Key, ()>,
    keys: Vec<Key>,
}

impl ByFields {
    fn number(&mut self, role: FrameRole, value: impl FnMut(&Field) -> Key) -> u32 {
        self.keys.clear();
        self.keys.extend(self.fields.iter().map(value).chain([Key::Unsigned(role as u64)]));
        self.frames.number(&self.keys)
    }
}

impl Describe for ByFields {
    fn frame(&mut self, frame: Frame, resolver: &mut Resolver<'_>, numbers: &mut Vec<u32>) {
        let inlined = if self.shows_inlines { resolver.inlined(frame) } else { Vec::new() };
        let inlined = inlined.into_iter().map(|frame| (frame, FrameRole::Inlined));
        for (frame, role) in inlined.chain([(frame, FrameRole::Called)]) {
            numbers.push(self.number(role, |field| field.read_frame(frame, resolver)));
        }
    }

    fn mark(&mut self, mark: Mark, profile: &Profile) -> u32 {
        let (name, role) = match mark {
            Mark::Nowhere => return self.number(FrameRole::Called, |_| Key::Absent),
            Mark::Stray => (UNKNOWN, FrameRole::Called),
            Mark::Gap => (GAP, FrameRole::Gap),
            Mark::Cut => (CUT, FrameRole::Cut),
        };
        let name = Key::Text(profile.texts.intern(name));
        let has_name = |field: &Field| field.kind == Kind::Text && field.scope() != Scope::Sample;
        self.number(role, |field| if has_name(field) { name } else { Key::Absent })
    }
}

/// One worker's share.
struct Counter<'a, M> {
    walker: Walker<ByFields>,
    contexts: Contexts,
    depth: Depth,
    slicer: Option<Slicer<'a, M>>,
    has_caller: bool,
    paths: Groups<u32, ()>,
    cells: CellSums<M>,
    waiting: Waiting,
    /// The cells of the paths that wait, each with its path's place among them.
    waiting_cells: Vec<Cell<M>>,
}

impl<'a, M: Measure> Counter<'a, M> {
    fn new(
        profile: &Profile,
        fields: &[Field],
        depth: Depth,
        slicer: Option<Slicer<'a, M>>,
    ) -> Self {
        let describer = ByFields {
            fields: fields.iter().cloned().chain(["sym", "dso"].map(Field::known)).collect(),
            shows_inlines: depth == Depth::Whole && profile.shows_inlines(),
            frames: Groups::default(),
            keys: Vec::new(),
        };
        let uses_addresses =
            fields.iter().any(|it| it.scope() != Scope::Sample && it.kind == Kind::Address);
        let is_of_sample = |field: &Field| match field.scope() {
            Scope::Caller => depth == Depth::Sampled,
            scope => scope == Scope::Sample,
        };
        Self {
            walker: Walker::new(describer, uses_addresses),
            contexts: Contexts::new(fields, is_of_sample),
            depth,
            slicer,
            has_caller: fields.iter().any(|field| field.scope() == Scope::Caller),
            paths: Groups::default(),
            cells: CellSums::default(),
            waiting: Waiting::default(),
            waiting_cells: Vec::new(),
        }
    }

    fn count_waiting(&mut self) {
        let paths = self.waiting.number_in(&mut self.paths);
        for cell in self.waiting_cells.drain(..) {
            self.cells.add(Cell { path: paths[cell.path as usize], ..cell });
        }
    }
}

impl<M: Measure> Fold for Counter<'_, M> {
    type Part = StackTable<M>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let push = |number, _| self.waiting.numbers.push(number);
        if self.depth == Depth::Sampled {
            self.walker.describe(resolver.frame(sample), resolver, push);
        } else if self.walker.walk(sample, resolver, push) {
            self.waiting.numbers.push(self.walker.mark(Mark::Cut, resolver.profile));
        }
        if self.has_caller {
            // This counts a caller that is in doubt.
            resolver.caller(sample);
        }
        let (path, context) =
            (self.waiting.ranges.len() as u32, self.contexts.number(sample, resolver));
        let mut add =
            |slice, measure| self.waiting_cells.push(Cell { path, context, slice, measure });
        match &self.slicer {
            Some(slicer) => slicer(sample, resolver, &mut add),
            None => add(0, M::of(sample)),
        }
        if self.waiting.end_path() == BATCH {
            self.count_waiting();
        }
    }

    fn looks_ahead(&self) -> bool {
        true
    }

    fn expect(&self, sites: &[SiteId]) {
        self.walker.expect(sites);
    }

    fn finish(mut self, resolver: &mut Resolver<'_>) -> StackTable<M> {
        self.count_waiting();
        let (mut contexts, mut cells) =
            (Groups::default(), vec![Vec::new(); resolver.profile.events().len()]);
        let renumbered = Vec::from_iter(
            self.contexts.iter().map(|(event, keys)| (event, contexts.number(keys))),
        );
        for cell in self.cells.finish() {
            let (event, context) = renumbered[cell.context as usize];
            cells[event.0 as usize].push(Cell { context, ..cell });
        }
        StackTable { frames: self.walker.describer.frames, contexts, paths: self.paths, cells }
    }
}
