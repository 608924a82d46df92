//! What a scan counts, whatever it was for.

use std::collections::BTreeMap;

use skidless_binary::Position;

use crate::names::Seen;
use crate::waits::WallTime;
use crate::{BinaryId, Profile, Sample, Selection, StackTally};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub period: u64,
    pub samples: u64,
}

impl Weight {
    /// A sample whose period is not known weighs 1.
    #[inline]
    pub fn of(sample: &Sample<'_>) -> Self {
        Self { period: sample.period.unwrap_or(1), samples: 1 }
    }

    /// By period; by samples if the whole has no period.
    pub fn percent_of(self, whole: Self) -> f64 {
        match whole.period {
            0 => 100.0 * self.samples as f64 / whole.samples.max(1) as f64,
            period => 100.0 * self.period as f64 / period as f64,
        }
    }
}

impl std::ops::AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.period = self.period.saturating_add(other.period);
        self.samples += other.samples;
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut sum = Self::default();
        weights.for_each(|weight| sum += weight);
        sum
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// By event id: what percentages are of. Hidden samples are in it.
    pub events: Vec<Weight>,
    pub wall_time: Option<WallTime>,
    /// See [`Selection::latency`].
    pub is_latency: bool,
    /// See [`Selection::fading`].
    pub is_faded: bool,
    /// Samples that were delivered.
    pub kept: u64,
    /// How many times more than once samples are in `events`, by matching several pseudo events.
    pub repeats: u64,
    /// Samples too short for their fields.
    pub malformed: u64,
    /// Samples of no event.
    pub(super) unidentified: u64,
    /// Each binary that some address led to, with the samples that were taken in it.
    pub binaries: BTreeMap<BinaryId, u64>,
    /// Where those samples were taken: all of a small recording's, and a few thousand of a large
    /// one's, so that asking about each costs little. In no order.
    pub probes: Vec<(BinaryId, Position)>,
    /// Stacks whose user part was promised for later and never came.
    pub missing_deferred_chains: u64,
    pub stacks: StackTally,
    /// Samples at an address that several generated functions had, with no time to tell which.
    pub ambiguous_generated: u64,
    pub(crate) seen: Seen,
}

impl Tally {
    /// With nothing counted.
    pub fn of(profile: &Profile, selection: &Selection) -> Self {
        Self {
            wall_time: selection.wall_time(profile),
            is_latency: selection.latency,
            is_faded: selection.fading.is_some(),
            ..Self::default()
        }
    }

    pub fn samples(&self) -> u64 {
        self.events.iter().map(|weight| weight.samples).sum::<u64>() - self.repeats
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.events.resize(other.events.len(), Weight::default());
        self.events.iter_mut().zip(other.events).for_each(|(sum, weight)| *sum += weight);
        self.kept += other.kept;
        self.repeats += other.repeats;
        self.malformed += other.malformed;
        self.unidentified += other.unidentified;
        for (binary, samples) in other.binaries {
            *self.binaries.entry(binary).or_default() += samples;
        }
        self.probes.extend(other.probes);
        self.missing_deferred_chains += other.missing_deferred_chains;
        for (key, is_sampled) in other.seen {
            *self.seen.entry(key).or_default() |= is_sampled;
        }
        self.stacks.merge(other.stacks);
        self.ambiguous_generated += other.ambiguous_generated;
    }
}
