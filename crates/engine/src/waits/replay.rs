//! The pass over context switches, in their order of time. It is made when a worker first asks.

use foldhash::HashMap;
use skidless_perfdata::tracing::TraceValue;
use skidless_perfdata::{Record, SideBand};
use skidless_waits::{Change, Interval, Schedule, State, Step};

use super::occupancy::Occupancy;
use super::{Load, UNDATED};
use crate::{
    Error, Input, Item, Moment, Profile, Resolver, Sample, Selection, Sequence, WaitFormat,
};

#[derive(Clone, Copy)]
enum Entry {
    Step(Step),
    /// A sample of a running thread.
    Running(Moment, (i32, i32)),
    /// A `sched_switch` sample of the thread that is about to leave its CPU.
    Leaving(Moment, i32),
}

/// Each entry has its process space.
struct Entries(Vec<(u32, Entry)>);

impl Sequence for Entries {
    fn add(&mut self, item: Item<'_>, _: &mut Resolver<'_>) {
        let input = match item {
            Item::Sample(sample) => sample.input,
            Item::Other(place, _) => place.input,
        };
        let mut push = |entry| self.0.push((input.process_space, entry));
        match item {
            Item::Other(_, record) => {
                step(record, input).map(Entry::Step).into_iter().for_each(push)
            }
            Item::Sample(sample) => match (sample.capabilities().waits, sample.task()) {
                (None, Some(task)) => push(Entry::Running(sample.at, task)),
                (Some(WaitFormat::Switch), Some(task)) => {
                    push(Entry::Leaving(sample.at, task.1));
                    let steps = (!input.has_switches()).then(|| traced_steps(sample, task));
                    steps.flatten().into_iter().flatten().map(Entry::Step).for_each(push);
                }
                _ => {}
            },
        }
    }
}

fn step(record: Record<'_>, input: &Input) -> Option<Step> {
    let events = &input.metadata.events;
    let attr = events
        .layout(events.of_side_band(record).filter(|_| record.kind().is_from_kernel())?)
        .attr();
    let (meaning, trailer) = SideBand::parse(record, attr).ok()?;
    Step::of(&meaning, record.misc(), &trailer, attr)
}

/// The two switches that a `sched_switch` sample describes.
fn traced_steps(sample: &Sample<'_>, task: (i32, i32)) -> Option<[Step; 2]> {
    /// The bit above them marks a preemption.
    const SLEEPING_STATES: i64 = 0xff;
    let fields = &sample.input.tracepoint(sample.attr())?.fields;
    let number =
        |name: &str| match fields.iter().find(|it| it.name == name)?.value(sample.raw()?)? {
            TraceValue::Signed(number) => Some(number),
            TraceValue::Unsigned(number) => Some(number as i64),
            _ => None,
        };
    let state =
        if number("prev_state")? & SLEEPING_STATES == 0 { State::Runnable } else { State::Blocked };
    let (next, time) = (number("next_pid")? as i32, sample.time()?);
    let step = |task, state| Step { time, task, cpu: None, change: Change::Switch(state) };
    Some([step(task, state), step((next, next), State::Running)])
}

/// What samples need of the pass.
#[derive(Default)]
pub(crate) struct Replayed {
    /// By process space: each sample that met other numbers of threads than the last.
    parallelism: HashMap<u32, Vec<(Moment, Load)>>,
    /// By the [`Moment::order`] of their `sched_switch` samples.
    waits: Vec<(u64, Interval)>,
    /// The `sched_switch` samples whose waits have no recorded end.
    unended: u64,
}

impl Replayed {
    pub(super) fn parallelism(&self, space: u32, at: Moment) -> Option<Load> {
        let changes = self.parallelism.get(&space)?;
        Some(changes[..changes.partition_point(|it| it.0 <= at)].last()?.1)
    }

    pub(super) fn wait_after(&self, at: Moment) -> Option<&Interval> {
        Some(&self.waits[self.waits.binary_search_by_key(&at.order, |it| it.0).ok()?].1)
    }
}

#[derive(Default)]
struct Space {
    schedule: Schedule,
    occupancy: Occupancy,
    /// By thread, the order of the sample whose wait has not ended.
    leaving: HashMap<i32, u64>,
    last_time: u64,
}

impl Profile {
    pub(super) fn replayed(&self) -> &Replayed {
        // A file that cannot be read fails the scan that asked, too.
        self.replayed.get_or_init(|| self.replay(|_, _| {}).unwrap_or_default())
    }

    /// How many `sched_switch` samples are left out of `offcpu-time`, if a scan has needed that.
    pub fn unended_waits(&self) -> u64 {
        self.replayed.get().map_or(0, |it| it.unended)
    }

    /// Gives `visit` every thread's intervals, each with its process space.
    pub fn each_interval(&self, visit: impl FnMut(u32, Interval) + Send) -> Result<(), Error> {
        self.replay(visit).map(|replayed| drop(self.replayed.set(replayed)))
    }

    fn replay(&self, mut visit: impl FnMut(u32, Interval) + Send) -> Result<Replayed, Error> {
        let (mut spaces, mut found) = (HashMap::<u32, Space>::default(), Replayed::default());
        let mut end =
            |number, leaving: &mut HashMap<i32, u64>, found: &mut Replayed, interval: Interval| {
                let sample =
                    (interval.state != State::Running).then(|| leaving.remove(&interval.task.1));
                found.waits.extend(sample.flatten().map(|order| (order, interval)));
                visit(number, interval);
            };
        self.scan_in_order(
            &Selection::default(),
            || Entries(Vec::new()),
            |entries| {
                for (number, entry) in entries.0.drain(..) {
                    let Space { schedule, occupancy, leaving, last_time } =
                        spaces.entry(number).or_default();
                    match entry {
                        Entry::Step(step) => {
                            *last_time = step.time;
                            schedule.apply(step, |it| end(number, leaving, &mut found, it));
                            occupancy.apply(step, schedule.state(step.task.1).map(|it| it.1));
                        }
                        Entry::Leaving(at, tid) => {
                            found.unended +=
                                u64::from(tid > 0 && leaving.insert(tid, at.order).is_some());
                        }
                        Entry::Running(at, task) => {
                            *last_time = at.time;
                            // A thread that ran from the start has had no switch to say so.
                            if schedule.state(task.1).is_none() {
                                let change = Change::Switch(State::Running);
                                schedule
                                    .apply(Step { time: at.time, task, cpu: None, change }, |_| {});
                            }
                            let (changes, count) = (
                                found.parallelism.entry(number).or_default(),
                                Load {
                                    running: schedule.parallelism().max(1),
                                    ready: schedule.demand().max(1),
                                    has_free_cpu: occupancy.has_free_cpu(task.0),
                                },
                            );
                            changes.extend(
                                changes
                                    .last()
                                    .is_none_or(|it| it.1 != count)
                                    .then_some((at, count)),
                            );
                        }
                    }
                }
                Ok(())
            },
        )?;
        // Where switches to a thread were missed, its last wait may have ended unseen too.
        let has_all_ends = found.unended == 0 || self.inputs.iter().all(Input::has_switches);
        for (&number, Space { schedule, leaving, last_time, .. }) in &mut spaces {
            let own = self.inputs.iter().filter(|input| input.process_space == number);
            let last = own.filter_map(|it| Some(it.health.time_span?.1)).fold(*last_time, u64::max);
            for tid in schedule.threads().into_iter().filter(|_| has_all_ends && last < UNDATED) {
                schedule
                    .cut(tid, last)
                    .into_iter()
                    .for_each(|it| end(number, leaving, &mut found, it));
            }
            found.unended +=
                leaving.keys().filter(|&&tid| schedule.state(tid).is_some()).count() as u64;
        }
        found.waits.sort_unstable_by_key(|it| it.0);
        Ok(found)
    }
}
