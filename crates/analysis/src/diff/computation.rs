//! The measures of change that `perf diff --compute` offers.

use super::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Computation {
    /// The later share of the total minus the earlier, in percentage points.
    Delta,
    /// The same, ranked without its sign.
    AbsoluteDelta,
    /// The later period over the earlier.
    Ratio,
    /// The later period minus the earlier, with a weight for the earlier and for the later.
    Weighted([u32; 2]),
}

impl Computation {
    /// `None` for the ratio of a row that is new.
    pub fn of(self, row: &Change, total: &Change) -> Option<f64> {
        let (before, after) = (row.before.period as f64, row.after.period as f64);
        match self {
            Self::Delta | Self::AbsoluteDelta => {
                Some(row.after.percent_of(total.after) - row.before.percent_of(total.before))
            }
            Self::Ratio => (before > 0.0).then(|| after / before),
            Self::Weighted([earlier, later]) => {
                Some(after * f64::from(later) - before * f64::from(earlier))
            }
        }
    }

    /// The row with the greatest comes first.
    pub fn rank(self, row: &Change, total: &Change) -> f64 {
        let value = self.of(row, total).unwrap_or(f64::NEG_INFINITY);
        if self == Self::AbsoluteDelta { value.abs() } else { value }
    }
}
