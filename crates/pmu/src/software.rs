//! How a recording shows that the software PMU made its samples. The recorder and readers share it.

use skidless_perfdata::{Attr, EventType};

/// In `config1`, which the kernel and perf ignore in a software event. `config2` has the product.
const MARK: u64 = u64::from_le_bytes(*b"skidless");
/// A `config` that is none of the kernel's events. The samples of a burst share its tick's time.
const SHARES_TIME: u64 = 0x736c;
/// In recordings of release `9d301f0`: the timer's usual period, the most ticks that a burst of
/// branches then stood for, and the most samples that were drawn from any other.
const FIRST_PERIOD: u64 = 1_000_000_000 / 53;
const FIRST_STRETCH: u64 = 4;
const FIRST_DRAWS: u64 = 128;

/// The format cannot leave one register out of a sample, so this stands for one that is not known.
pub const UNKNOWN_REGISTER: u64 = u64::from_le_bytes(*b"unknown!");

/// A burst's samples are a nanosecond apart, from a multiple of this on.
pub const BURST_SPAN: u64 = 4096;

/// What the software PMU makes of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Branches = 1,
    Accesses,
    Loads,
    Stores,
    Calls,
    /// 6 is `offcpu-time`.
    Operands = 7,
}

impl Product {
    /// `None` for an event whose samples the kernel made.
    #[inline]
    pub fn of(attr: &Attr) -> Option<Self> {
        if attr.config1 != MARK || attr.kind != EventType::SOFTWARE {
            return None;
        }
        use Product::*;
        let all = [Branches, Accesses, Loads, Stores, Calls, Operands];
        all.into_iter().find(|&product| product as u64 == attr.config2)
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Accesses | Self::Loads | Self::Stores)
    }

    /// Whether periods are nanoseconds. Those of accesses and calls that release `9d301f0` recorded
    /// are counts.
    pub fn shares_time(self, attr: &Attr) -> bool {
        self == Self::Branches || attr.config == SHARES_TIME
    }

    /// The most that the whole burst of a sample with this period stands for.
    pub fn period_of_burst(self, attr: &Attr, period: u64) -> u64 {
        match attr.sample_period {
            _ if !self.shares_time(attr) => period.saturating_mul(FIRST_DRAWS),
            FIRST_PERIOD => FIRST_PERIOD * FIRST_STRETCH,
            longest => longest,
        }
    }

    pub(crate) fn event_name(self) -> &'static str {
        match self {
            Self::Branches => "software-branches",
            Self::Accesses => "software-accesses",
            Self::Loads => "software-loads",
            Self::Stores => "software-stores",
            Self::Calls => "software-calls",
            Self::Operands => "software-operands",
        }
    }

    /// Tools for PGO expect branch stacks on an event that they know, so that is a `cpu-clock`.
    pub(crate) fn attr(self) -> Attr {
        let config = if self == Self::Branches { 0 } else { SHARES_TIME };
        let (kind, config2) = (EventType::SOFTWARE, self as u64);
        Attr { kind, config, config1: MARK, config2, ..Attr::default() }
    }
}

/// The raw payload of a sample of `software-calls`: what it stands for within its burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallWeights {
    /// Nanoseconds of the tick, with those in the callees.
    pub time: u64,
    /// In thousandths.
    pub calls: u64,
    /// The samples of its function in its burst, with this one.
    pub siblings: u16,
    /// It took most of the burst without returning, or reached a system call, so it may take far longer.
    pub is_unfinished: bool,
}

impl CallWeights {
    pub fn encode(self) -> Vec<u8> {
        let (time, calls) = (self.time.to_le_bytes(), self.calls.to_le_bytes());
        [&time[..], &calls, &self.siblings.to_le_bytes(), &[self.is_unfinished.into()]].concat()
    }

    pub fn parse(raw: &[u8]) -> Option<Self> {
        let (&[time, calls, ..], &[low, high, flags, ..]) = (raw.as_chunks().0, raw.get(16..)?)
        else {
            return None;
        };
        let [time, calls] = [time, calls].map(u64::from_le_bytes);
        Some(Self {
            time,
            calls,
            siblings: u16::from_le_bytes([low, high]),
            is_unfinished: flags & 1 != 0,
        })
    }
}
