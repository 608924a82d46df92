//! How far a share that was seen in bursts carries over to the whole run.
//!
//! The samples of a burst are much alike, so the error of a share follows from its spread between
//! bursts, and not from the number of samples. Bursts are dealt into a fixed number of groups, which
//! bounds the memory and keeps the sums independent of their order.

const GROUPS: u64 = 64;
/// Two-sided, for 95%.
const DEVIATIONS: f64 = 1.96;
/// With this many times the variance that chance explains, the groups disagree.
const MOST_DISPERSION: f64 = 3.0;

/// The group of a [`skidless_engine::Sample::burst`].
#[inline]
pub fn group_of(burst: u64) -> u8 {
    (burst % GROUPS) as u8
}

/// A share from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// The groups disagree, so the share depends on the phase, and slow phases weigh more in it.
    pub varies: bool,
}

impl Share {
    /// From each group's part and whole. `None` if all wholes are zero.
    pub fn of(groups: impl IntoIterator<Item = (u64, u64)>) -> Option<Self> {
        let seen = groups.into_iter().filter(|it| it.1 > 0);
        let groups = Vec::from_iter(seen.map(|(part, whole)| (part as f64, whole as f64)));
        let (count, whole) = (groups.len() as f64, groups.iter().map(|it| it.1).sum::<f64>());
        let value = (count > 0.0).then(|| groups.iter().map(|it| it.0).sum::<f64>() / whole)?;
        let squares: f64 = groups.iter().map(|(part, whole)| (part - value * whole).powi(2)).sum();
        let variance = squares * count / (count - 1.0).max(1.0) / (whole * whole);
        let binomial = value * (1.0 - value);
        let independent =
            if variance > 0.0 { (binomial / variance).clamp(count, whole) } else { count };
        let (low, high) = wilson(value, independent);
        Some(Self { value, low, high, varies: variance * whole > MOST_DISPERSION * binomial })
    }
}

/// The interval of a share among this many independent trials.
pub fn wilson(share: f64, trials: f64) -> (f64, f64) {
    let pull = DEVIATIONS * DEVIATIONS / trials;
    let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt();
    let bound = |reach: f64| ((share + pull / 2.0 + reach) / (1.0 + pull)).clamp(0.0, 1.0);
    (bound(-reach), bound(reach))
}
