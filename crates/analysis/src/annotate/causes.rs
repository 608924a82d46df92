//! The instructions that samples are due to, and the values that those worked on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidless_binary::{Binary, Position};
use skidless_engine::Weight;

use super::{Function, Line};

/// A smaller share of a function's samples is not worth a mark.
const LEAST_PERCENT: f64 = 10.0;
const FEWEST_SAMPLES: u64 = 5;
const FEWEST_OPERANDS: u64 = 20;
const MOST_OPERANDS: usize = 3;

/// Fills in [`Line::caused`] for the event in this column. `positions` are those of the `lines`.
pub(super) fn mark(
    (lines, positions): (&mut [Line], &[u64]),
    function: &Function,
    binary: &Binary,
    column: usize,
) {
    let mut caused = vec![Weight::default(); lines.len()];
    for (&at, hits) in &function.hits {
        let cause = binary.cause_of(Position(at)).flatten();
        cause
            .and_then(|it| positions.binary_search(&it.0).ok())
            .inspect(|&it| caused[it] += hits[column]);
    }
    for ((line, weight), at) in lines.iter_mut().zip(caused).zip(positions) {
        let percent = weight.percent_of(function.total[column]);
        if percent >= LEAST_PERCENT && weight.samples >= FEWEST_SAMPLES {
            line.caused[column] = Some(percent);
            line.operands = function.operands.get(at).map_or(Vec::new(), commonest);
        }
    }
}

fn commonest(values: &BTreeMap<u64, Weight>) -> Vec<(u64, f64)> {
    let all: Weight = values.values().copied().sum();
    let mut common = Vec::from_iter(values);
    common.retain(|it| all.samples >= FEWEST_OPERANDS && it.1.percent_of(all) >= LEAST_PERCENT);
    common.sort_by_key(|(_, weight)| Reverse(**weight));
    common.into_iter().take(MOST_OPERANDS).map(|it| (*it.0, it.1.percent_of(all))).collect()
}
