//! Weighing samples by their age, so that a live view follows what a program does now.

use std::time::Duration;

use crate::{Profile, Sample};

/// A sample's period halves with each half-life of its age.
#[derive(Clone, Copy, Debug)]
pub struct Fading {
    now: u64,
    half_life_ns: f64,
}

impl Fading {
    /// Ages count back from the profile's last sample.
    pub fn new(profile: &Profile, half_life: Duration) -> Self {
        let now = profile.time_span().map_or(0, |(_, last)| last);
        Self { now, half_life_ns: half_life.as_nanos().max(1) as f64 }
    }

    pub(crate) fn period(&self, sample: &Sample<'_>) -> u64 {
        self.fade(sample.period.unwrap_or(1), sample.at.time)
    }

    /// A hash of the time decides the rounding, so that periods of 1 fade at the right rate too.
    fn fade(&self, period: u64, time: u64) -> u64 {
        let half_lives = self.now.saturating_sub(time) as f64 / self.half_life_ns;
        let hash = time.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        (period as f64 * (-half_lives).exp2() + hash as f64 / (1u64 << 32) as f64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_and_small_periods_halve_with_each_half_life() {
        let fading = Fading { now: 30_000_000_000, half_life_ns: 5e9 };
        for (seconds, left) in [(30, 8000), (25, 4000), (15, 1000)] {
            let time = seconds * 1_000_000_000;
            assert_eq!(fading.fade(8000, time), left);
            let ones: u64 = (0..8000).map(|step| fading.fade(1, time - 7 * step)).sum();
            assert!(ones.abs_diff(left) < 80, "{ones} of 8000 are left at {seconds} s");
        }
    }
}
