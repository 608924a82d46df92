//! What is summed for each group of samples.

use std::ops::AddAssign;

use skidless_engine::{Sample, Weight};

/// Its sum must not depend on the order of the samples, so that no result depends on `--jobs`.
pub trait Measure: Copy + Default + AddAssign + Send {
    /// For a measure that needs only the weight. A sample that matches many pseudo events is then
    /// grouped once for all of them.
    const OF_WEIGHT: Option<fn(Weight) -> Self> = None;

    fn add_sample(&mut self, sample: &Sample<'_>);

    #[inline]
    fn of(sample: &Sample<'_>) -> Self {
        let mut measure = Self::default();
        measure.add_sample(sample);
        measure
    }
}

impl Measure for Weight {
    const OF_WEIGHT: Option<fn(Weight) -> Self> = Some(|weight| weight);

    #[inline]
    fn add_sample(&mut self, sample: &Sample<'_>) {
        *self += Weight::of(sample);
    }
}
