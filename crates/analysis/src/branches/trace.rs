//! The sum of all branch stacks.
//!
//! A large program has millions of distinct branches. They are kept in one sorted list, and
//! everything else refers to them by their index in it.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use skidless_engine::EventId;
use skidless_engine::branches::Cleaning;
use skidless_perfdata::BranchFlags;

use super::code::{Code, Edge, Place};
use crate::spread::ByGroup;

/// A path is this many branches in a row, so one run fewer.
pub(super) const PATH_BRANCHES: usize = 5;

/// How often a branch was seen taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    pub count: u64,
    /// Of those, the entries that say whether the branch was predicted.
    pub judged: u64,
    pub mispredicted: u64,
    /// As in [`BranchFlags::kind`].
    pub(super) kind: u8,
}

impl Taken {
    #[inline]
    pub(super) fn once(flags: BranchFlags) -> Self {
        let missed = flags.mispredicted();
        let (judged, mispredicted) = (missed.is_some().into(), (missed == Some(true)).into());
        Self { count: 1, judged, mispredicted, kind: flags.kind() }
    }

    pub fn mispredicted_percent(&self) -> Option<f64> {
        (self.judged > 0).then(|| 100.0 * self.mispredicted as f64 / self.judged as f64)
    }
}

impl AddAssign for Taken {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.judged += other.judged;
        self.mispredicted += other.mispredicted;
        self.kind = self.kind.max(other.kind);
    }
}

/// Straight-line code between two branches that followed each other.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub entry: Edge,
    pub exit: Edge,
}

impl Run {
    pub fn start(&self) -> Place {
        self.entry.to
    }

    /// The position of the branch that ends it.
    pub fn last(&self) -> u64 {
        self.exit.from.position
    }
}

/// How often some code was seen to run, and how long that took.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Passes {
    pub count: u64,
    /// Of those, the passes that the hardware timed.
    pub timed: u64,
    pub cycles: u64,
}

impl Passes {
    #[inline]
    pub fn once(cycles: Option<u64>) -> Self {
        Self { count: 1, timed: cycles.is_some().into(), cycles: cycles.unwrap_or(0) }
    }
}

impl AddAssign for Passes {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.timed += other.timed;
        self.cycles += other.cycles;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DroppedRuns {
    /// The number of all runs, kept or dropped.
    pub recorded: u64,
    pub backward: u64,
    /// They do not lie in one mapping.
    pub unmapped: u64,
    /// The binary's instructions rule them out.
    pub impossible: u64,
}

/// Counts of `N` branches in a row, given by their indexes in [`Trace::edges`], the oldest first.
type Sequences<const N: usize> = Vec<([u32; N], Passes)>;

/// The counts of edges and of runs in each group of bursts. Empty unless all stacks are of bursts.
#[derive(Default)]
pub(super) struct Grouped {
    pub edges: Vec<((u32, u8), u64)>,
    pub runs: Vec<(([u32; 2], u8), u64)>,
}

impl Grouped {
    pub fn of_edge(&self, index: usize) -> ByGroup {
        let first = self.edges.partition_point(|((edge, _), _)| (*edge as usize) < index);
        let own = self.edges[first..].iter().take_while(|((edge, _), _)| *edge as usize == index);
        own.map(|&((_, group), count)| (group, count)).collect()
    }
}

/// Once summed, each list is sorted and has each key once.
#[derive(Default)]
pub struct Trace {
    /// The samples that had branches.
    pub samples: BTreeMap<EventId, u64>,
    pub(super) samples_in_bursts: u64,
    pub cleaning: Cleaning,
    pub(super) dropped_runs: DroppedRuns,
    pub(super) edges: Vec<(Edge, Taken)>,
    pub(super) runs: Sequences<2>,
    pub(super) paths: Sequences<PATH_BRANCHES>,
    pub(super) grouped: Grouped,
}

fn sort_and_sum<K: Ord + Copy, V: AddAssign + Copy>(list: &mut Vec<(K, V)>) {
    list.sort_unstable_by_key(|it| it.0);
    list.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
}

impl Trace {
    /// Adds up the workers' traces, each of which numbers the edges in its own way.
    pub(super) fn sum(parts: Vec<Self>, code: Code<'_>) -> Self {
        let mut all = Vec::from_iter(parts.iter().flat_map(|it| &it.edges).zip(0u32..));
        all.sort_by_cached_key(|((edge, _), _)| *edge);
        let (mut sum, mut indexes) = (Self::default(), vec![0; all.len()]);
        for (&(edge, taken), number) in all {
            match sum.edges.last_mut().filter(|last| last.0 == edge) {
                Some(last) => last.1 += taken,
                None => sum.edges.push((edge, taken)),
            }
            indexes[number as usize] = sum.edges.len() as u32 - 1;
        }
        let mut first = 0;
        for part in parts {
            let index = |number: u32| indexes[first + number as usize];
            sum.runs.extend(part.runs.into_iter().map(|(run, it)| (run.map(index), it)));
            sum.paths.extend(part.paths.into_iter().map(|(path, it)| (path.map(index), it)));
            let (Grouped { edges, runs }, all) = (part.grouped, &mut sum.grouped);
            all.edges.extend(edges.into_iter().map(|((it, group), n)| ((index(it), group), n)));
            all.runs.extend(runs.into_iter().map(|((it, group), n)| ((it.map(index), group), n)));
            first += part.edges.len();
            sum.samples_in_bursts += part.samples_in_bursts;
            part.samples.iter().for_each(|(&id, more)| *sum.samples.entry(id).or_default() += more);
            sum.cleaning += part.cleaning;
            sum.dropped_runs.recorded += part.dropped_runs.recorded;
            sum.dropped_runs.backward += part.dropped_runs.backward;
            sum.dropped_runs.unmapped += part.dropped_runs.unmapped;
        }
        sort_and_sum(&mut sum.runs);
        sort_and_sum(&mut sum.paths);
        if !sum.is_of_bursts() {
            sum.grouped = Grouped::default();
        }
        sort_and_sum(&mut sum.grouped.edges);
        sort_and_sum(&mut sum.grouped.runs);
        sum.drop_impossible_runs(code);
        sum
    }

    /// True if there are stacks, and all of them are from the software PMU's bursts.
    pub fn is_of_bursts(&self) -> bool {
        self.samples_in_bursts > 0 && self.samples_in_bursts == self.samples.values().sum::<u64>()
    }

    /// The run between the first two of these edges.
    pub(super) fn run(&self, edges: &[u32]) -> Run {
        let [entry, exit] = [0, 1].map(|it| self.edges[edges[it] as usize].0);
        Run { entry, exit }
    }

    /// Such a run spans an entry that is missing, as when the kernel removes a faulty one.
    fn drop_impossible_runs(&mut self, code: Code<'_>) {
        let (mut verdicts, mut dropped) =
            (foldhash::HashMap::default(), foldhash::HashSet::default());
        for (edges, passes) in &self.runs {
            let run = self.run(edges);
            let (start, last) = (run.start(), run.last());
            if code.is_fixed(start)
                && *verdicts.entry((start, last)).or_insert_with(|| code.contradicts(start, last))
            {
                self.dropped_runs.impossible += passes.count;
                dropped.insert(*edges);
            }
        }
        self.runs.retain(|(run, _)| !dropped.contains(run));
        self.grouped.runs.retain(|((run, _), _)| !dropped.contains(run));
        self.paths.retain(|(path, _)| !path.array_windows().any(|run| dropped.contains(run)));
    }
}
