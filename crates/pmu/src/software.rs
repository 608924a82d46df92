//! How a recording shows that the software PMU made its samples. The recorder and readers share it.

use skidless_perfdata::{Attr, EventType};

/// In `config1`, which the kernel and perf ignore in a software event. `config2` has the product.
const MARK: u64 = u64::from_le_bytes(*b"skidless");
/// No event of the kernel's, so that no reader takes the periods for nanoseconds.
const NOT_A_CLOCK: u64 = 0x736b;

/// The format cannot leave one register out of a sample, so this stands for one that is not known.
pub const UNKNOWN_REGISTER: u64 = u64::from_le_bytes(*b"unknown!");

/// A burst's samples are a nanosecond apart, from a multiple of this on.
pub const BURST_SPAN: u64 = 4096;

/// Nanoseconds between ticks, by default. 53 ticks a second is a prime rate.
pub const USUAL_PERIOD: u64 = 1_000_000_000 / 53;
/// The most ticks that a burst of branches stands for, at that period.
pub const LONGEST_STRETCH: u32 = 4;
/// The most samples that are drawn from a burst.
pub const MOST_ACCESSES: usize = 128;
pub const MOST_CALLS: usize = 48;

/// What the software PMU makes of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Branches = 1,
    Accesses,
    Loads,
    Stores,
    Calls,
}

impl Product {
    /// `None` for an event whose samples the kernel made.
    #[inline]
    pub fn of(attr: &Attr) -> Option<Self> {
        if attr.config1 != MARK || attr.kind != EventType::SOFTWARE {
            return None;
        }
        let all = [Self::Branches, Self::Accesses, Self::Loads, Self::Stores, Self::Calls];
        all.into_iter().find(|&product| product as u64 == attr.config2)
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Accesses | Self::Loads | Self::Stores)
    }

    pub fn may_stretch(self, attr: &Attr) -> bool {
        self == Self::Branches && attr.sample_period == USUAL_PERIOD
    }

    /// The most that the whole burst of a sample with this period stands for.
    pub fn period_of_burst(self, attr: &Attr, period: u64) -> u64 {
        match self {
            _ if self.may_stretch(attr) => USUAL_PERIOD * u64::from(LONGEST_STRETCH),
            Self::Branches => attr.sample_period,
            Self::Calls => period.saturating_mul(MOST_CALLS as u64),
            _ => period.saturating_mul(MOST_ACCESSES as u64),
        }
    }

    /// The samples of a burst of branches share its time, so their event is a `cpu-clock`.
    pub(crate) fn attr(self) -> Attr {
        let config = if self == Self::Branches { 0 } else { NOT_A_CLOCK };
        let (kind, config2) = (EventType::SOFTWARE, self as u64);
        Attr { kind, config, config1: MARK, config2, ..Attr::default() }
    }
}
