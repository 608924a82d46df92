//! The sum of all branch stacks.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use foldhash::HashMap;
use skidless_engine::branches::Cleaning;
use skidless_engine::{Error, EventId, Selection, Tally};
use skidless_perfdata::BranchFlags;

use super::scan::Collector;
use super::{Code, Place};

/// A path is this many branches in a row, so one run fewer.
pub(super) const PATH_BRANCHES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge {
    pub from: Place,
    pub to: Place,
}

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// With those that were kept.
    pub recorded: u64,
    pub backward: u64,
    /// They do not lie in one mapping.
    pub astray: u64,
    /// The binary's instructions rule them out.
    pub impossible: u64,
}

#[derive(Default)]
pub struct Trace {
    /// The samples that had branches.
    pub samples: BTreeMap<EventId, u64>,
    pub cleaning: Cleaning,
    pub(super) dropped_runs: DroppedRuns,
    pub(super) edges: BTreeMap<Edge, Taken>,
    pub(super) runs: BTreeMap<Run, Passes>,
    pub(super) paths: HashMap<[Edge; PATH_BRANCHES], Passes>,
}

impl Trace {
    pub(super) fn collect(
        code: Code<'_>,
        selection: &Selection,
        with_paths: bool,
    ) -> Result<(Self, Tally), Error> {
        let (mut parts, tally) = code.profile.scan(selection, || Collector::new(with_paths))?;
        let mut trace = parts.pop().unwrap_or_default();
        parts.into_iter().for_each(|part| trace.merge(part));
        trace.drop_impossible_runs(code);
        Ok((trace, tally))
    }

    fn merge(&mut self, other: Self) {
        other
            .samples
            .into_iter()
            .for_each(|(it, more)| *self.samples.entry(it).or_default() += more);
        other.edges.into_iter().for_each(|(it, more)| *self.edges.entry(it).or_default() += more);
        other.runs.into_iter().for_each(|(it, more)| *self.runs.entry(it).or_default() += more);
        other.paths.into_iter().for_each(|(it, more)| *self.paths.entry(it).or_default() += more);
        self.cleaning += other.cleaning;
        self.dropped_runs.recorded += other.dropped_runs.recorded;
        self.dropped_runs.backward += other.dropped_runs.backward;
        self.dropped_runs.astray += other.dropped_runs.astray;
    }

    /// Such a run spans an entry that is missing, as when the kernel removes a faulty one.
    fn drop_impossible_runs(&mut self, code: Code<'_>) {
        let mut verdicts = HashMap::default();
        self.runs.retain(|run, passes| {
            let (start, last) = (run.start(), run.last());
            let verdict = verdicts.entry((start, last));
            let is_impossible = *verdict.or_insert_with(|| code.contradicts(start, last));
            self.dropped_runs.impossible += if is_impossible { passes.count } else { 0 };
            !is_impossible
        });
        if self.dropped_runs.impossible > 0 {
            self.paths.retain(|path, _| runs_of(path).all(|run| self.runs.contains_key(&run)));
        }
    }
}

pub(super) fn runs_of(path: &[Edge]) -> impl Iterator<Item = Run> {
    path.windows(2).map(|pair| Run { entry: pair[0], exit: pair[1] })
}
