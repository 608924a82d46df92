//! A sample in the terms that other precise samplers use too.

use super::Sample;
use super::cpu::{L3_SOURCE, LATER, ZEN, ZEN4_EXTENSIONS};
use crate::data_source::*;

/// What served a load that missed the core's own caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The core's L3 cache. From Zen 4, also the L1 and L2 caches of the cores that share it.
    L3,
    /// Another cache in this node. From Zen 4, one in another core complex.
    LocalCache,
    /// A cache in another node.
    RemoteCache,
    /// Main memory.
    Dram,
    /// Persistent memory.
    LongLatencyMemory,
    /// Memory-mapped I/O, configuration space, PCI or the APIC.
    Io,
    /// CXL memory.
    ExtensionMemory,
    /// The coherent memory of a different kind of processor.
    PeerAgentMemory,
}

/// A sampled load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Linux's `perf_mem_data_src`. It is what Linux 6.12 derives, except that errata are honoured
    /// and that a miss on a CPU that does not report L2 misses is not passed off as an L2 hit.
    pub data_source: u64,
    /// The virtual address of the data.
    pub address: Option<u64>,
    /// The physical address of the data.
    pub physical_address: Option<u64>,
    /// The latency in cycles, which only a load that missed the L1 cache has.
    pub weight: Option<u64>,
}

/// A sampled branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The address of the branch.
    pub from: Option<u64>,
    /// The address that execution went on at.
    pub to: Option<u64>,
    /// Whether it was taken.
    pub taken: bool,
    /// Whether it was mispredicted.
    pub mispredicted: bool,
    /// Whether it is a return.
    pub is_return: bool,
}

impl Sample {
    /// The exact address of the op's instruction, or of the fetch.
    #[inline]
    pub fn ip(&self) -> Option<u64> {
        self.rip().or(self.fetch_lin_addr())
    }

    /// The access, if the op loads or stores. An op that does both counts as a load.
    #[inline]
    pub fn memory(&self) -> Option<Memory> {
        self.is_access().then(|| Memory {
            data_source: self.data_source(),
            address: self.dc_lin_addr(),
            physical_address: self.dc_phys_addr(),
            weight: self.dc_miss_lat(),
        })
    }

    /// The branch, if the op is one.
    #[inline]
    pub fn branch(&self) -> Option<Branch> {
        Some(Branch {
            taken: self.brn_taken()?,
            mispredicted: self.brn_misp()?,
            is_return: self.brn_return()?,
            from: self.rip(),
            to: self.br_target(),
        })
    }

    /// What [`data_src`](Self::data_src) means on the sample's CPU.
    #[inline]
    pub fn source(&self) -> Option<Source> {
        let extended = self.has(ZEN4_EXTENSIONS);
        Some(match self.data_src()? {
            1 if self.has(L3_SOURCE) => Source::L3,
            2 if !extended && self.rmt_node() == Some(true) => Source::RemoteCache,
            2 => Source::LocalCache,
            3 => Source::Dram,
            4 if !extended && self.has(ZEN) => Source::RemoteCache,
            5 if extended => Source::RemoteCache,
            6 if extended => Source::LongLatencyMemory,
            7 => Source::Io,
            8 => Source::ExtensionMemory,
            12 => Source::PeerAgentMemory,
            _ => return None,
        })
    }

    /// Whether the load was served from another node. Unlike [`rmt_node`](Self::rmt_node), it
    /// allows for the sources that are remote by themselves.
    #[inline]
    pub fn is_remote(&self) -> Option<bool> {
        Some(self.rmt_node()? || self.source() == Some(Source::RemoteCache))
    }

    fn data_source(&self) -> u64 {
        let operation = if self.ld_op() == Some(true) { LOAD } else { STORE };
        let modified = self.cache_hit_owned() == Some(false);
        let snoop = if modified { SNOOP_HIT_MODIFIED } else { SNOOP_UNKNOWN };
        let lock = if self.dc_locked_op() == Some(true) { LOCKED } else { LOCK_UNKNOWN };
        let tlb = match (self.dc_l1_tlb_miss(), self.dc_l2_tlb_miss()) {
            (None, _) => TLB_UNKNOWN,
            (Some(false), _) => TLB_L1 | TLB_HIT,
            (Some(true), None) => TLB_L1 | TLB_MISS,
            (Some(true), Some(false)) => TLB_L2 | TLB_HIT,
            (Some(true), Some(true)) => TLB_L2 | TLB_MISS,
        };
        operation | self.level() | snoop | lock | tlb
    }

    fn level(&self) -> u64 {
        if let Some(level) = self.source_level() {
            return level;
        }
        match (self.dc_miss(), self.l2_miss()) {
            (None, _) => UNCACHED | HIT,
            (Some(false), _) => L1 | HIT,
            (_, Some(false)) => L2 | HIT,
            _ if self.dc_miss_no_mab_alloc() == Some(true) => FILL_BUFFER | HIT,
            _ if !self.has(LATER) => L1 | MISS,
            // A store has no source. The kernel then gives no level, which hides the miss.
            (_, Some(true)) if self.ld_op() != Some(true) => L2 | MISS,
            _ => LEVEL_UNKNOWN,
        }
    }

    fn source_level(&self) -> Option<u64> {
        let remote = self.rmt_node() == Some(true);
        let distance = if remote { REMOTE | OTHER_NODE } else { 0 };
        Some(match self.source()? {
            Source::L3 => L3 | HIT,
            Source::LocalCache if self.has(ZEN4_EXTENSIONS) => NEAR_CACHE | SAME_NODE | HIT,
            Source::LocalCache => L3_OR_NEAR_CACHE | SAME_NODE | HIT,
            Source::RemoteCache => FAR_CACHE | OTHER_NODE | HIT,
            Source::Dram if remote => REMOTE_RAM | distance | HIT,
            Source::Dram => LOCAL_RAM | HIT,
            Source::LongLatencyMemory => PERSISTENT_MEMORY | distance,
            Source::ExtensionMemory => CXL | distance,
            Source::Io => IO | HIT,
            Source::PeerAgentMemory => return None,
        })
    }
}
