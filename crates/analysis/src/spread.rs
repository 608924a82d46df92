//! How far a share that was seen in bursts carries over to the whole run.
//!
//! The samples of a burst are much alike, so the error of a share follows from its spread between
//! bursts, and not from the number of samples. Bursts are dealt into a fixed number of groups, which
//! bounds the memory and keeps the sums independent of their order.

use std::fmt;

pub const GROUPS: usize = 64;
/// Two-sided, for 95%.
const DEVIATIONS: f64 = 1.96;
/// With this many times the variance that chance explains, the groups disagree.
const MOST_DISPERSION: f64 = 3.0;
/// With this many groups as evidence, the measured spread and the worst case count the same.
const DOUBT: f64 = 2.0;
/// Slow phases weigh more even where the groups seem to agree, and more bursts do not mend that. So
/// an interval allows for this error in the logarithm of the odds, less if the groups agree better
/// than chance would have it. This and [`DOUBT`] were chosen against callgrind, on SQLite and Lua.
const TIMER_BIAS: f64 = 0.3;

/// The group of a [`skidless_engine::Sample::burst`].
#[inline]
pub fn group_of(burst: u64) -> u8 {
    (burst % GROUPS as u64) as u8
}

/// A count for each group that has any, in the order of the groups.
#[derive(Clone, Debug, Default)]
pub struct ByGroup(Vec<(u8, u64)>);

impl ByGroup {
    pub fn add(&mut self, group: u8, count: u64) {
        match self.0.binary_search_by_key(&group, |it| it.0) {
            Ok(index) => self.0[index].1 += count,
            Err(index) if count > 0 => self.0.insert(index, (group, count)),
            Err(_) => {}
        }
    }

    /// How many groups have a count.
    pub fn groups(&self) -> usize {
        self.0.len()
    }

    /// `None` if `whole` is empty.
    pub fn share_of(&self, whole: &Self) -> Option<Share> {
        whole.0.first()?;
        let mut groups = [(0, 0); GROUPS];
        self.0.iter().for_each(|&(group, count)| groups[usize::from(group)].0 = count);
        whole.0.iter().for_each(|&(group, count)| groups[usize::from(group)].1 = count);
        Share::of(groups)
    }
}

impl FromIterator<(u8, u64)> for ByGroup {
    fn from_iter<I: IntoIterator<Item = (u8, u64)>>(counts: I) -> Self {
        let mut sum = Self::default();
        counts.into_iter().for_each(|(group, count)| sum.add(group, count));
        sum
    }
}

impl<'a> std::iter::Sum<&'a Self> for ByGroup {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        all.flat_map(|it| it.0.iter().copied()).collect()
    }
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
    /// From each group's part and whole, which are counts. `None` if all wholes are zero.
    pub fn of(groups: impl IntoIterator<Item = (u64, u64)>) -> Option<Self> {
        let seen = groups.into_iter().filter(|it| it.0 > 0 || it.1 > 0);
        let groups = Vec::from_iter(seen.map(|(part, whole)| (part as f64, whole as f64)));
        let sum =
            |of: &dyn Fn(f64, f64) -> f64| groups.iter().map(|it| of(it.0, it.1)).sum::<f64>();
        let (count, all) = (groups.len() as f64, sum(&|_, whole| whole));
        let value = (all > 0.0).then(|| (sum(&|part, _| part) / all).min(1.0))?;
        // At worst, all of a group go the same way. Then each is one trial, and a small one less.
        let fewest = all * all / sum(&|_, whole| whole * whole);
        let binomial = value * (1.0 - value);
        let (trials, varies) = if binomial == 0.0 || groups.len() == 1 {
            (fewest, false)
        } else {
            let correction = count / (count - 1.0);
            let squares = sum(&|part, whole| (part - value * whole).powi(2));
            // The variance, as a multiple of what independent trials would have.
            let dispersion = squares * correction / (all * binomial);
            let measured = (all / dispersion.max(1.0)).max(fewest);
            // Only groups with the rarer outcome tell how it clusters. With few, lean to the worst.
            let with_part = sum(&|part, _| f64::from(part > 0.0));
            let with_rest = sum(&|part, whole| f64::from(part < whole));
            let doubt = DOUBT / (DOUBT + with_part.min(with_rest).min(count - 1.0));
            let trials = measured * (fewest / measured).powf(doubt);
            let bias = (TIMER_BIAS / DEVIATIONS).powi(2) * binomial * dispersion.min(1.0);
            // Few groups differ more by chance, so they must differ more to count.
            ((1.0 / trials + bias).recip().max(fewest), dispersion > MOST_DISPERSION * correction)
        };
        let (low, high) = wilson(value, trials);
        Some(Self { value, low, high, varies })
    }
}

/// The interval in percent, rounded outwards, as in `41.2-58.9%` or `varies 1.0-14.3%`.
impl fmt::Display for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (low, high) = ((self.low * 1e3).floor() / 10.0, (self.high * 1e3).ceil() / 10.0);
        write!(out, "{}{low:.1}-{high:.1}%", if self.varies { "varies " } else { "" })
    }
}

/// The interval of a share among this many independent trials.
pub fn wilson(share: f64, trials: f64) -> (f64, f64) {
    let pull = DEVIATIONS * DEVIATIONS / trials;
    let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt();
    let bound = |reach: f64| ((share + pull / 2.0 + reach) / (1.0 + pull)).clamp(0.0, 1.0);
    // Rounding must not leave a share of 0 or 1 outside its interval.
    (bound(-reach).min(share), bound(reach).max(share))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(groups: &[(u64, u64)]) -> Share {
        Share::of(groups.iter().copied()).unwrap()
    }

    #[test]
    fn wilson_gives_the_published_interval() {
        // Newcombe (1998), table II: 81 of 263.
        let (low, high) = wilson(81.0 / 263.0, 263.0);
        assert!((low - 0.2553).abs() < 1e-4 && (high - 0.3662).abs() < 1e-4, "{low} {high}");
    }

    #[test]
    fn few_bursts_give_a_wide_interval_however_long_they_are() {
        assert_eq!(Share::of([(0, 0)]), None);
        assert_eq!(share(&[(333, 1000)]).to_string(), "2.5-90.6%");
        assert_eq!(share(&[(0, 1000); 3]).to_string(), "0.0-56.2%");
        assert_eq!(share(&[(1000, 1000); 60]).to_string(), "93.9-100.0%");
    }

    #[test]
    fn one_exception_does_not_make_a_rate_certain() {
        let mut groups = [(0, 1000); 20];
        groups[0].0 = 1;
        assert!(share(&groups).high > 0.01, "{}", share(&groups));
    }

    #[test]
    fn only_bursts_that_disagree_are_marked() {
        let steady = share(&[(500, 1000); 40]);
        assert!(!steady.varies && steady.high - steady.low < 0.02, "{steady}");
        let phases = share(&[(0, 1000), (1000, 1000)].repeat(20));
        assert!(phases.varies && phases.high - phases.low > 0.25, "{phases}");
    }
}
