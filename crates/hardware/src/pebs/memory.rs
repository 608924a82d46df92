//! The memory words of a record.

use crate::data_source::*;
use crate::words::{bit, bits, nonzero};

/// A sampled memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The virtual address of the data.
    pub address: Option<u64>,
    /// The data source word. Its meaning depends on the CPU and on the event.
    pub source: u64,
    /// The latency in cycles: of the cache access, where the CPU gives two.
    pub latency: Option<u32>,
    /// The latency of the whole instruction, where the CPU gives two.
    pub instruction_latency: Option<u16>,
}

impl Memory {
    pub(super) fn new(address: u64, source: u64, latency: u64) -> Option<Self> {
        // No single latency reaches 2^32 cycles, so these bits show that the word is split.
        let (cycles, instruction) = match bits(latency, 32, 47) {
            0 => (bits(latency, 0, 31), 0),
            cache => (cache, bits(latency, 0, 15)),
        };
        (address | source | latency != 0).then(|| Self {
            address: nonzero(address),
            source,
            latency: nonzero(cycles).map(|cycles| cycles as u32),
            instruction_latency: nonzero(instruction).map(|cycles| cycles as u16),
        })
    }

    /// [`source`](Self::source) as Linux's `perf_mem_data_src`, given that the event is the load
    /// latency event of a big core from Sandy Bridge to Golden Cove.
    ///
    /// Stores, Atom cores and later big cores use other codes, and a record does not say which
    /// it has. For the codes that changed within that range, the level is "L3 miss" or unknown.
    pub fn load_data_source(&self) -> u64 {
        let served = match bits(self.source, 0, 3) {
            0x1 => L1 | HIT | SNOOP_NONE,
            0x2 => FILL_BUFFER | HIT | SNOOP_NONE,
            0x3 => L2 | HIT | SNOOP_NONE,
            0x4 => L3 | HIT | SNOOP_NONE,
            0x5 => L3 | HIT | SNOOP_MISS,
            0x6 => L3 | HIT | SNOOP_HIT,
            0x7 => L3 | HIT | SNOOP_HIT_MODIFIED,
            0x8 => LEVEL_UNKNOWN | SNOOP_UNKNOWN,
            0xa => LOCAL_RAM | HIT | SNOOP_HIT,
            0xb => REMOTE_RAM | HIT | SNOOP_HIT,
            0xe => IO | HIT | SNOOP_NONE,
            0xf => UNCACHED | HIT | SNOOP_NONE,
            _ => L3 | MISS | SNOOP_UNKNOWN,
        };
        let tlb = if bit(self.source, 4) { TLB_L2 | TLB_MISS } else { TLB_L1 | TLB_L2 | TLB_HIT };
        LOAD | served | tlb | if bit(self.source, 5) { LOCKED } else { 0 }
    }
}
