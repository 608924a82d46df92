//! The values of one argument, in bounded memory.
//!
//! Up to [`CAPACITY`] distinct values are counted exactly. Beyond that this is a Misra-Gries
//! summary, whose counts depend on the order of the samples. It then only names candidates, which a
//! second scan counts, so that the result is exact and the same for any number of workers.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_engine::{Key, Weight};

pub const CAPACITY: usize = 512;
/// Among more than [`CAPACITY`] values, those under this percentage are not listed. It must exceed
/// the summary's error, which is under 2 in `CAPACITY`.
pub const LEAST_PERCENT: u64 = 1;

#[derive(Clone, Copy, Default)]
struct Count {
    /// Not yet in the histogram. Until the first reduction, that is all.
    fresh: Weight,
    /// At most `error` below the value's true period.
    credit: u64,
}

/// The whole numbers from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub low: i128,
    pub high: i128,
}

/// As `--where` reads a range.
impl std::fmt::Display for Span {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self { low, high } if low == high => write!(formatter, "{low}"),
            Self { low: low @ 0.., high } if high >> 32 != 0 => {
                write!(formatter, "{low:#x}..={high:#x}")
            }
            Self { low, high } => write!(formatter, "{low}..={high}"),
        }
    }
}

impl Span {
    /// Zero, or the numbers of one sign that have `bits.abs()` binary digits.
    fn of_width(bits: i32) -> Self {
        let (least, most) = ((1i128 << bits.abs()) / 2, (1i128 << bits.abs()) - 1);
        if bits < 0 { Self { low: -most, high: -least } } else { Self { low: least, high: most } }
    }

    fn joined(self, other: Option<Self>) -> Self {
        other.map_or(self, |it| Self { low: self.low.min(it.low), high: self.high.max(it.high) })
    }
}

#[derive(Clone, Default)]
pub(super) struct Summary {
    counts: HashMap<Key, Count>,
    /// Zero for as long as every value has its count.
    error: u64,
    /// What reductions have taken out of `counts`, so that nothing is added to it for each sample.
    settled: Totals,
}

/// What is known exactly, however many values there are.
#[derive(Clone, Default)]
pub(super) struct Totals {
    pub weight: Weight,
    pub span: Option<Span>,
    by_width: BTreeMap<i32, Weight>,
}

impl Totals {
    fn add(&mut self, key: Key, weight: Weight) {
        self.weight += weight;
        let number = match key {
            Key::Unsigned(number) | Key::Address(number) => i128::from(number),
            Key::Signed(number) => i128::from(number),
            _ => return,
        };
        let bits = (i128::BITS - number.abs().leading_zeros()) as i32;
        *self.by_width.entry(if number < 0 { -bits } else { bits }).or_default() += weight;
        self.span = Some(Span { low: number, high: number }.joined(self.span));
    }

    fn merge(&mut self, other: &Self) {
        self.weight += other.weight;
        self.span = other.span.map(|span| span.joined(self.span)).or(self.span);
        for (&bits, &weight) in &other.by_width {
            *self.by_width.entry(bits).or_default() += weight;
        }
    }

    pub fn histogram(&self) -> Vec<(Span, Weight)> {
        self.by_width.iter().map(|(&bits, &weight)| (Span::of_width(bits), weight)).collect()
    }
}

impl Summary {
    /// The weight's period must not be zero.
    #[inline]
    pub fn add(&mut self, key: Key, weight: Weight) {
        self.add_count(key, Count { fresh: weight, credit: weight.period });
    }

    #[inline]
    fn add_count(&mut self, key: Key, more: Count) {
        let count = self.counts.entry(key).or_default();
        count.fresh += more.fresh;
        count.credit = count.credit.saturating_add(more.credit);
        if self.counts.len() > CAPACITY {
            self.reduce();
        }
    }

    /// Takes the median credit from every value, which frees at least half of the room.
    fn reduce(&mut self) {
        let mut counts = Vec::from_iter(self.counts.drain());
        counts.iter().for_each(|(key, count)| self.settled.add(*key, count.fresh));
        let (_, median, larger) = counts.select_nth_unstable_by_key(CAPACITY / 2, |it| it.1.credit);
        let cut = median.1.credit;
        for (key, count) in larger.iter().filter(|(_, count)| count.credit > cut) {
            self.counts.insert(*key, Count { credit: count.credit - cut, ..Count::default() });
        }
        self.error = self.error.saturating_add(cut);
    }

    pub fn merge(&mut self, other: &Self) {
        self.error = self.error.saturating_add(other.error);
        self.settled.merge(&other.settled);
        other.counts.iter().for_each(|(&key, &count)| self.add_count(key, count));
    }

    pub fn totals(&self) -> Totals {
        let mut totals = self.settled.clone();
        self.counts.iter().for_each(|(&key, count)| totals.add(key, count.fresh));
        totals
    }

    /// Every value, unless there are more than [`CAPACITY`].
    pub fn exact(&self) -> Option<Vec<(Key, Weight)>> {
        (self.error == 0).then(|| self.counts.iter().map(|(&key, it)| (key, it.fresh)).collect())
    }

    /// The values that may have [`LEAST_PERCENT`], and whose counts are not known.
    pub fn candidates(&self) -> impl Iterator<Item = Key> {
        let whole = (self.error > 0).then(|| self.totals().weight.period);
        let may_be_common = move |count: &Count| {
            whole.is_some_and(|whole| is_common(count.credit.saturating_add(self.error), whole))
        };
        self.counts.iter().filter(move |(_, count)| may_be_common(count)).map(|(&key, _)| key)
    }
}

pub(super) fn is_common(period: u64, whole: u64) -> bool {
    100 * u128::from(period) >= u128::from(LEAST_PERCENT) * u128::from(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Weight = Weight { period: 1, samples: 1 };

    #[test]
    fn a_common_value_survives_any_number_of_rare_ones_and_any_split() {
        // 7 has exactly 1%, all of it before the flood.
        let values = || (0..100_000u64).map(|index| if index < 1000 { 7 } else { index });
        for workers in [1, 2, 7, 64] {
            let mut parts = vec![Summary::default(); workers];
            for (index, value) in values().enumerate() {
                parts[index / 300 % workers].add(Key::Unsigned(value), ONE);
            }
            let mut all = Summary::default();
            parts.iter().for_each(|part| all.merge(part));
            assert!(all.counts.len() <= CAPACITY && all.exact().is_none());
            assert_eq!(Vec::from_iter(all.candidates()), [Key::Unsigned(7)]);
            for (span, weight) in all.totals().histogram() {
                let inside = values().filter(|&it| (span.low..=span.high).contains(&it.into()));
                assert_eq!(weight.samples, inside.count() as u64, "{span:?}");
            }
            assert_eq!(all.totals().weight.samples, 100_000);
        }
    }

    #[test]
    fn the_histogram_reaches_both_extremes() {
        let mut summary = Summary::default();
        for key in [Key::Signed(i64::MIN), Key::Signed(-3), Key::Signed(0), Key::Address(u64::MAX)]
        {
            summary.add(key, ONE);
        }
        let spans = summary.totals().histogram().into_iter().map(|(span, _)| (span.low, span.high));
        let top = (1 << 63, (1 << 64) - 1);
        assert_eq!(Vec::from_iter(spans), [(-top.1, -top.0), (-3, -2), (0, 0), top]);
    }
}
