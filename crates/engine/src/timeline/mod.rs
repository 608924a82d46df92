//! Threads and mappings at every moment, so that samples need no order.
//!
//! Records can be appended at any time. That changes no answer for an earlier moment.

mod replay;
mod space;

pub use space::Mapping;

use std::ops::Range;

use foldhash::HashMap;

use crate::{Moment, TextId};
use space::{Space, Version};

/// How many forks and execs back a mapping is looked for.
const MOST_GENERATIONS: usize = 1000;
const KERNEL_SPACE: u32 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// `None` if no record names it.
    pub comm: Option<TextId>,
    /// A thread's last samples can follow its exit record.
    pub exited: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Process {
    /// The process that started it.
    pub parent: Option<i32>,
    /// The process and the time of the exec that its program comes from. The time is 0 for an
    /// exec before the recording.
    pub exec: (i32, u64),
}

/// An address space while its mappings do not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct View {
    /// Unique among all inputs, so it can key a cache.
    pub id: u32,
    version: Option<Version>,
}

/// All that is known of a thread during a span of time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    pub thread: Thread,
    pub user: View,
    pub kernel: View,
    pub valid: Range<Moment>,
}

/// The answer for an address, which also holds for the addresses around it.
#[derive(Clone)]
pub(crate) struct Lookup<'t> {
    pub mapping: Option<&'t Mapping>,
    /// The mapping is of the program that an exec replaced. The stack of the exec call itself
    /// still points there.
    pub before_exec: bool,
    pub valid: Range<u64>,
}

/// States, each with the moment at which it began.
type History<T> = Vec<(Moment, T)>;

pub(crate) struct Timeline {
    threads: HashMap<i32, History<Thread>>,
    /// Each process's index into `spaces`.
    processes: HashMap<i32, History<u32>>,
    lineage: HashMap<i32, History<Process>>,
    spaces: Vec<Space>,
    cgroups: HashMap<u64, TextId>,
    /// The process of each thread, as of the latest record.
    pids: HashMap<i32, i32>,
    /// The moment of the latest record.
    now: Moment,
    /// The view of a process that has no space.
    empty_view: u32,
    next_view: u32,
}

/// How many of `items` have begun at `at`. Narrows `valid` to the span in which that holds.
fn begun<T>(
    items: &[T],
    since: impl Fn(&T) -> Moment,
    at: Moment,
    valid: &mut Range<Moment>,
) -> usize {
    let count = items.partition_point(|item| since(item) <= at);
    if let Some(last) = items[..count].last() {
        valid.start = valid.start.max(since(last));
    }
    if let Some(next) = items.get(count) {
        valid.end = valid.end.min(since(next));
    }
    count
}

fn state_at<T: Copy>(
    history: Option<&History<T>>,
    at: Moment,
    valid: &mut Range<Moment>,
) -> Option<T> {
    let history = history?;
    history[..begun(history, |state| state.0, at, valid)].last().map(|state| state.1)
}

impl Timeline {
    pub fn next_view(&self) -> u32 {
        self.next_view
    }

    pub fn context(&self, pid: i32, tid: i32, at: Moment) -> Context {
        let mut valid = Moment::default()..Moment::END;
        let thread = state_at(self.threads.get(&tid), at, &mut valid).unwrap_or_default();
        let user = match state_at(self.processes.get(&pid), at, &mut valid) {
            Some(space) => self.view(space, at, &mut valid),
            None => View { id: self.empty_view, version: None },
        };
        Context { thread, user, kernel: self.view(KERNEL_SPACE, at, &mut valid), valid }
    }

    fn view(&self, space: u32, at: Moment, valid: &mut Range<Moment>) -> View {
        let (mappings, first_view) =
            (self.spaces[space as usize].mappings(), self.spaces[space as usize].first_view);
        let count = begun(mappings, |mapping| mapping.since, at, valid);
        let id = mappings[..count].last().map_or(first_view, |mapping| mapping.view);
        View { id, version: Some(Version { space, count: count as u32 }) }
    }

    pub fn lookup(&self, view: View, address: u64) -> Lookup<'_> {
        let (mut version, mut before_exec, mut valid) = (view.version, false, 0..u64::MAX);
        for _ in 0..MOST_GENERATIONS {
            let Some(Version { space, count }) = version else { break };
            let space = &self.spaces[space as usize];
            if let Some(mapping) = space.newest_at(address, count, &mut valid) {
                return Lookup {
                    mapping: Some(mapping).filter(|it| !it.is_gap),
                    before_exec,
                    valid,
                };
            }
            before_exec |= space.began_with_exec;
            version = space.parent;
        }
        Lookup { mapping: None, before_exec, valid }
    }

    pub fn process(&self, pid: i32, at: Moment) -> Option<Process> {
        state_at(self.lineage.get(&pid), at, &mut (at..at))
    }

    pub fn cgroup(&self, id: u64) -> Option<TextId> {
        self.cgroups.get(&id).copied()
    }
}
