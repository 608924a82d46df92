//! What bursts can say of how often a value occurs.
//!
//! A timer starts them, so a slow phase has more of them for each call. Shares of calls within a burst
//! are therefore those of the run only if the bursts agree.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_engine::Key;
use skidless_pmu::software::CallWeights;

use super::Span;
use crate::spread::{Share, group_of};

/// Shares of calls are given for at most so many values.
const MOST_VALUES: usize = 16;
const FEWEST_GROUPS: u32 = 20;
/// With fewer samples in each, bursts that disagree look like chance.
const FEWEST_IN_A_BURST: u64 = 6;
/// A burst, in the unit of [`Draws::bursts`].
const WHOLE_BURST: u64 = 1 << 16;

/// Where a sample of the software PMU comes from.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub burst: u64,
    pub weights: Option<CallWeights>,
}

/// The time and the calls that bursts stand for, by the number of binary digits of a value that is not negative.
#[derive(Clone, Debug, Default)]
pub struct Lengths(BTreeMap<u32, [u64; 2]>);

impl Lengths {
    fn add(&mut self, digits: u32, more: [u64; 2]) {
        let sums = self.0.entry(digits).or_default();
        *sums = [0, 1].map(|it| sums[it].saturating_add(more[it]));
    }

    /// How long a call with one of these values takes. Only ratios of it mean anything.
    pub fn mean(&self, values: Span) -> Option<f64> {
        let digits = |it: i128| i128::BITS - it.max(0).leading_zeros();
        let chosen =
            self.0.iter().filter(|it| (digits(values.low)..=digits(values.high)).contains(it.0));
        let [time, calls] =
            [0, 1].map(|column| chosen.clone().map(|it| it.1[column] as f64).sum::<f64>());
        (calls > 0.0).then(|| time / calls)
    }
}

#[derive(Clone, Default)]
pub(super) struct Draws {
    /// A bit for each group of bursts.
    groups: u64,
    samples: u64,
    bursts: u64,
    /// By value and group. It stops growing once it has too many values.
    calls: HashMap<Key, HashMap<u8, u64>>,
    pub lengths: Lengths,
}

impl Draws {
    pub fn add(&mut self, key: Key, Draw { burst, weights }: Draw) {
        let group = group_of(burst);
        self.groups |= 1 << group;
        let Some(weights) = weights else { return };
        self.samples += 1;
        self.bursts += WHOLE_BURST / u64::from(weights.siblings.max(1));
        self.add_calls(key, group, weights.calls);
        let number = match key {
            Key::Unsigned(number) => number,
            Key::Signed(number @ 0..) => number as u64,
            _ => return,
        };
        self.lengths.add(u64::BITS - number.leading_zeros(), [weights.time, weights.calls]);
    }

    fn add_calls(&mut self, key: Key, group: u8, calls: u64) {
        if self.calls.len() <= MOST_VALUES {
            let sum = self.calls.entry(key).or_default().entry(group).or_default();
            *sum = sum.saturating_add(calls);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.groups |= other.groups;
        self.samples += other.samples;
        self.bursts += other.bursts;
        other.lengths.0.iter().for_each(|(&digits, &sums)| self.lengths.add(digits, sums));
        for (&key, groups) in &other.calls {
            groups.iter().for_each(|(&group, &calls)| self.add_calls(key, group, calls));
        }
    }

    /// `None` for samples that were drawn one by one.
    pub fn are_enough(&self) -> Option<bool> {
        (self.groups != 0).then(|| self.groups.count_ones() >= FEWEST_GROUPS)
    }

    /// Each value's share of the calls, if the bursts agree on all of them.
    pub fn shares_of_calls(&self) -> Option<HashMap<Key, Share>> {
        let can_disagree =
            self.calls.len() == 1 || self.samples * WHOLE_BURST >= FEWEST_IN_A_BURST * self.bursts;
        if !self.are_enough()? || !can_disagree || !(1..=MOST_VALUES).contains(&self.calls.len()) {
            return None;
        }
        let mut wholes = BTreeMap::<u8, u128>::new();
        for (&group, &calls) in self.calls.values().flatten() {
            *wholes.entry(group).or_default() += u128::from(calls);
        }
        // Chance goes by the samples, and not by the calls that they stand for.
        let all = wholes.values().sum::<u128>().max(1);
        let in_samples = |calls: u128| ((calls * u128::from(self.samples) + all / 2) / all) as u64;
        let share = |(&key, parts): (&Key, &HashMap<u8, u64>)| {
            let part = |group| in_samples(parts.get(group).copied().unwrap_or(0).into());
            let share =
                Share::of(wholes.iter().map(|(group, &whole)| (part(group), in_samples(whole))));
            Some((key, share.filter(|it| !it.varies)?))
        };
        self.calls.iter().map(share).collect()
    }
}
