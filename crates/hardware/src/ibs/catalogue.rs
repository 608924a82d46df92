//! The derived events of AMD's publication 47414, with CodeXL's additions and Zen 4's sources.
//!
//! Earlier implementations disagree with the descriptions in several places. Here the descriptions
//! win: killed fetches are neither attempted nor aborted, a page size is counted at the TLB level
//! that hit, and a data source is read only for a load that missed.

use super::cpu::*;
use super::facts::*;
use super::{Event, Measure, Sample};

const NO_NUMBER: u16 = 0;

#[rustfmt::skip]
pub(super) static CATALOGUE: [Event; 72] = indexed([
    fetch(0xF000, "ALL", 0, "All fetches"),
    fetch(0xF001, "KILLED", KILLED, "Fetches dropped before they reached the TLB or the cache"),
    fetch(0xF002, "ATTEMPTED", ATTEMPTED, "Fetches that were not killed"),
    fetch(0xF003, "COMPLETED", COMPLETED, "Fetches whose bytes reached the decoder"),
    fetch(0xF004, "ABORTED", ATTEMPTED | INCOMPLETE, "Attempted fetches that did not complete"),
    fetch(0xF005, "ITLB_HITS", L1_TLB_HIT, "Fetches that hit the L1 TLB"),
    fetch(0xF006, "L1_ITLB_MISSES_L2_ITLB_HITS", L2_TLB_HIT, "Fetches that hit only the L2 TLB"),
    fetch(0xF007, "L1_ITLB_MISSES_L2_ITLB_MISSES", TLB_MISS, "Fetches that missed both TLBs"),
    fetch(0xF008, "ICACHE_MISSES", L1_MISS, "Fetches that missed the L1 cache").needs(IC_MISS),
    fetch(0xF009, "ICACHE_HITS", COMPLETED | L1_HIT, "Completed fetches that hit the L1 cache")
        .needs(IC_MISS),
    fetch(0xF00A, "4K_PAGE", SMALL_PAGE, "Fetches from a 4 KiB page"),
    fetch(0xF00B, "2M_PAGE", LARGE_PAGE, "Fetches from a 2 MiB page"),
    fetch(0xF00C, "1G_PAGE", HUGE_PAGE, "Fetches from a 1 GiB page"),
    fetch(0xF00E, "LATENCY", HAS_LATENCY, "Cycles that fetches took").sums(Sample::fetch_lat),
    fetch(0xF00F, "L2C_MISS", L2_MISS, "Completed fetches that missed the L2 cache")
        .needs(FROM_EXCAVATOR),
    fetch(0xF010, "ITLB_REFILL_LAT", HAS_REFILL_LATENCY, "Cycles taken to refill the L1 TLB")
        .sums(Sample::itlb_refill_lat).needs(FETCH_EXTENDED),

    op(0xF100, "ALL", 0, "All ops"),
    op(0xF101, "TAG_TO_RETIRE", 0, "Cycles from tagging to retirement").sums(Sample::tag_to_ret),
    op(0xF102, "COMP_TO_RET", 0, "Cycles from completion to retirement").sums(Sample::comp_to_ret),
    op(0xF103, "BRANCH_RETIRED", BRANCH, "Branches"),
    op(0xF104, "MISPREDICTED_BRANCH", MISPREDICTED, "Mispredicted branches"),
    op(0xF105, "TAKEN_BRANCH", TAKEN, "Taken branches"),
    op(0xF106, "MISPREDICTED_BRANCH_TAKEN", MISPREDICTED | TAKEN, "Mispredicted taken branches"),
    op(0xF107, "RETURNS", RETURN, "Returns"),
    op(0xF108, "MISPREDICTED_RETURNS", MISPREDICTED | RETURN, "Mispredicted returns"),
    op(0xF109, "RESYNC", RESYNCED, "Ops that restarted the pipeline").needs(RESYNC),
    op(0xF10A, "BR_ADDR", HAS_TARGET, "Branches with a known target")
        .locates(Sample::br_target).needs(BRANCH_TARGET),

    op(0xF200, "ALL_LOAD_STORE", ACCESS, "Loads and stores"),
    op(0xF201, "LOAD", LOAD, "Loads"),
    op(0xF202, "STORE", STORE, "Stores"),
    op(0xF203, "L1_DTLB_HITS", L1_TLB_HIT, "Accesses that hit the L1 TLB"),
    op(0xF204, "L1_DTLB_MISS_L2_DTLB_HIT", L2_TLB_HIT, "Accesses that hit only the L2 TLB")
        .needs(L2_TLB),
    op(0xF205, "L1_L2_DTLB_MISS", TLB_MISS, "Accesses that missed both TLBs").needs(L2_TLB),
    op(0xF206, "DATA_CACHE_MISS", L1_MISS, "Cacheable accesses that missed the L1 cache"),
    op(0xF207, "DATA_HITS", L1_HIT, "Cacheable accesses that hit the L1 cache"),
    op(0xF208, "MISALIGNED_DATA_ACC", MISALIGNED, "Misaligned accesses"),
    op(0xF209, "BANK_CONF_LOAD", LOAD_CONFLICT, "Bank conflicts of loads").needs(EARLY),
    op(0xF20A, "BANK_CONF_STORE", STORE_CONFLICT, "Bank conflicts of stores")
        .needs(STORE_BANK_CONFLICT),
    op(0xF20B, "FORWARD", FORWARDED, "Loads forwarded from a store").needs(FORWARDING),
    op(0xF20C, "CANCELLED", CANCELLED, "Loads whose forwarding was cancelled").needs(EARLY),
    op(0xF20D, "DCUC_MEM_ACC", UNCACHED, "Accesses to uncached memory"),
    op(0xF20E, "DCWC_MEM_ACC", WRITE_COMBINING, "Accesses to write-combining memory"),
    op(0xF20F, "LOCKED", LOCKED, "Locked accesses"),
    op(0xF210, "MAB_HIT", JOINED_MISS, "Misses that joined one already in flight"),
    op(0xF211, "L1_DTLB_4K", L1_TLB_HIT | SMALL_PAGE, "L1 TLB hits in a 4 KiB page"),
    op(0xF212, "L1_DTLB_2M", L1_TLB_HIT | LARGE_PAGE, "L1 TLB hits in a 2 MiB page"),
    op(0xF213, "L1_DTLB_1G", L1_TLB_HIT | HUGE_PAGE, "L1 TLB hits in a 1 GiB page")
        .needs(GIGABYTE_PAGES),
    op(0xF215, "L2_DTLB_4K", L2_TLB_HIT | SMALL_PAGE, "L2 TLB hits in a 4 KiB page").needs(L2_TLB),
    op(0xF216, "L2_DTLB_2M", L2_TLB_HIT | LARGE_PAGE, "L2 TLB hits in a 2 MiB page").needs(L2_TLB),
    op(0xF217, "L2_DTLB_1G", L2_TLB_HIT | HUGE_PAGE, "L2 TLB hits in a 1 GiB page")
        .needs(L2_TLB | GIGABYTE_PAGES),
    op(0xF219, "DC_LOAD_LAT", LOAD | L1_MISS, "Cycles that loads waited after an L1 miss")
        .sums(Sample::dc_miss_lat),
    op(0xF21A, "DC_LIN_ADDR", HAS_ADDRESS, "Accesses with a known virtual address")
        .locates(Sample::dc_lin_addr),
    op(0xF21B, "DC_PHY_ADDR", HAS_PHYSICAL_ADDRESS, "Accesses with a known physical address")
        .locates(Sample::dc_phys_addr),
    op(0xF21C, "DC_LD_RESYNC", LOAD_RESYNCED, "Loads that restarted the pipeline").needs(OP_DATA4),

    served(0xF240, "NB_LOCAL_ONLY", LOCAL, "Loads served beyond the core, in this node"),
    served(0xF241, "NB_REMOTE_ONLY", REMOTE, "Loads served by another node"),
    served(0xF242, "NB_LOCAL_L3", LOCAL | FROM_L3,
        "Loads served by the L3 cache or, from Zen 4, a core that shares it").needs(L3_SOURCE),
    served(0xF243, "NB_LOCAL_CACHE", LOCAL | FROM_CACHE,
        "Loads served by another cache in this node"),
    served(0xF244, "NB_REMOTE_CACHE", REMOTE | FROM_CACHE,
        "Loads served by a cache in another node"),
    served(0xF245, "NB_LOCAL_DRAM", LOCAL | FROM_DRAM, "Loads served by this node's DRAM"),
    served(0xF246, "NB_REMOTE_DRAM", REMOTE | FROM_DRAM, "Loads served by another node's DRAM"),
    served(0xF247, "NB_LOCAL_OTHER", LOCAL | FROM_IO, "Loads served by this node's I/O"),
    served(0xF248, "NB_REMOTE_OTHER", REMOTE | FROM_IO, "Loads served by another node's I/O"),
    served(0xF249, "NB_CACHE_MODIFIED", MODIFIED, "Loads of a line that another cache had modified")
        .needs(HIT_STATE),
    served(0xF24A, "NB_CACHE_OWNED", OWNED, "Loads of a line that another cache owned")
        .needs(HIT_STATE),
    served(0xF24B, "NB_LOCAL_CACHE_LAT", LOCAL | L1_MISS, "Cycles that loads waited for this node")
        .sums(Sample::dc_miss_lat),
    served(0xF24C, "NB_REMOTE_CACHE_LAT", REMOTE | L1_MISS,
        "Cycles that loads waited for another node")
        .sums(Sample::dc_miss_lat),

    op(NO_NUMBER, "LD_L2_HIT", LOAD | L1_MISS | L2_HIT,
        "Loads served by the L2 cache").needs(LATER),
    op(NO_NUMBER, "LD_L2_MISS", LOAD | L1_MISS | L2_MISS, "Loads that missed the L2 cache")
        .needs(LATER),
    op(NO_NUMBER, "LD_NVDIMM_HIT", FROM_PERSISTENT, "Loads served by persistent memory")
        .needs(ZEN4_EXTENSIONS),
    op(NO_NUMBER, "LD_EXT_MEM_HIT", FROM_EXTENSION, "Loads served by CXL memory")
        .needs(ZEN4_EXTENSIONS),
    op(NO_NUMBER, "LD_PEER_AGENT_MEM", FROM_PEER_AGENT,
        "Loads served by the memory of another kind of processor").needs(ZEN4_EXTENSIONS),
]);

type Text = &'static str;

const fn op(number: u16, name: Text, facts: Facts, description: Text) -> Event {
    Event {
        index: 0,
        number: if number == NO_NUMBER { None } else { Some(number) },
        name,
        description,
        facts: facts | IS_OP,
        needs: 0,
        measure: Measure::Count,
        value: |_| Some(1),
    }
}

const fn fetch(number: u16, name: Text, facts: Facts, description: Text) -> Event {
    Event { facts: facts | IS_FETCH, ..op(number, name, facts, description) }
}

/// An event that asks where a load was served.
const fn served(number: u16, name: Text, facts: Facts, description: Text) -> Event {
    op(number, name, facts, description).needs(REMOTE_NODE)
}

impl Event {
    const fn needs(self, traits: Traits) -> Self {
        Self { needs: self.needs | traits, ..self }
    }

    const fn sums(self, value: fn(&Sample) -> Option<u64>) -> Self {
        Self { measure: Measure::Sum, value, ..self }
    }

    const fn locates(self, value: fn(&Sample) -> Option<u64>) -> Self {
        Self { measure: Measure::Address, value, ..self }
    }
}

const fn indexed<const N: usize>(mut events: [Event; N]) -> [Event; N] {
    let mut index = 0;
    while index < N {
        events[index].index = index as u8;
        index += 1;
    }
    events
}
