//! Stacks by thread and time, at a level of detail that a page can hold.

use std::cmp::Reverse;
use std::sync::Arc;

use skidless_engine::{Error, Field, Profile, Sample, Selection, Tally, Value, Weight};
use skidless_perfdata::SampleType;

use super::frames::{self, Frame, FrameKind};
use super::pruning::Pruner;
use super::scan::{self, Cell, Scanned};
use crate::groups::Groups;
use crate::table::{Section, sections};

const MOST_SLICES: u32 = 256;
/// Beyond this many nodes and cells, a page is slow to open even if it is small.
const MOST_ITEMS: usize = 2_000_000;

/// What is given up to save room. No sample ever is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    /// Frames with a smaller share of their event are merged into one, `[pruned]`.
    pub least_percent: f64,
    pub(crate) most_slices: u32,
    /// Of each event. Lighter threads are merged into one.
    pub(crate) most_threads: usize,
}

impl Level {
    /// From all the detail to nearly none.
    pub const ALL: [Self; 8] = [
        Self::new(0.0, MOST_SLICES, usize::MAX),
        Self::new(0.0003, MOST_SLICES, usize::MAX),
        Self::new(0.001, 128, 5000),
        Self::new(0.003, 128, 1000),
        Self::new(0.01, 64, 200),
        Self::new(0.03, 64, 50),
        Self::new(0.1, 32, 10),
        Self::new(2.0, 16, 2),
    ];

    const fn new(least_percent: f64, most_slices: u32, most_threads: usize) -> Self {
        Self { least_percent, most_slices, most_threads }
    }
}

/// A thread under one of its names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread<'p> {
    pub pid: Value<'p>,
    pub tid: Value<'p>,
    pub comm: Value<'p>,
}

pub struct Timeline<'p> {
    pub frames: Arc<[Frame]>,
    /// The first and the last nanosecond. `None` unless every sample has a time.
    pub span: Option<(u64, u64)>,
    pub sections: Vec<Section>,
    slices: u32,
    /// By context.
    threads: Vec<Thread<'p>>,
    scanned: Scanned,
    ranks: Vec<u32>,
    /// The numbers of all paths, in alphabetical order.
    sorted: Vec<u32>,
    pruned_frame: u32,
}

/// One section's samples.
pub struct Activity<'p> {
    /// The depth and the frame of each node of the call tree, in preorder.
    pub nodes: Vec<(u32, u32)>,
    /// Heaviest first.
    pub threads: Vec<Thread<'p>>,
    /// How many more there are. They share the number after the last of `threads`.
    pub merged_threads: usize,
    pub slices: u32,
    /// By thread, slice and the node where their stack ends, in that order.
    pub cells: Vec<([u32; 3], Weight)>,
    /// Of the stacks that lost frames.
    pub pruned: Weight,
}

fn span(profile: &Profile, selection: &Selection) -> Option<(u64, u64)> {
    let mut sampled = profile.events().iter().filter(|event| event.samples > 0);
    let is_timed = sampled.all(|event| event.attr.sample_type.contains(SampleType::TIME));
    let (first, last) = profile.time_span().filter(|_| is_timed)?;
    let first = selection.times.iter().map(|it| *it.start()).min().unwrap_or(0).max(first);
    let last = selection.times.iter().map(|it| *it.end()).max().unwrap_or(last).min(last);
    (first < last).then_some((first, last))
}

impl<'p> Timeline<'p> {
    pub fn scan(profile: &'p Profile, selection: &Selection) -> Result<(Self, Tally), Error> {
        let span = span(profile, selection);
        // A slice of a sample or two would show only noise.
        let samples = profile.events().iter().map(|event| event.samples).max().unwrap_or(0);
        let slices = ((samples / 16).clamp(16, MOST_SLICES.into()) as u32).next_power_of_two();
        let slices = if span.is_some() { slices } else { 1 };
        let (first, last) = span.unwrap_or((0, 1));
        let scale = f64::from(slices) / (last - first) as f64;
        let slicer = |sample: &Sample<'_>| {
            let elapsed = sample.time().unwrap_or(0).saturating_sub(first);
            ((elapsed as f64 * scale) as u32).min(slices - 1)
        };
        let fields = Vec::from_iter(["pid", "tid", "comm"].into_iter().flat_map(Field::named));
        let (mut scanned, tally) = scan::scan(profile, selection, &fields, &slicer)?;
        let threads = Vec::from_iter(scanned.contexts.iter().map(|(keys, ())| {
            let [pid, tid, comm] = std::array::from_fn(|field| profile.show(keys[field]));
            Thread { pid, tid, comm }
        }));
        let pruned_frame = scanned.frames.number(Frame::new("[pruned]", FrameKind::Gap));
        let frames = std::mem::take(&mut scanned.frames).finish();
        let ranks = frames::ranks(&frames);
        let (sorted, sections) = (alphabetical(&scanned.paths, &ranks), sections(profile, &tally));
        let timeline =
            Self { frames, span, sections, slices, threads, scanned, ranks, sorted, pruned_frame };
        Ok((timeline, tally))
    }

    /// One for each section, or `None` if that would be too much for any page.
    pub fn at(&self, level: Level) -> Option<Vec<Activity<'p>>> {
        let mut room = if Level::ALL.ends_with(&[level]) { usize::MAX } else { MOST_ITEMS };
        let activity = |section| {
            let activity = self.activity(section, level, room)?;
            room = room.checked_sub(activity.nodes.len() + activity.cells.len())?;
            Some(activity)
        };
        self.sections.iter().map(activity).collect()
    }

    fn activity(&self, section: &Section, level: Level, room: usize) -> Option<Activity<'p>> {
        let cells = section.events.iter().flat_map(|it| &self.scanned.cells[it.0 as usize]);
        let mut weights = vec![Weight::default(); self.sorted.len()];
        cells.clone().for_each(|cell| weights[cell.path as usize] += cell.weight);
        let own = self.sorted.iter().copied().filter(|&path| weights[path as usize].samples > 0);
        let own = Vec::from_iter(own);
        let paths = own.iter().map(|&it| (self.scanned.paths.keys(it), weights[it as usize]));
        let pruned = Pruner::new(paths.collect(), level.least_percent).prune(self.pruned_frame);
        let (nodes, ends) = tree(&pruned.paths, &self.ranks, room)?;
        let mut node_of = vec![0; self.sorted.len()];
        for (&path, &number) in own.iter().zip(&pruned.numbers) {
            node_of[path as usize] = ends[number as usize];
        }
        let (mut threads, thread_of) = self.ranked_threads(cells.clone());
        let kept = threads.len().min(level.most_threads);
        let merged_threads = threads.drain(kept..).count();
        let slices = self.slices.min(level.most_slices);
        let cells = summed(cells.map(|&Cell { path, context, slice, weight }| {
            let thread = thread_of[context as usize].min(kept as u32);
            ([thread, slice / (self.slices / slices), node_of[path as usize]], weight)
        }));
        Some(Activity { nodes, threads, merged_threads, slices, cells, pruned: pruned.weight })
    }

    /// Gives the place of each context too.
    fn ranked_threads<'c>(
        &self,
        cells: impl Iterator<Item = &'c Cell>,
    ) -> (Vec<Thread<'p>>, Vec<u32>) {
        let mut weights = vec![Weight::default(); self.threads.len()];
        cells.for_each(|cell| weights[cell.context as usize] += cell.weight);
        let mut order = Vec::from_iter((0..weights.len()).filter(|&it| weights[it].samples > 0));
        let keys = |context: usize| self.scanned.contexts.keys(context as u32);
        order.sort_unstable_by_key(|&it| (Reverse(weights[it]), &self.threads[it], keys(it)));
        let mut places = vec![0; weights.len()];
        order.iter().zip(0..).for_each(|(&context, place)| places[context] = place);
        (order.into_iter().map(|context| self.threads[context].clone()).collect(), places)
    }
}

fn alphabetical(paths: &Groups<u32, ()>, ranks: &[u32]) -> Vec<u32> {
    let mut numbers = Vec::from_iter(0..paths.len() as u32);
    numbers.sort_by(|&a, &b| frames::compare(paths.keys(a), paths.keys(b), ranks));
    numbers
}

type Nodes = Vec<(u32, u32)>;

/// Gives the node where each path ends too.
fn tree(paths: &Groups<u32, ()>, ranks: &[u32], room: usize) -> Option<(Nodes, Vec<u32>)> {
    let (mut nodes, mut ends, mut last) = (Vec::new(), vec![0; paths.len()], &[][..]);
    for number in alphabetical(paths, ranks) {
        let path = paths.keys(number);
        nodes.extend((0..).zip(path.iter().copied()).skip(frames::shared(last, path)));
        (ends[number as usize], last) = (nodes.len() as u32 - 1, path);
        room.checked_sub(nodes.len())?;
    }
    Some((nodes, ends))
}

fn summed(cells: impl Iterator<Item = ([u32; 3], Weight)>) -> Vec<([u32; 3], Weight)> {
    let mut cells = Vec::from_iter(cells);
    cells.sort_unstable_by_key(|&([thread, slice, node], _)| (thread, slice, node));
    let sum = |same: &[([u32; 3], Weight)]| (same[0].0, same.iter().map(|it| it.1).sum());
    cells.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
}
