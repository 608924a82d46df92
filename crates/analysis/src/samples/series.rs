//! Samples in order of time, each with its thread and a numbered stack.
//!
//! Workers number what they see for themselves. Those numbers are translated as samples are emitted,
//! so the final ones follow first appearance in time, however many workers there are.

use foldhash::HashMap;
use skidless_binary::Position;
use skidless_engine::{
    BinaryId, Error, EventId, Item, Key, Profile, Resolver, Selection, Sequence, Tally, Weight,
};

use super::{Call, Detail, Location, Locator};
use crate::aggregate::Groups;

/// One event in one thread, while the thread has one name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Track {
    pub event: EventId,
    /// An index into [`Profile::inputs`].
    pub input: usize,
    /// The process and thread id.
    pub task: Option<(i32, i32)>,
    pub comm: Key,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub track: Track,
    pub time: Option<u64>,
    /// For [`Series::stack`].
    pub stack: u32,
    pub weight: Weight,
}

type Identity = (Option<(BinaryId, Position)>, Vec<Call>);

/// What points refer to.
#[derive(Default)]
pub struct Series {
    pub locations: Vec<Location>,
    pub tally: Tally,
    stacks: Groups<u32, ()>,
    numbers: HashMap<Identity, u32>,
}

impl Series {
    /// Indices into [`Self::locations`], innermost first. A cut stack ends in `[cut]`.
    pub fn stack(&self, number: u32) -> &[u32] {
        self.stacks.keys(number)
    }

    fn number(&mut self, location: &Location) -> u32 {
        *self.numbers.entry((location.place, location.calls.clone())).or_insert_with(|| {
            self.locations.push(location.clone());
            self.locations.len() as u32 - 1
        })
    }
}

struct Worker {
    locator: Locator,
    stacks: Groups<u32, ()>,
    points: Vec<Point>,
    /// The final number of each of this worker's locations and stacks.
    final_locations: Vec<Option<u32>>,
    final_stacks: Vec<u32>,
    stack: Vec<u32>,
}

impl Sequence for Worker {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        let Item::Sample(sample) = item else { return };
        let is_cut = self.locator.walk(sample, resolver);
        self.stack.clear();
        self.stack.extend(self.locator.steps.iter().map(|step| step.location));
        self.stack.extend(is_cut.then(|| self.locator.cut(resolver.profile)));
        let task = sample.task();
        let comm = task.map_or(Key::Absent, |(_, tid)| {
            resolver.thread(sample).comm.map_or(Key::UnnamedThread(tid), Key::Text)
        });
        self.points.push(Point {
            track: Track { event: sample.event, input: sample.input.number, task, comm },
            time: sample.time(),
            stack: self.stacks.number(&self.stack),
            weight: Weight::of(sample),
        });
    }

    fn looks_ahead(&self) -> bool {
        true
    }
}

impl Worker {
    fn publish_new_stacks(&mut self, series: &mut Series) {
        self.final_locations.resize(self.locator.locations().len(), None);
        for own in self.final_stacks.len()..self.stacks.len() {
            self.stack.clear();
            self.stack.extend(self.stacks.keys(own as u32).iter().map(|&location| {
                let number = || series.number(&self.locator.locations()[location as usize]);
                *self.final_locations[location as usize].get_or_insert_with(number)
            }));
            self.final_stacks.push(series.stacks.number(&self.stack));
        }
    }
}

/// Gives `receive` each selected sample.
pub fn series(
    profile: &Profile,
    selection: &Selection,
    detail: Detail,
    mut receive: impl FnMut(Point) + Send,
) -> Result<Series, Error> {
    let new_worker = || Worker {
        locator: Locator::new(detail),
        stacks: Groups::default(),
        points: Vec::new(),
        final_locations: Vec::new(),
        final_stacks: Vec::new(),
        stack: Vec::new(),
    };
    let mut series = Series::default();
    let tally = profile.scan_in_order(selection, new_worker, |worker| {
        worker.publish_new_stacks(&mut series);
        for point in worker.points.drain(..) {
            receive(Point { stack: worker.final_stacks[point.stack as usize], ..point });
        }
        Ok(())
    })?;
    Ok(Series { tally, ..series })
}
