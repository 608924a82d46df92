//! What bursts can say of how often a value occurs.
//!
//! A timer starts them, so a slow phase has more of them for each call. Shares of calls within a burst
//! are therefore those of the run only if the bursts agree.

use foldhash::HashMap;
use skidless_engine::Key;
use skidless_pmu::software::CallWeights;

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

#[derive(Clone, Default)]
pub(super) struct Draws {
    /// A bit for each group of bursts.
    groups: u64,
    samples: u64,
    bursts: u64,
    /// By value and group. It stops growing once it has too many values.
    calls: HashMap<Key, HashMap<u8, u64>>,
}

impl Draws {
    pub fn add(&mut self, key: Key, Draw { burst, weights }: Draw) {
        let group = group_of(burst);
        self.groups |= 1 << group;
        let Some(weights) = weights else { return };
        self.samples += 1;
        self.bursts += WHOLE_BURST / u64::from(weights.siblings.max(1));
        self.add_calls(key, group, weights.calls);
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
        let mut wholes = std::collections::BTreeMap::<u8, u128>::new();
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
