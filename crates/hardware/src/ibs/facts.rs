//! A sample boiled down to one word, of which every pseudo event asks for some bits.
//! "Hit" and "miss" are separate facts, because a sample may have neither.

use super::op::{PAGE_1G, PAGE_2M, PAGE_4K};
use super::{Sample, Source, Unit};

pub(super) type Facts = u64;

macro_rules! number_facts {
    ($bit:expr;) => {};
    ($bit:expr; $name:ident $($rest:ident)*) => {
        pub(super) const $name: Facts = 1 << ($bit);
        number_facts!($bit + 1; $($rest)*);
    };
}

number_facts! { 0;
    IS_OP IS_FETCH
    // Of either unit.
    L1_TLB_HIT L2_TLB_HIT TLB_MISS SMALL_PAGE LARGE_PAGE HUGE_PAGE
    L1_HIT L1_MISS L2_HIT L2_MISS
    // Of fetches.
    KILLED ATTEMPTED COMPLETED INCOMPLETE HAS_LATENCY HAS_REFILL_LATENCY
    // Of ops.
    RESYNCED BRANCH MISPREDICTED TAKEN RETURN HAS_TARGET
    ACCESS LOAD STORE MISALIGNED LOAD_CONFLICT STORE_CONFLICT FORWARDED CANCELLED
    UNCACHED WRITE_COMBINING LOCKED JOINED_MISS HAS_ADDRESS HAS_PHYSICAL_ADDRESS LOAD_RESYNCED
    // Of loads that left the core.
    LOCAL REMOTE MODIFIED OWNED
    FROM_L3 FROM_CACHE FROM_DRAM FROM_IO FROM_PERSISTENT FROM_EXTENSION FROM_PEER_AGENT
}

/// How many of the low bits are in use.
pub(super) const FACT_BITS: u32 = FROM_PEER_AGENT.ilog2() + 1;

#[inline]
fn when(flag: Option<bool>, fact: Facts) -> Facts {
    either(flag, fact, 0)
}

#[inline]
fn either(flag: Option<bool>, if_set: Facts, if_clear: Facts) -> Facts {
    (Facts::from(flag == Some(true)) * if_set) | (Facts::from(flag == Some(false)) * if_clear)
}

#[inline]
fn present(value: Option<u64>, fact: Facts) -> Facts {
    Facts::from(value.is_some()) * fact
}

#[inline]
fn l1_tlb_miss(l1_miss: Option<bool>, l2_miss: Option<bool>) -> Facts {
    when(l1_miss, either(l2_miss, TLB_MISS, L2_TLB_HIT))
}

#[inline]
fn page(size: Option<u64>) -> Facts {
    let is = |known, fact| Facts::from(size == Some(known)) * fact;
    is(PAGE_4K, SMALL_PAGE) | is(PAGE_2M, LARGE_PAGE) | is(PAGE_1G, HUGE_PAGE)
}

impl Sample {
    pub(super) fn facts(&self) -> Facts {
        match self.unit() {
            Unit::Fetch => self.fetch_facts(),
            Unit::Op if self.is_access() => {
                self.op_facts() | self.access_facts() | self.source_facts()
            }
            Unit::Op => self.op_facts(),
        }
    }

    #[inline]
    fn fetch_facts(&self) -> Facts {
        IS_FETCH
            | either(self.fetch_killed(), KILLED, ATTEMPTED)
            | either(self.fetch_comp(), COMPLETED, INCOMPLETE)
            | when(self.fetch_phys_addr_valid(), either(self.l1_itlb_miss(), 0, L1_TLB_HIT))
            | l1_tlb_miss(self.l1_itlb_miss(), self.l2_itlb_miss())
            | page(self.fetch_page_size())
            | either(self.ic_miss(), L1_MISS, L1_HIT)
            | when(self.fetch_l2_miss(), L2_MISS)
            | present(self.fetch_lat(), HAS_LATENCY)
            | present(self.itlb_refill_lat(), HAS_REFILL_LATENCY)
    }

    #[inline]
    fn op_facts(&self) -> Facts {
        IS_OP
            | when(self.resync(), RESYNCED)
            | when(self.brn_ret(), BRANCH)
            | when(self.brn_misp(), MISPREDICTED)
            | when(self.brn_taken(), TAKEN)
            | when(self.brn_return(), RETURN)
            | present(self.br_target(), HAS_TARGET)
    }

    #[inline]
    fn access_facts(&self) -> Facts {
        ACCESS
            | when(self.ld_op(), LOAD)
            | when(self.st_op(), STORE)
            | either(self.dc_l1_tlb_miss(), 0, L1_TLB_HIT)
            | l1_tlb_miss(self.dc_l1_tlb_miss(), self.dc_l2_tlb_miss())
            | page(self.dc_page_size())
            | either(self.dc_miss(), L1_MISS, L1_HIT)
            | either(self.l2_miss(), L2_MISS, L2_HIT)
            | when(self.dc_mis_acc(), MISALIGNED)
            | when(self.dc_ld_bank_con(), LOAD_CONFLICT)
            | when(self.dc_st_bank_con(), STORE_CONFLICT)
            | when(self.dc_st_to_ld_fwd(), FORWARDED)
            | when(self.dc_st_to_ld_can(), CANCELLED)
            | when(self.dc_uc_mem_acc(), UNCACHED)
            | when(self.dc_wc_mem_acc(), WRITE_COMBINING)
            | when(self.dc_locked_op(), LOCKED)
            | when(self.dc_miss_no_mab_alloc(), JOINED_MISS)
            | when(self.ld_resync(), LOAD_RESYNCED)
            | present(self.dc_lin_addr(), HAS_ADDRESS)
            | present(self.dc_phys_addr(), HAS_PHYSICAL_ADDRESS)
    }

    #[inline]
    fn source_facts(&self) -> Facts {
        if self.data_src().is_none() {
            return 0;
        }
        let source = self.source().map_or(0, |source| match source {
            Source::L3 => FROM_L3,
            Source::LocalCache | Source::RemoteCache => FROM_CACHE,
            Source::Dram => FROM_DRAM,
            Source::Io => FROM_IO,
            Source::LongLatencyMemory => FROM_PERSISTENT,
            Source::ExtensionMemory => FROM_EXTENSION,
            Source::PeerAgentMemory => FROM_PEER_AGENT,
        });
        source
            | either(self.is_remote(), REMOTE, LOCAL)
            | either(self.cache_hit_owned(), OWNED, MODIFIED)
    }
}
