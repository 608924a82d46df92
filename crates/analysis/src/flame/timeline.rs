//! Stacks by thread and time, at a level of detail that a page can hold.

use std::cmp::Reverse;

use foldhash::HashMap;
use skidless_engine::{Field, Key, Pending, Profile, Scan, Value, Weight};

use super::frames::{self, Frame, FrameKind};
use super::slices::{MOST_SLICES, Slices};
use crate::aggregate::tree::{self, Path, Shape};
use crate::aggregate::{Cell, Depth, Groups, Order, Section, StackTable, sections};
use crate::table::{self, Query, Table};

/// A sampled function keeps its name in a pruned stack down to this fraction of the threshold.
const LEAF_ALLOWANCE: f64 = 0.1;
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
    /// Its process space and id.
    pub key: Option<(u32, i32)>,
}

pub struct Timeline<'p> {
    /// In alphabetical order.
    pub frames: Vec<Frame>,
    /// `None` unless every sample has a time.
    pub span: Option<Slices>,
    pub sections: Vec<Section>,
    slices: u32,
    table: StackTable,
    /// For each frame of the table and then for `[pruned]`, a place in `frames`.
    functions: Vec<u32>,
    /// Each with its keys, by which those that read the same are ordered.
    threads: Vec<(Thread<'p>, [Key; 3])>,
    /// By context, a place in `threads`.
    thread_of: Vec<u32>,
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

impl<'p> Timeline<'p> {
    /// The tables come from the same stacks, so the page needs only one pass for both.
    pub fn with_tables<'a>(
        scan: &mut Scan<'a>,
        profile: &'p Profile,
        query: &'a Query,
    ) -> Pending<'a, (Self, Vec<Table<'p>>)>
    where
        'p: 'a,
    {
        let span = Slices::of(profile, scan.selection);
        let (slices, slicer) = (span.map_or(1, |it| it.count), span.map(Slices::slicer));
        let fields = [&query.keys[..], &["pid", "tid", "comm"].map(Field::known)].concat();
        StackTable::request(scan, &fields, Depth::Whole, slicer).map(move |table, tally| {
            let tables = table::of_stacks(&table, profile, query, tally);
            let mut tasks = Groups::<Key, ()>::default();
            let thread_of =
                table.contexts().map(|keys| tasks.number(&keys[query.keys.len()..])).collect();
            let threads = Vec::from_iter(tasks.iter().map(|(keys, ())| {
                let keys: [Key; 3] = std::array::from_fn(|field| keys[field]);
                let [pid, tid, comm] = keys.map(|key| profile.show(key));
                let key = if let Key::Task(space, id) = keys[1] { Some((space, id)) } else { None };
                (Thread { pid, tid, comm, key }, keys)
            }));
            let frames = table.frames().map(|keys| Frame::of(keys, profile));
            let frames = Vec::from_iter(frames.chain([Frame::new("[pruned]", FrameKind::Gap)]));
            let ((frames, functions), sections) =
                (frames::by_name(&frames), sections(profile, tally));
            (Self { frames, span, sections, slices, table, functions, threads, thread_of }, tables)
        })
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
        let distinct = self.table.sum_cells(&section.events, |_| 0);
        let path = |(number, cell): (u32, &Cell)| {
            Path::new(self.table.path(cell.path), cell.measure, number)
        };
        let mut paths = Vec::from_iter((0..).zip(&distinct).map(path));
        let shortened = self.shorten(&mut paths, level.least_percent);
        let mut pruned = Weight::default();
        for path in &mut paths {
            if let Some(short) = &shortened[path.number as usize] {
                path.frames = short;
                pruned += path.measure;
            }
        }
        let tree =
            tree::grow_within(&mut paths, &Shape::whole(Order::Caller, &self.functions), room)?;
        let mut node_of =
            vec![0; distinct.iter().map(|it| it.path as usize + 1).max().unwrap_or(0)];
        for (cell, node) in distinct.iter().zip(tree::deepest(&tree, &paths)) {
            node_of[cell.path as usize] = node.unwrap_or_default();
        }
        let cells = self.table.cells(&section.events);
        let (mut threads, places) = self.ranked_threads(cells.clone());
        let kept = threads.len().min(level.most_threads);
        let merged_threads = threads.drain(kept..).count();
        let slices = self.slices.min(level.most_slices);
        let cells = summed(cells.map(|&Cell { path, context, slice, measure }| {
            let thread = places[self.thread_of[context as usize] as usize].min(kept as u32);
            ([thread, slice / (self.slices / slices), node_of[path as usize]], measure)
        }));
        let nodes = tree.iter().map(|node| (node.depth, node.function)).collect();
        Some(Activity { nodes, threads, merged_threads, slices, cells, pruned })
    }

    /// By a path's number, what replaces it. A stack keeps its outer frames for as long as they are
    /// heavy, and its sampled function, so the figures of heavy frames stay exact in both directions.
    /// One frame stands for those between.
    fn shorten(&self, paths: &mut [Path<'_, Weight>], least_percent: f64) -> Vec<Option<Vec<u32>>> {
        let mut shortened = vec![None; paths.len()];
        if least_percent == 0.0 {
            return shortened;
        }
        let whole: Weight = paths.iter().map(|path| path.measure).sum();
        let keeps = &|weight: &Weight| weight.percent_of(whole) >= least_percent;
        let heavy =
            tree::grow(paths, &Shape { keeps, ..Shape::whole(Order::Caller, &self.functions) });
        let deepest = tree::deepest(&heavy, paths);
        let function = |frame: u32| self.functions[frame as usize];
        let is_inlined = |frame| self.frames[function(frame) as usize].kind == FrameKind::Inlined;
        let sampled = |path: &Path<'_, _>| frames::from_sampled(path.frames, is_inlined)[0];
        let mut own = HashMap::<u32, Weight>::default();
        paths
            .iter()
            .for_each(|path| *own.entry(function(sampled(path))).or_default() += path.measure);
        let gap = self.functions.len() as u32 - 1;
        for path in paths {
            let kept =
                deepest[path.number as usize].map_or(0, |it| heavy[it as usize].depth as usize + 1);
            let (light, outer) = path.frames.split_at(path.frames.len() - kept);
            let share = own[&function(sampled(path))].percent_of(whole);
            let leaf = (share >= LEAF_ALLOWANCE * least_percent).then(|| sampled(path));
            let is_whole = light.is_empty() || leaf.is_some_and(|it| light == [it]);
            // Where only inlined calls are light, a gap would pass for the sampled function.
            let has_gap = !light.iter().all(|&it| is_inlined(it));
            let inner = leaf.into_iter().chain([gap]).filter(|_| has_gap);
            let short = || inner.chain(outer.iter().copied()).collect();
            shortened[path.number as usize] = (!is_whole).then(short);
        }
        shortened
    }

    /// Gives the place of each of `self.threads` too.
    fn ranked_threads<'c>(
        &self,
        cells: impl Iterator<Item = &'c Cell>,
    ) -> (Vec<Thread<'p>>, Vec<u32>) {
        let mut weights = vec![Weight::default(); self.threads.len()];
        cells.for_each(|cell| {
            weights[self.thread_of[cell.context as usize] as usize] += cell.measure
        });
        let mut order = Vec::from_iter((0..weights.len()).filter(|&it| weights[it].samples > 0));
        order.sort_unstable_by_key(|&it| (Reverse(weights[it]), &self.threads[it]));
        let mut places = vec![0; weights.len()];
        order.iter().zip(0..).for_each(|(&thread, place)| places[thread] = place);
        (order.into_iter().map(|thread| self.threads[thread].0.clone()).collect(), places)
    }
}

fn summed(cells: impl Iterator<Item = ([u32; 3], Weight)>) -> Vec<([u32; 3], Weight)> {
    let mut cells = Vec::from_iter(cells);
    cells.sort_unstable_by_key(|&([thread, slice, node], _)| (thread, slice, node));
    let sum = |same: &[([u32; 3], Weight)]| (same[0].0, same.iter().map(|it| it.1).sum());
    cells.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
}
