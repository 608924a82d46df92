//! Time at the targets of branches that are often mispredicted.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_binary::disassembly::Flow;
use skidless_engine::{Error, Resolver, Selection, Site, Value};

use super::rows::{Claim, Instruction, Rows};
use super::{Cause, Evidence};
use crate::branches::{History, Place, Prediction, Predictions, Transfer};

/// A branch that is missed less often than this has cheap executions, whatever lies at its targets.
const LEAST_MISSED: f64 = 0.1;

/// After a miss the pipeline is empty, and stays slow for about this many instructions.
const REFILL: usize = 8;
/// A miss costs about this many times as much as those instructions do otherwise.
const PENALTY: f64 = 4.0;

/// The instructions at which a branch's misses show, each with their share of its samples. Past the
/// first two, that is only what the rate of misses explains.
fn delayed(branch: &Prediction, history: &History<'_>) -> Vec<(Place, f64)> {
    let missed = branch.missed.map_or(0.0, |it| it.value) * PENALTY;
    let next = |&place: &Place| {
        let it = history.code.instruction(place)?;
        let is_taken =
            || history.layout.condition_at(place).is_some_and(|it| it.taken_percent() > 50.0);
        match it.flow {
            _ if place == branch.at => None,
            Flow::ConditionalJump if !is_taken() => Some(place.at(it.end())),
            Flow::ConditionalJump | Flow::Jump => Some(place.at(it.target?)),
            Flow::Plain => Some(place.at(it.end())),
            _ => None,
        }
    };
    let mut shares = BTreeMap::<Place, f64>::new();
    for (target, count) in branch.targets() {
        let path = std::iter::successors(Some(target), next).take(REFILL);
        for (depth, place) in path.enumerate() {
            let all = history.layout.block_at(place).map_or(0, |it| it.executions).max(count);
            let explained = if depth < 2 { 1.0 } else { missed / (missed + 1.0) };
            *shares.entry(place).or_default() += explained * count as f64 / all as f64;
        }
    }
    shares.into_iter().collect()
}

/// There is one for each function, which names its costliest branch.
pub(super) fn causes<'p>(
    rows: &mut Rows<'p>,
    history: &History<'p>,
    selection: &Selection,
) -> Result<Vec<Cause<'p>>, Error> {
    let profile = rows.profile;
    let is_estimate = history.trace.is_of_bursts();
    let predictions = match is_estimate {
        true => Predictions::collect(history, selection)?,
        false => Predictions::measured(history),
    };
    let mut suspects = predictions.ranked();
    suspects.retain(|it| it.missed.is_some_and(|missed| missed.value >= LEAST_MISSED));
    profile.name_places(suspects.iter().filter_map(|it| it.at.in_binary()), true);
    // A target goes to the first branch that leads there, with the share of all such branches.
    let mut targets = HashMap::<Instruction, (usize, f64)>::default();
    for (number, branch) in suspects.iter().enumerate() {
        for (place, share) in delayed(branch, history) {
            place.in_binary().inspect(|&at| targets.entry(at).or_insert((number, 0.0)).1 += share);
        }
    }
    let claims = rows.take_by(|place| targets.get(&place.sampled?).copied());
    let mut by_function = HashMap::<_, Vec<(Claim, usize)>>::default();
    for (number, claim) in claims {
        let function = history.code.location(suspects[number].at).function;
        by_function.entry(function).or_default().push((claim, number));
    }
    let mut resolver = Resolver::new(profile);
    let causes = by_function.into_iter().filter_map(|(function, all)| {
        let branch = suspects[all.iter().map(|it| (it.0.time, it.1)).max()?.1];
        let Prediction { at, transfer, taken, missed, .. } = branch;
        let evidence = Evidence::Branch {
            targets: (*transfer != Transfer::Conditional).then(|| branch.targets().count()),
            taken: taken.map(|it| it.value),
            missed: missed.as_ref()?.value,
            is_estimate,
            others: all.len() - 1,
        };
        let (binary, position) = at.in_binary()?;
        let line = resolver.user_line_of_site(Site { binary, position, is_return: false });
        let mut claim = Claim::default();
        all.into_iter().for_each(|it| claim.add(it.0));
        let cause = rows.cause(&claim, evidence);
        // A library's branch is shown at the user's line that calls it.
        Some(match line {
            Some(line) => Cause {
                function: profile.show(function),
                line: profile.show(line),
                sampled: Value::Absent,
                is_in_callee: false,
                ..cause
            },
            None => cause,
        })
    });
    Ok(causes.collect())
}
