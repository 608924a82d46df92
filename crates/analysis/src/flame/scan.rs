//! Counting samples by stack, by some fields of the sample, and by slice of time.

use foldhash::{HashMap, HashSet};
use skidless_engine::{
    Error, EventId, Field, Fold, Key, Profile, Resolver, Sample, Selection, SiteId, Tally, Weight,
};

use super::frames::{Frame, FrameKind, Frames};
use crate::groups::{Batched, Groups};
use crate::table::contexts::Contexts;
use crate::table::walker::{CALLED, CUT, UNKNOWN, Walker};

/// Samples that agree in all that was asked for. Several cells may agree too.
pub(super) struct Cell {
    pub path: u32,
    pub context: u32,
    pub slice: u32,
    pub weight: Weight,
}

#[derive(Default)]
pub(super) struct Scanned {
    pub frames: Frames,
    /// Numbers of frames, from the root.
    pub paths: Groups<u32, ()>,
    /// A value for each field.
    pub contexts: Groups<Key, ()>,
    /// By event.
    pub cells: Vec<Vec<Cell>>,
}

type Slicer<'q> = &'q (dyn Fn(&Sample<'_>) -> u32 + Sync);

struct Collector<'q> {
    walker: Walker<'q>,
    contexts: Contexts<'q>,
    slicer: Slicer<'q>,
    path: Vec<u32>,
    paths: Groups<u32, ()>,
    /// By path, context and slice.
    weights: Batched<[u32; 3], Weight>,
}

/// In one worker's numbers, with paths from the innermost frame.
struct Part {
    frames: Vec<Frame>,
    paths: Groups<u32, ()>,
    contexts: Vec<(EventId, Vec<Key>)>,
    weights: Vec<([u32; 3], Weight)>,
}

impl Fold for Collector<'_> {
    type Part = Part;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        self.path.clear();
        self.walker.walk(sample, resolver, &mut self.path);
        let (path, context) =
            (self.paths.number(&self.path), self.contexts.number(sample, resolver));
        self.weights.add([path, context, (self.slicer)(sample)], Weight::of(sample));
    }

    fn looks_ahead(&self) -> bool {
        true
    }

    fn expect(&self, sites: &[SiteId]) {
        self.walker.expect(sites);
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Part {
        let profile = resolver.profile;
        let in_kernel = profile.binaries.iter().filter(|(_, binary)| binary.is_in_kernel());
        let kernel: HashSet<&str> = in_kernel.map(|(_, binary)| &*binary.name).collect();
        let context = |number| {
            let (event, keys) = self.contexts.get(number);
            (event, keys.iter().map(|&key| profile.by_name(key)).collect())
        };
        Part {
            frames: self.walker.frames.iter().map(|it| spell(it.0, &kernel, profile)).collect(),
            paths: self.paths,
            contexts: (0..self.contexts.count()).map(context).collect(),
            weights: self.weights.into_sums(),
        }
    }
}

/// A frame for each address without a symbol would shred a stripped binary, so it has one name.
fn spell(keys: &[Key], kernel: &HashSet<&str>, profile: &Profile) -> Frame {
    let &[binary, function @ (Key::Text(_) | Key::Unmapped(_)), call] = keys else {
        return Frame::new(UNKNOWN, FrameKind::Unnamed);
    };
    let (binary, name) = (profile.show(binary).to_string(), profile.show(function).to_string());
    let (name, kind) = match function {
        Key::Unmapped(_) if binary.starts_with('[') => (binary.clone(), FrameKind::Unnamed),
        Key::Unmapped(_) => (format!("[{binary}]"), FrameKind::Unnamed),
        _ if call != CALLED && name == CUT => return Frame::new(name, FrameKind::Gap),
        _ if call != CALLED => (name, FrameKind::Inlined),
        _ if name == UNKNOWN => (name, FrameKind::Unnamed),
        _ => (name, FrameKind::User),
    };
    let kind = if kernel.contains(&*binary) { FrameKind::Kernel } else { kind };
    Frame { name, kind, binaries: [binary].into() }
}

impl Scanned {
    fn add(&mut self, part: Part) {
        let frames = Vec::from_iter(part.frames.into_iter().map(|it| self.frames.number(it)));
        let mut renumbered = Vec::new();
        let paths = Vec::from_iter(part.paths.iter().map(|(path, ())| {
            renumbered.clear();
            renumbered.extend(path.iter().rev().map(|&frame| frames[frame as usize]));
            self.paths.number(&renumbered)
        }));
        let mut contexts = HashMap::default();
        for ([path, context, slice], weight) in part.weights {
            let (event, keys) = &part.contexts[context as usize];
            let context = *contexts.entry(context).or_insert_with(|| self.contexts.number(keys));
            let cell = Cell { path: paths[path as usize], context, slice, weight };
            self.cells[event.0 as usize].push(cell);
        }
    }
}

pub(super) fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
    slicer: Slicer<'_>,
) -> Result<(Scanned, Tally), Error> {
    let binary = Vec::from_iter(Field::named("dso"));
    let (parts, tally) = profile.scan(selection, || Collector {
        walker: Walker::new(&binary, profile),
        contexts: Contexts::new(fields, |_| true),
        slicer,
        path: Vec::new(),
        paths: Groups::default(),
        weights: Batched::default(),
    })?;
    let mut scanned = Scanned::default();
    scanned.cells.resize_with(profile.events().len(), Vec::new);
    parts.into_iter().for_each(|part| scanned.add(part));
    Ok((scanned, tally))
}
