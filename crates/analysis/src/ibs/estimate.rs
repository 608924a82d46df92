//! A mean over samples that stand for different numbers of events, and its standard error.

use std::ops::AddAssign;

/// Sums over samples with weight w and value v. They are integers, so their order does not matter.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moments {
    samples: u64,
    /// Of w, w v, w², w² v and w² v².
    sums: [u128; 5],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    /// One standard error. One sample gives none.
    pub error: Option<f64>,
    pub samples: u64,
}

impl Moments {
    #[inline]
    pub fn of(weight: u64, value: u64) -> Self {
        let (weight, value) = (u128::from(weight), u128::from(value));
        let weighted = weight * value;
        let squares =
            [weight * weight, weighted.saturating_mul(weight), weighted.saturating_mul(weighted)];
        Self { samples: 1, sums: [weight, weighted, squares[0], squares[1], squares[2]] }
    }

    /// The error is that of a ratio of two sums.
    pub fn mean(&self) -> Option<Estimate> {
        let [w, wv, ww, wwv, wwvv] = self.sums.map(|sum| sum as f64);
        let (mean, count) = (wv / w, self.samples as f64);
        let spread = (wwvv - 2.0 * mean * wwv + mean * mean * ww).max(0.0);
        let error = (self.samples > 1).then(|| (spread * count / (count - 1.0)).sqrt() / w);
        (w > 0.0).then_some(Estimate { mean, error, samples: self.samples })
    }

    /// In percent, for values of 0 and 1. Samples that all agree do not prove that every op does,
    /// so the error is at least the width of Wilson's interval for them.
    pub fn rate(&self) -> Option<Estimate> {
        let Estimate { mean, error, samples } = self.mean()?;
        let effective_samples = (self.sums[0] as f64).powi(2) / self.sums[2] as f64;
        let error = error.map(|error| 100.0 * error.max(1.0 / (effective_samples + 1.0)));
        Some(Estimate { mean: 100.0 * mean, error, samples })
    }
}

impl AddAssign for Moments {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.sums = std::array::from_fn(|index| self.sums[index].saturating_add(other.sums[index]));
    }
}
