//! Which branches are probably mispredicted, and the time that was measured where they lead.
//!
//! Bursts do not say what the CPU predicted. So a second scan, which knows the branches that each
//! range runs over, feeds their histories to a [`Predictor`].

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use skidless_binary::disassembly::Flow;
use skidless_engine::branches::{Cleaning, Hop};
use skidless_engine::{Error, EventId, Fold, Frame, Resolver, Sample, Selection, Weight};

use super::blocks::Block;
use super::code::{Edge, Place, Transfer};
use super::history::History;
use super::predictor::{LENGTHS, Predictor};
use super::trace::Taken;
use crate::spread::{Share, wilson};

/// With fewer, a pattern may not have repeated yet.
const FEWEST_EXECUTIONS: u64 = 100;
pub(super) const FEWEST_GROUPS: usize = 4;
/// Histories are kept only for so many of the most executed branches, which bounds the memory.
const MOST_BRANCHES: usize = 2048;

/// The estimated share of a branch's executions that are mispredicted, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Missed {
    pub value: f64,
    /// The interval takes each group of bursts as one trial. It leaves out the model's own error.
    pub low: f64,
    pub high: f64,
}

/// A conditional branch, or an indirect call or jump.
#[derive(Clone, Debug)]
pub struct Prediction {
    pub at: Place,
    pub transfer: Transfer,
    /// Those seen in bursts.
    pub executions: u64,
    /// A conditional branch's taken rate.
    pub taken: Option<Share>,
    /// `None` with too little evidence.
    pub missed: Option<Missed>,
    /// The share of the timer's samples, from 0 to 1, on the first two instructions of its
    /// successors. `None` without a timer or without the binary.
    pub time_at_targets: Option<f64>,
    groups: usize,
    /// The commonest first.
    outcomes: Vec<Outcome>,
}

#[derive(Clone, Copy, Debug)]
struct Outcome {
    to: Place,
    is_taken: bool,
    count: u64,
}

impl Prediction {
    /// Of the branch that ends the block, with only its counts filled in.
    fn of(block: &Block, History { layout, .. }: &History<'_>) -> Option<Self> {
        let (at, exits) = (block.start.at(block.last?), layout.exits(block));
        let condition = layout.condition_at(at);
        let transfer = match condition {
            Some(_) => Transfer::Conditional,
            None => exits
                .iter()
                .map(|exit| exit.transfer)
                .find(|it| matches!(it, Transfer::IndirectCall | Transfer::IndirectJump))?,
        };
        let taken =
            exits.iter().map(|it| Outcome { to: it.edge.to, is_taken: true, count: it.executions });
        let fell = Outcome { to: at.at(block.end), is_taken: false, count: block.fell_through };
        let mut outcomes = Vec::from_iter(taken.chain([fell]).filter(|it| it.count > 0));
        outcomes.sort_by_key(|it| Reverse(it.count));
        Some(Self {
            at,
            transfer,
            executions: outcomes.iter().map(|it| it.count).sum(),
            taken: condition.and_then(|it| it.rate),
            missed: None,
            time_at_targets: None,
            groups: block.executions_by_group.groups(),
            outcomes,
        })
    }

    fn has_evidence(&self) -> bool {
        self.executions >= FEWEST_EXECUTIONS && self.groups >= FEWEST_GROUPS
    }

    fn estimate(&self, predictor: Option<&Predictor>) -> Option<Missed> {
        let commonest = self.outcomes.first().filter(|_| self.has_evidence())?;
        let value = match self.executions - commonest.count {
            0 => 0.0,
            others => predictor?.missed(others, self.executions),
        };
        let (low, high) = wilson(value, self.groups as f64);
        Some(Missed { value, low, high })
    }

    /// Where its time shows: after a misprediction, the interrupt comes before or just after the first
    /// instruction of a target retires. Each has the share of its executions that came from this branch.
    fn arrivals(&self, history: &History<'_>) -> Option<Vec<(Place, f64)>> {
        let mut arrivals = BTreeMap::<Place, u64>::new();
        for &Outcome { to, count, .. } in &self.outcomes {
            let first = history.code.instruction(to)?;
            let second = (first.flow == Flow::Plain).then(|| to.at(first.end()));
            for place in [to].into_iter().chain(second) {
                *arrivals.entry(place).or_default() += count;
            }
        }
        let own = arrivals.into_iter().map(|(place, count)| {
            let all = history.layout.block_at(place).map_or(0, |it| it.executions).max(count);
            (place, count as f64 / all as f64)
        });
        Some(own.collect())
    }

    /// Where it was seen to lead, and how often.
    pub fn targets(&self) -> impl Iterator<Item = (Place, u64)> {
        self.outcomes.iter().map(|it| (it.to, it.count))
    }
}

/// In the order of places. Empty unless the stacks are of bursts.
#[derive(Default)]
pub struct Predictions(Vec<Prediction>);

impl Predictions {
    /// `selection` is the one that `history` was collected with.
    pub fn collect(history: &History<'_>, selection: &Selection) -> Result<Self, Error> {
        if !history.trace.is_of_bursts() {
            return Ok(Self::default());
        }
        let (profile, blocks) = (history.code.profile, &history.layout.blocks);
        let mut all = Vec::from_iter(blocks.iter().filter_map(|it| Prediction::of(it, history)));
        let mut varied = Vec::from_iter(all.iter().filter(|it| it.outcomes.len() > 1));
        varied.retain(|it| it.has_evidence());
        varied.sort_by_key(|it| Reverse(it.executions));
        varied.truncate(MOST_BRANCHES);
        varied.sort_by_key(|it| it.at);
        let timer = profile.timer_event();
        let new = || HistoryCounter { branches: &varied, timer, ..HistoryCounter::default() };
        let (parts, tally) = profile.scan(selection, new)?;
        let mut sum = Counts::default();
        for part in parts {
            for (at, predictor) in part.predictors {
                sum.predictors.entry(at).or_default().merge(predictor);
            }
            part.timer.into_iter().for_each(|(at, more)| *sum.timer.entry(at).or_default() += more);
        }
        let whole = timer.map(|it| tally.events[it.0 as usize].period).filter(|&it| it > 0);
        for branch in &mut all {
            branch.missed = branch.estimate(sum.predictors.get(&branch.at));
            branch.time_at_targets = whole.and_then(|whole| {
                let period = |(at, share)| Some(sum.timer.get(&at)?.period as f64 * share);
                Some(
                    branch
                        .arrivals(history)?
                        .into_iter()
                        .filter_map(period)
                        .fold(0.0, |sum, it| sum + it)
                        / whole as f64,
                )
            });
        }
        Ok(Self(all))
    }

    /// For stacks from hardware, which marks the taken branches that it mispredicted.
    pub fn measured(history: &History<'_>) -> Self {
        let measure = |block| {
            let (mut branch, mut entries) = (Prediction::of(block, history)?, Taken::default());
            history.layout.exits(block).iter().for_each(|exit| entries += exit.entries);
            let value = entries.mispredicted_percent()? / 100.0;
            let (low, high) = wilson(value, entries.judged as f64);
            branch.missed =
                (entries.judged >= FEWEST_EXECUTIONS).then_some(Missed { value, low, high });
            Some(branch)
        };
        Self(history.layout.blocks.iter().filter_map(measure).collect())
    }

    pub fn at(&self, place: Place) -> Option<&Prediction> {
        self.0.binary_search_by_key(&place, |it| it.at).ok().map(|index| &self.0[index])
    }

    /// The branches that have an estimate. First come those where the model and the timer agree: a
    /// high estimate, and much time at the targets. Ties go by the estimated number of misses.
    pub fn ranked(&self) -> Vec<&Prediction> {
        let mut ranked = Vec::from_iter(self.0.iter().filter(|it| it.missed.is_some()));
        ranked.sort_by_key(|it| {
            let rate = it.missed.map_or(0.0, |missed| missed.value);
            let weights = [it.time_at_targets.unwrap_or(0.0), it.executions as f64];
            // Numbers that are not negative have the order of their bits.
            Reverse((weights.map(|weight| (rate * weight).to_bits()), it.executions))
        });
        ranked
    }
}

#[derive(Default)]
struct Counts {
    predictors: HashMap<Place, Predictor>,
    timer: HashMap<Place, Weight>,
}

#[derive(Default)]
struct HistoryCounter<'a> {
    /// Those that go several ways, in the order of places.
    branches: &'a [&'a Prediction],
    timer: Option<EventId>,
    hops: Vec<Hop>,
    /// A hash of each branch since the last gap in the stack, the oldest first.
    path: Vec<u64>,
    counts: Counts,
}

fn place(frame: Frame, resolver: &Resolver<'_>) -> Place {
    Place::of(frame.site.ok_or(frame.address), resolver)
}

impl HistoryCounter<'_> {
    /// Counts the branches that the code runs over from `start`, and the one that leaves by `exit`.
    fn count_run(&mut self, start: Place, exit: Edge) {
        let first = self.branches.partition_point(|it| it.at < start);
        let mut passed =
            self.branches[first..].iter().take_while(|it| it.at <= exit.from).peekable();
        if start.binary != exit.from.binary || passed.peek().is_none() {
            return;
        }
        let known = LENGTHS.partition_point(|&length| length <= self.path.len());
        let contexts = LENGTHS.map(|length| {
            FixedState::default().hash_one(&self.path[self.path.len().saturating_sub(length)..])
        });
        for branch in passed {
            let is_taken = branch.at == exit.from;
            let is_it = |it: &Outcome| it.is_taken == is_taken && (!is_taken || it.to == exit.to);
            if let Some(outcome) = branch.outcomes.iter().position(is_it) {
                let predictor = self.counts.predictors.entry(branch.at).or_default();
                predictor.add(&contexts[..known], outcome as u32);
            }
        }
    }
}

impl Fold for HistoryCounter<'_> {
    type Part = Counts;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if Some(sample.event) == self.timer
            && let Some(frame) = resolver.frame(sample)
        {
            *self.counts.timer.entry(place(frame, resolver)).or_default() += Weight::of(sample);
        }
        resolver.branches(sample, &mut Cleaning::default(), &mut self.hops);
        let mut start = None;
        for index in (0..self.hops.len()).rev() {
            let hop = self.hops[index];
            let edge = Edge { from: place(hop.from, resolver), to: place(hop.to, resolver) };
            match start {
                Some(start) => self.count_run(start, edge),
                None => self.path.clear(),
            }
            self.path.push(FixedState::default().hash_one((edge.from.position, edge.to.position)));
            start = hop.adjoins_newer.then_some(edge.to);
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Counts {
        self.counts
    }
}
