//! Paths, indirect branches and calls, each with the most frequent first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidless_engine::Key;

use super::blocks::Layout;
use super::code::{Code, Edge, Place, Transfer};
use super::trace::{Run, Taken, Trace};
use crate::spread::{ByGroup, Share};

/// Runs that followed each other.
#[derive(Clone, Debug)]
pub struct Path {
    pub runs: Vec<Run>,
    pub count: u64,
    /// The mean over the passes that the hardware timed.
    pub cycles: Option<f64>,
}

/// The `limit` most frequent, and how many paths were seen in all. A hot loop's path is also seen
/// from each of its other runs; of those rotations, one is kept.
pub fn paths(trace: &Trace, limit: usize) -> (Vec<Path>, u64) {
    let mut ranked = Vec::from_iter(&trace.paths);
    ranked.sort_by_cached_key(|(_, passes)| Reverse(passes.count));
    let mut seen = foldhash::HashSet::default();
    let runs_of = |path: &[u32]| Vec::from_iter(path.windows(2).map(|it| trace.run(it)));
    let distinct = ranked.into_iter().filter(|(path, _)| {
        let mut runs = Vec::from_iter(runs_of(path).iter().map(|run| (run.start(), run.last())));
        runs.sort_unstable();
        runs.dedup();
        seen.insert(runs)
    });
    let paths = distinct.take(limit).map(|(path, passes)| Path {
        runs: runs_of(path),
        count: passes.count,
        cycles: (passes.timed > 0).then(|| passes.cycles as f64 / passes.timed as f64),
    });
    (paths.collect(), trace.paths.iter().map(|(_, passes)| passes.count).sum())
}

/// One target of an indirect branch.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub edge: Edge,
    pub transfer: Transfer,
    pub taken: Taken,
    /// The branch's count over all its targets.
    pub of: u64,
    /// Its share of that, with an interval. Only bursts give one.
    pub share: Option<Share>,
}

/// Where the kind of a branch is unknown, it counts as indirect if it has several targets.
pub fn indirect_targets(trace: &Trace, layout: &Layout) -> Vec<Target> {
    use Transfer::{IndirectCall, IndirectJump, Unknown};
    let indexes = Vec::from_iter((0..trace.edges.len()).filter(|&index| {
        matches!(layout.transfers[index], IndirectCall | IndirectJump | Unknown)
            && trace.edges[index].0.from.binary.is_some()
    }));
    let mut targets = Vec::new();
    for branch in indexes.chunk_by(|&a, &b| trace.edges[a].0.from == trace.edges[b].0.from) {
        let of = branch.iter().map(|&index| trace.edges[index].1.count).sum();
        let parts = Vec::from_iter(branch.iter().map(|&index| trace.grouped.of_edge(index)));
        let whole: ByGroup = parts.iter().sum();
        targets.extend(branch.iter().zip(parts).map(|(&index, part)| {
            let ((edge, taken), transfer) = (trace.edges[index], layout.transfers[index]);
            Target { edge, transfer, taken, of, share: part.share_of(&whole) }
        }));
    }
    targets.retain(|it| it.transfer != Unknown || it.taken.count < it.of);
    targets.sort_by_key(|it| (Reverse(it.of), it.edge.from, Reverse(it.taken.count)));
    targets
}

/// Calls from one function to another.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The first call site and its target.
    pub edge: Edge,
    pub count: u64,
    /// Of those, the calls that were jumps.
    pub tail_calls: u64,
}

pub fn calls(trace: &Trace, layout: &Layout, code: Code<'_>) -> Vec<Call> {
    let function = |place: Place| match code.function(place) {
        Key::Absent => Err(place),
        function => Ok(function),
    };
    let mut calls = BTreeMap::new();
    for (&(edge, taken), transfer) in trace.edges.iter().zip(&layout.transfers) {
        let tail_calls = match transfer {
            Transfer::Call | Transfer::IndirectCall => 0,
            Transfer::Return | Transfer::Exception => continue,
            _ if !code.enters_function(edge) => continue,
            Transfer::Unknown => 0,
            _ => taken.count,
        };
        let pair = calls.entry((function(edge.from), function(edge.to)));
        let call = pair.or_insert(Call { edge, count: 0, tail_calls: 0 });
        call.count += taken.count;
        call.tail_calls += tail_calls;
    }
    let mut calls: Vec<Call> = calls.into_values().collect();
    calls.sort_by_key(|call| (Reverse(call.count), call.edge));
    calls
}
