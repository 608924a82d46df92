//! Flame graphs: the call tree of one event's stacks, by name.

mod frames;
mod slices;
mod timeline;

pub use frames::{Frame, FrameKind};
pub use slices::{Schedule, Slices, States};
pub use timeline::{Activity, Level, Thread, Timeline};

use std::cell::Cell;
use std::ops::AddAssign;

use skidless_engine::{
    Apart, Error, EventId, Field, Profile, Scan, Selection, Tally, Value, Weight,
};

use crate::aggregate::tree::{self, Path, Shape};
use crate::aggregate::{Depth, FrameKeys, Order, StackTable};

/// The stacks of every event, with a name for each frame.
pub struct Stacks {
    table: StackTable,
    /// Those of the table, and then those of `roots`. A graph merges those that have one name.
    pub frames: Vec<Frame>,
    /// By context, the frames that lie outside its stacks, from the innermost.
    roots: Vec<Vec<u32>>,
}

impl Stacks {
    /// Each of `roots`, which are fields of a whole sample such as `comm`, adds a frame outside every
    /// stack.
    pub fn scan(
        profile: &Profile,
        selection: &Selection,
        roots: &[Field],
    ) -> Result<(Self, Tally), Error> {
        let (table, tally) = Scan::alone(profile, selection, |scan| {
            StackTable::request(scan, roots, Depth::Whole, None)
        })?;
        let mut frames = Vec::from_iter(table.frames().map(|keys| Frame::of(keys, profile)));
        let mut root = |&key| {
            frames.push(match profile.label(key, Apart::Everywhere) {
                Value::Absent => Frame::new("[none]", FrameKind::Group),
                value => Frame::new(value.to_string(), FrameKind::Group),
            });
            frames.len() as u32 - 1
        };
        let roots =
            table.contexts().map(|keys| keys.iter().rev().map(&mut root).collect()).collect();
        Ok((Self { table, frames, roots }, tally))
    }

    pub fn total(&self, events: &[EventId]) -> Weight {
        self.table.cells(events).map(|cell| cell.measure).sum()
    }

    /// Gives each frame of code another name.
    pub(crate) fn rename(&mut self, mut name: impl FnMut(FrameKeys<'_>) -> Option<String>) {
        for (frame, keys) in self.frames.iter_mut().zip(self.table.frames()) {
            frame.name = name(keys).unwrap_or_else(|| std::mem::take(&mut frame.name));
        }
    }
}

/// A node's figures. Where two profiles are compared, `before` is of the earlier one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights {
    pub now: Weight,
    pub before: Weight,
}

impl AddAssign for Weights {
    fn add_assign(&mut self, other: Self) {
        self.now += other.now;
        self.before += other.before;
    }
}

/// Its function is a place in [`Graph::frames`].
pub type Node = tree::Node<Weights>;

pub struct Graph {
    pub frames: Vec<Frame>,
    /// In preorder, with siblings in alphabetical order.
    pub nodes: Vec<Node>,
    /// Top down and with the lightest frames too, so that a search can count them. `None` if that
    /// would be too large for a picture, or if `nodes` has them all.
    pub unpruned: Option<Vec<Node>>,
    /// True if some frames are in neither `nodes` nor `unpruned`.
    pub lacks_frames: bool,
    pub order: Order,
    pub total: Weights,
    pub is_comparison: bool,
}

/// Some events' stacks.
pub type Side<'s> = (&'s Stacks, &'s [EventId]);

impl Graph {
    /// In percent. A picture leaves out narrower frames, which still count in their callers.
    pub const LEAST_WIDTH: f64 = 0.01;

    const MOST_UNPRUNED: usize = 2_000_000;

    /// For a picture. An inverted graph begins at the sampled functions, with the figures that a table
    /// gives them.
    pub fn new(now: Side<'_>, before: Option<Side<'_>>, order: Order) -> Self {
        Self::of_frames_from(Self::LEAST_WIDTH, now, before, order)
    }

    /// With every frame, however light.
    pub fn whole(side: Side<'_>) -> Self {
        Self::of_frames_from(0.0, side, None, Order::Caller)
    }

    fn of_frames_from(percent: f64, now: Side<'_>, before: Option<Side<'_>>, order: Order) -> Self {
        let (mut frames, mut numbers, mut stacks) = (Vec::new(), Vec::new(), Vec::new());
        for (is_before, (side, events)) in
            [(false, now)].into_iter().chain(before.map(|it| (true, it)))
        {
            for stack in side.table.stacks(events, |context| context) {
                let is_skipped = |it: u32| {
                    order == Order::Callee && side.frames[it as usize].kind == FrameKind::Inlined
                };
                let path = frames::from_sampled(stack.frames, is_skipped).iter();
                let start = numbers.len();
                numbers.extend(
                    path.chain(&side.roots[stack.context as usize])
                        .map(|it| it + frames.len() as u32),
                );
                let mut weights = Weights::default();
                *(if is_before { &mut weights.before } else { &mut weights.now }) = stack.measure;
                stacks.push((start..numbers.len(), weights));
            }
            frames.extend_from_slice(&side.frames);
        }
        let mut total = Weights::default();
        stacks.iter().for_each(|stack| total += stack.1);
        let mut paths =
            Vec::from_iter(stacks.into_iter().map(|(range, it)| Path::new(&numbers[range], it, 0)));
        let (frames, functions) = frames::by_name(&frames);
        // A picture's widths are by either of the two.
        let sizes = |&Weights { now, before }: &Weights| {
            [now.samples as f64 + before.samples as f64, now.period as f64 + before.period as f64]
        };
        let least = sizes(&total).map(|size| size * percent / 100.0);
        let is_pruned = Cell::new(false);
        let keeps = &|it: &Weights| {
            let is_kept = sizes(it).iter().zip(least).any(|(&size, least)| size >= least);
            is_pruned.set(is_pruned.get() || !is_kept);
            is_kept
        };
        let nodes = tree::grow(&mut paths, &Shape { keeps, ..Shape::whole(order, &functions) });
        let whole = Shape::whole(Order::Caller, &functions);
        let unpruned =
            is_pruned.get().then(|| tree::grow_within(&mut paths, &whole, Self::MOST_UNPRUNED));
        let (lacks_frames, unpruned) = (matches!(unpruned, Some(None)), unpruned.flatten());
        Self {
            frames,
            nodes,
            unpruned,
            lacks_frames,
            order,
            total,
            is_comparison: before.is_some(),
        }
    }
}
