//! Folded stacks and flame graphs.

mod colours;
pub mod folded;
pub mod svg;

use skidless_engine::Weight;

/// What a stack's figure, or a frame's width, stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Period,
    Samples,
}

impl Measure {
    /// The period, as in a report's percentages, unless there is none.
    pub fn usual(total: Weight) -> Self {
        if total.period == 0 { Self::Samples } else { Self::Period }
    }

    fn of(self, weight: Weight) -> u64 {
        match self {
            Self::Period => weight.period,
            Self::Samples => weight.samples,
        }
    }
}
