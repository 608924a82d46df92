//! What each generation of CPU reports, and what it gets wrong.

use super::Unit;

/// The CPU that took a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    traits: Traits,
}

/// The IBS capabilities: EAX of CPUID leaf `8000_001B`, or 7 if that leaf is missing.
/// Linux puts this word before the registers of every raw sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caps(pub u32);

/// A set of the constants below: the caps word, and above it what follows from family and model.
pub(super) type Traits = u64;

pub(super) const OP_COUNTER: Traits = 1 << 3;
pub(super) const COUNTS_OPS: Traits = 1 << 4;
pub(super) const BRANCH_TARGET: Traits = 1 << 5;
pub(super) const LONG_PERIOD: Traits = 1 << 6;
pub(super) const RIP_INVALID: Traits = 1 << 7;
pub(super) const FUSED_BRANCH: Traits = 1 << 8;
pub(super) const FETCH_EXTENDED: Traits = 1 << 9;
pub(super) const OP_DATA4: Traits = 1 << 10;
pub(super) const ZEN4_EXTENSIONS: Traits = 1 << 11;
pub(super) const LATENCY_FILTER: Traits = 1 << 12;
pub(super) const SOCKET_AND_STREAMING: Traits = 1 << 16;
pub(super) const PAGE_SIZE_FIELD: Traits = 1 << 19;

pub(super) const OP: Traits = 1 << 32;
pub(super) const FETCH: Traits = 1 << 33;
pub(super) const EARLY: Traits = 1 << 34;
pub(super) const LATER: Traits = 1 << 35;
pub(super) const ZEN: Traits = 1 << 36;
pub(super) const FROM_ZEN4: Traits = 1 << 37;
pub(super) const FROM_ZEN6: Traits = 1 << 38;
pub(super) const RESYNC: Traits = 1 << 39;
pub(super) const FROM_EXCAVATOR: Traits = 1 << 40;
pub(super) const REMOTE_NODE: Traits = 1 << 41;
pub(super) const HIT_STATE: Traits = 1 << 42;
pub(super) const L3_SOURCE: Traits = 1 << 43;
pub(super) const GIGABYTE_PAGES: Traits = 1 << 44;
pub(super) const STORE_BANK_CONFLICT: Traits = 1 << 45;
pub(super) const FORWARDING: Traits = 1 << 46;
/// Free of erratum 718, under which the L2 data TLB's bits stay set once set.
pub(super) const L2_TLB: Traits = 1 << 47;
/// Free of erratum 1238.
pub(super) const IC_MISS: Traits = 1 << 48;
/// Has errata 1197, 1293 and 1347.
pub(super) const MILAN_ERRATA: Traits = 1 << 49;
/// The data page size is told by a flag for each size and TLB level.
pub(super) const PAGE_SIZE_FLAGS: Traits = 1 << 50;

impl Cpu {
    /// From the family and model as `/proc/cpuinfo` shows them, with their extended parts added.
    /// A family newer than this crate is taken to behave as the newest that it knows.
    pub fn new(family: u32, model: u32) -> Self {
        let id = (family, model);
        let early = matches!(id, (0x10 | 0x12, _) | (0x15, ..=0x0f));
        let zen = family >= 0x17;
        let zen3 = matches!(id, (0x19, ..=0x0f | 0x20..=0x5f));
        let zen6 = matches!(id, (0x1a, 0x50..=0x5f | 0x80..=0xaf | 0xc0..=0xcf) | (0x1b.., _));
        let milan = matches!(id, (0x19, ..=0x0f));
        let one_node = matches!(family, 0x12 | 0x14 | 0x16);
        let table = [
            (EARLY, early),
            (LATER, matches!(id, (0x15, 0x30..) | (0x16.., _))),
            (ZEN, zen),
            (FROM_ZEN4, family >= 0x19 && !zen3),
            (FROM_ZEN6, zen6),
            (RESYNC, early || family == 0x14),
            (FROM_EXCAVATOR, zen || matches!(id, (0x15, 0x60..))),
            (REMOTE_NODE, !one_node),
            (HIT_STATE, !one_node && !zen3),
            (L3_SOURCE, early && family != 0x12),
            (GIGABYTE_PAGES, family != 0x14),
            (STORE_BANK_CONFLICT, matches!(family, 0x10 | 0x12)),
            (FORWARDING, early || matches!(family, 0x14 | 0x16)),
            (L2_TLB, !matches!(id, (0x15, ..=0x1f))),
            (IC_MISS, !milan),
            (MILAN_ERRATA, milan),
        ];
        Self { traits: table.iter().filter(|row| row.1).map(|row| row.0).sum() }
    }

    #[inline]
    pub(super) fn traits(self, caps: Caps, unit: Unit) -> Traits {
        let caps = Traits::from(caps.0);
        let implied = if caps & ZEN4_EXTENSIONS != 0 { FROM_ZEN4 | L3_SOURCE } else { 0 };
        let page_size = if caps & PAGE_SIZE_FIELD == 0 { PAGE_SIZE_FLAGS } else { 0 };
        let unit = match unit {
            Unit::Op => OP,
            Unit::Fetch => FETCH,
        };
        self.traits | caps | implied | page_size | unit
    }
}
