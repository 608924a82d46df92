//! How far two sampled amounts can differ when the work behind them is the same.

use skidless_engine::{Sample, WaitFormat, Weight};

use crate::aggregate::Measure;

/// How often noise alone may pass for a change, once for all rows together and once for the totals.
const FALSE_ALARMS: f64 = 0.005;
/// A wait that was seen is measured and not drawn. It counts as if it were drawn in these nanoseconds.
const WAKE_UP_JITTER: u64 = 20_000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub weight: Weight,
    /// The variance of the summed period, if each event had the same chance to be sampled. A sample
    /// of period `p` adds `p (p - 1)`, so it is zero where every event was recorded.
    variance: u128,
}

impl Measure for Amount {
    #[inline]
    fn add_sample(&mut self, sample: &Sample<'_>) {
        let attr = sample.attr();
        let variance = |period: u64| {
            // The software PMU draws whole bursts, whose samples are much alike.
            let drawn = match sample.recorded_wait() {
                Some(wait)
                    if sample.capabilities().waits == Some(WaitFormat::Own)
                        && wait.longest < period =>
                {
                    period
                }
                Some(_) => period.min(WAKE_UP_JITTER),
                None => sample.capabilities().period_drawn(attr, period),
            };
            u128::from(period) * u128::from(drawn.saturating_sub(1))
        };
        *self += Self { weight: Weight::of(sample), variance: sample.period.map_or(1, variance) };
    }
}

impl Amount {
    /// The variance for each counted event, which is about the period of one sample.
    fn dispersion(self) -> f64 {
        self.variance as f64 / self.weight.period.max(1) as f64
    }
}

impl std::ops::AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.variance = self.variance.saturating_add(other.variance);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    More,
    Less,
    /// Sampling alone could explain it.
    Noise,
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub before: Weight,
    pub after: Weight,
    /// The largest difference in period that sampling explains.
    pub noise: f64,
}

impl Change {
    pub fn difference(&self) -> i128 {
        i128::from(self.after.period) - i128::from(self.before.period)
    }

    /// The change as a percentage of `whole`, unless that is zero.
    pub fn percent_of(&self, whole: Weight) -> Option<f64> {
        (whole.period > 0).then(|| 100.0 * self.difference() as f64 / whole.period as f64)
    }

    pub fn verdict(&self) -> Verdict {
        match self.difference() as f64 {
            difference if difference > self.noise => Verdict::More,
            difference if difference < -self.noise => Verdict::Less,
            _ => Verdict::Noise,
        }
    }
}

/// Gives the noise of each change of one event.
#[derive(Clone, Copy)]
pub(super) struct NoiseModel {
    /// That of each recording's total. A row with few samples or none cannot estimate its own.
    dispersion: [f64; 2],
    deviations: f64,
}

impl NoiseModel {
    /// Among many `comparisons`, some would pass any fixed number of standard deviations. A normal
    /// variable is beyond `z` of them with a chance under `exp(-z² / 2)`.
    pub fn new(totals: [Amount; 2], comparisons: usize) -> Self {
        let deviations = (2.0 * (comparisons.max(1) as f64 / FALSE_ALARMS).ln()).sqrt();
        let [before, after] = totals.map(Amount::dispersion);
        // A recording without samples of the event is taken to be like the other.
        let or =
            |side: usize, own, other| if totals[side].weight.samples > 0 { own } else { other };
        Self { dispersion: [or(0, before, after), or(1, after, before)], deviations }
    }

    pub fn measure(self, amounts: [Amount; 2]) -> Change {
        let [p, q] = [0, 1].map(|side| amounts[side].dispersion().max(self.dispersion[side]));
        let [a, b] = amounts.map(|amount| amount.weight.period as f64);
        // The first takes each amount as it was seen. The second takes both to be the same, which
        // allows for a coarse recording that has missed what a fine one saw.
        let variance = (a * p + b * q).max(a * q + b * p);
        let [before, after] = amounts.map(|amount| amount.weight);
        Change { before, after, noise: self.deviations * variance.sqrt() }
    }
}
