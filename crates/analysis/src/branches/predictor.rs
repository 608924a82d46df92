//! A model of a branch predictor: how well a branch's outcome follows from the path that led to it.
//!
//! A *context* is a hash of the last few taken branches. For each length of history, the model
//! predicts an execution from all other executions in the same context. Leaving the execution itself
//! out keeps a context that was seen once from looking learnt.

use foldhash::HashMap;

use crate::spread::wilson;

/// In taken branches. With the longest, half of a stack's entries still have a whole history.
pub(super) const LENGTHS: [usize; 5] = [1, 2, 4, 8, 16];
/// For one branch and length. A CPU's tables are finite too: without a limit, random data that the
/// program reads many times would look learnable. It also bounds the memory.
const MOST_PATTERNS: usize = 1024;

/// How often each outcome followed each context. `None` once there are too many.
type Patterns = Option<HashMap<(u64, u32), u64>>;

/// What one branch did after each history. Outcomes are numbered from the commonest.
pub(super) struct Predictor([Patterns; LENGTHS.len()]);

impl Default for Predictor {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Some(HashMap::default())))
    }
}

/// A part has no more patterns than the whole, so the limit does not depend on how work was split.
fn count(patterns: &mut Patterns, pattern: (u64, u32), count: u64) {
    if let Some(counts) = patterns {
        *counts.entry(pattern).or_default() += count;
    }
    patterns.take_if(|counts| counts.len() > MOST_PATTERNS);
}

impl Predictor {
    /// `contexts` are for as many of [`LENGTHS`] as the stack reaches back.
    pub fn add(&mut self, contexts: &[u64], outcome: u32) {
        for (patterns, &context) in self.0.iter_mut().zip(contexts) {
            count(patterns, (context, outcome), 1);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            match other {
                Some(counts) => counts.into_iter().for_each(|(it, more)| count(own, it, more)),
                None => *own = None,
            }
        }
    }

    /// The share of executions that the best length of history misses. Without any history, the
    /// commonest outcome is predicted, which misses `others` of the `executions`.
    pub fn missed(&self, others: u64, executions: u64) -> f64 {
        let scores = self.0.iter().flatten().map(score).chain([(others, executions)]);
        let rates = scores.filter(|it| it.1 > 0).map(|(missed, all)| {
            let rate = missed as f64 / all as f64;
            // Long histories have fewer executions, and should not win by luck.
            (wilson(rate, all as f64).1, rate)
        });
        rates.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |it| it.1)
    }
}

/// The executions that were missed, and all of them.
fn score(patterns: &HashMap<(u64, u32), u64>) -> (u64, u64) {
    let mut sorted = Vec::from_iter(patterns.iter().map(|(&pattern, &count)| (pattern, count)));
    sorted.sort_unstable();
    let mut missed = 0;
    for context in sorted.chunk_by(|a, b| a.0.0 == b.0.0) {
        for &((_, outcome), count) in context {
            let rest = context.iter().map(|&((_, it), n)| (it, n - u64::from(it == outcome)));
            // A tie goes to the commoner outcome, and a new context to the commonest.
            let best = rest.filter(|it| it.1 > 0).max_by_key(|&(it, n)| (n, std::cmp::Reverse(it)));
            missed += if best.map_or(0, |it| it.0) == outcome { 0 } else { count };
        }
    }
    (missed, sorted.iter().map(|it| it.1).sum())
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use foldhash::quality::FixedState;

    use super::*;

    /// The estimate for a random sequence that is read ten times, split among `workers`. The context
    /// is the position in it, as a long history would tell.
    fn missed_of_repeated(length: u64, workers: usize) -> f64 {
        let outcome = |position: u64| FixedState::default().hash_one(position) % 2;
        let mut parts = Vec::from_iter((0..workers).map(|_| Predictor::default()));
        for position in (0..10).flat_map(|_| 0..length) {
            parts[position as usize % workers].add(&[position], outcome(position) as u32);
        }
        let mut sum = Predictor::default();
        parts.into_iter().for_each(|part| sum.merge(part));
        let ones: u64 = (0..length).map(outcome).sum();
        sum.missed(10 * ones.min(length - ones), 10 * length)
    }

    #[test]
    fn a_short_sequence_is_learnt_and_a_long_one_is_not() {
        for workers in [1, 8] {
            assert_eq!(missed_of_repeated(100, workers), 0.0);
            assert!(missed_of_repeated(4000, workers) > 0.45);
        }
    }

    #[test]
    fn a_context_that_is_seen_once_teaches_nothing() {
        let mut predictor = Predictor::default();
        (0..300).for_each(|context| predictor.add(&[context], u32::from(context % 3 == 0)));
        assert_eq!(predictor.missed(100, 300), 1.0 / 3.0);
    }
}
