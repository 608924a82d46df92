//! Which way the branches went.

use skidless_engine::branches::Hop;

use super::evidence::{Share, agreement};
use super::{Outcome, Recording};
use crate::Label::{self, *};
use crate::observed::Observed;
use crate::{Answers, Source};

/// The loop's taken branches, each with those that can be the next.
const EDGES: [(Label, Label, &[Label]); 3] =
    [(Conditional, Jump, &[Jump]), (Jump, JumpTarget, &[Back]), (Back, Top, &[Conditional, Jump])];

/// The older and the newer of each two entries that follow each other within the loop. An interrupt
/// or the loop's end gives an entry that leaves it.
fn pairs<'s>(sample: &'s Observed, answers: &Answers) -> impl Iterator<Item = (&'s Hop, &'s Hop)> {
    let body = answers.between(Top, BranchesEnd);
    let is_within = move |hop: &Hop| [hop.from, hop.to].iter().all(|it| body.contains(&it.address));
    let all = sample.branches.array_windows().map(|[newer, older]| (older, newer));
    all.filter(move |(older, newer)| older.adjoins_newer && is_within(older) && is_within(newer))
}

pub(super) fn direction(Recording { source, answers, samples, .. }: &Recording<'_>) -> Outcome {
    // A stack of 16 entries spans five trips, and the interrupt may favour one trip of the four.
    // A burst spans hundreds.
    let bias = if *source == Source::SoftwarePmu { 0.02 } else { 0.08 };
    let (top, conditional) = (answers.at(Top), answers.at(Conditional));
    let mut share = Share::default();
    for sample in samples {
        let trips = pairs(sample, answers).filter(|(older, _)| older.to.address == top);
        let mut ways = Vec::from_iter(trips.map(|(_, newer)| newer.from.address == conditional));
        ways.extend(sample.is_taken.filter(|_| sample.ip == conditional));
        if !ways.is_empty() {
            let taken = ways.iter().filter(|&&is_taken| is_taken).count();
            share.add(sample, taken as u64, ways.len() as u64);
        }
    }
    share.is_three_quarters(bias)
}

pub(super) fn path(Recording { source, answers, samples, .. }: &Recording<'_>) -> Outcome {
    let edge = |hop: &Hop| {
        let ends = (hop.from.address, hop.to.address);
        EDGES.iter().find(|(from, to, _)| (answers.at(*from), answers.at(*to)) == ends)
    };
    let follows = |(older, newer)| {
        let edges = edge(older).zip(edge(newer));
        Some(edges.is_some_and(|((_, _, next), (from, _, _))| next.contains(from)))
    };
    agreement(*source, "pair", samples.iter().flat_map(|it| pairs(it, answers)).map(follows))
}
