//! The fields of an op sample, and when each is valid.

use super::Sample;
use super::cpu::*;
use super::field::{Field, Kind, fields};
use crate::words::{bit, bits, nonzero};

const CONTROL: usize = 0;
const RIP: usize = 1;
const DATA: usize = 2;
const DATA2: usize = 3;
const DATA3: usize = 4;
const LINEAR_ADDRESS: usize = 5;
const PHYSICAL_ADDRESS: usize = 6;
const FIRST_OPTIONAL: usize = 7;

/// The code in `data_src` for memory-mapped I/O, the one source that an uncached load can have.
const IO_SOURCE: u64 = 7;

pub(super) const PAGE_4K: u64 = 1 << 12;
pub(super) const PAGE_2M: u64 = 1 << 21;
pub(super) const PAGE_1G: u64 = 1 << 30;

fields! { OP, op;
    /// The op control register.
    op_ctl: Register [] = op.registers[CONTROL];
    /// The first op data register: retirement and branches.
    op_data: Register [] = op.registers[DATA];
    /// The second op data register: the source of a load's data.
    op_data2: Register [] = op.registers[DATA2];
    /// The third op data register: loads and stores.
    op_data3: Register [] = op.registers[DATA3];
    /// The fourth op data register.
    op_data4: Register [OP_DATA4] =
        op.registers().get(FIRST_OPTIONAL + usize::from(op.has(BRANCH_TARGET))).copied();

    /// The period that the op counter was set to.
    op_max_cnt: Count [] = (op.control(0, 15) << 4)
        + if op.has(LONG_PERIOD) { op.control(20, 26) << 20 } else { 0 };
    /// The op counter when it was read; its low 7 bits are random.
    op_cur_cnt: Count [OP_COUNTER] = op.control(32, 58);
    /// The period counts dispatched ops, not cycles.
    cnt_ctl: Flag [COUNTS_OPS] = bit(op.registers[CONTROL], 19);
    /// The hardware dropped ops that did not miss the L3 cache.
    op_l3_miss_only: Flag [ZEN4_EXTENSIONS] = bit(op.registers[CONTROL], 16);
    /// The latency, in cycles, below which the hardware dropped loads.
    ld_lat_threshold: Count [LATENCY_FILTER] =
        bit(op.registers[CONTROL], 63).then(|| (op.control(59, 62) + 1) * 128);

    /// The address of the op's instruction.
    rip: Address [] = (op.rip_invalid() != Some(true)).then_some(op.registers[RIP]);
    /// The hardware could not tell the address of the op's instruction.
    rip_invalid: Flag [RIP_INVALID] = op.data(38);
    /// Cycles from the op's completion to its retirement.
    comp_to_ret: Count [] = bits(op.registers[DATA], 0, 15);
    /// Cycles from the op's tagging to its retirement.
    tag_to_ret: Count [] = bits(op.registers[DATA], 16, 31);
    /// The op came from microcode.
    microcode: Flag [FROM_EXCAVATOR] = op.data(40);
    /// The op restarted the pipeline.
    resync: Flag [RESYNC] = op.data(32);

    /// The op is a retired branch.
    brn_ret: Flag [] = op.data(37);
    /// The branch was mispredicted.
    brn_misp: Flag [] = op.if_branch(op.data(36));
    /// The branch was taken.
    brn_taken: Flag [] = op.if_branch(op.data(35));
    /// The branch is a return.
    brn_return: Flag [] = op.if_branch(op.data(34));
    /// The branch is a return that was mispredicted.
    misp_return: Flag [RESYNC] = op.if_branch(op.data(33));
    /// The op is a branch fused with the instruction before it.
    brn_fuse: Flag [FUSED_BRANCH] = op.data(39);
    /// Where the branch went.
    br_target: Address [BRANCH_TARGET] =
        op.if_branch(op.registers[FIRST_OPTIONAL]).and_then(nonzero);

    /// The op loads from memory.
    ld_op: Flag [] = op.data3(0);
    /// The op stores to memory.
    st_op: Flag [] = op.data3(1);
    /// The op is a software prefetch.
    sw_pf: Flag [LATER] = op.data3(21);
    /// The virtual address of the data.
    dc_lin_addr: Address [] = op.has_linear_address().then_some(op.registers[LINEAR_ADDRESS]);
    /// The physical address of the data, which Linux hides from unprivileged users.
    dc_phys_addr: Address [] =
        op.has_physical_address().then_some(op.registers[PHYSICAL_ADDRESS]).and_then(nonzero);
    /// The size of the access in bytes.
    mem_width: Count [LATER] = op.if_access(bits(op.registers[DATA3], 22, 25))
        .and_then(nonzero).map(|exponent| 1 << (exponent - 1));
    /// The access crossed an alignment boundary of the cache.
    dc_mis_acc: Flag [] = op.access_flag(8);
    /// The load had a bank conflict.
    dc_ld_bank_con: Flag [EARLY] = op.access_flag(9);
    /// The store had a bank conflict.
    dc_st_bank_con: Flag [STORE_BANK_CONFLICT] = op.access_flag(10);
    /// The load's data was forwarded from a store.
    dc_st_to_ld_fwd: Flag [FORWARDING] = op.data3(0).then(|| op.data3(11));
    /// Forwarding from a store to the load was cancelled.
    dc_st_to_ld_can: Flag [EARLY] = op.data3(0).then(|| op.data3(12));
    /// The access was to write-combining memory.
    dc_wc_mem_acc: Flag [] = op.access_flag(13);
    /// The access was to uncached memory, so it neither hit nor missed.
    dc_uc_mem_acc: Flag [] = op.access_flag(14);
    /// The access was locked.
    dc_locked_op: Flag [] = op.access_flag(15);
    /// The access was a streaming store.
    strm_st: Flag [SOCKET_AND_STREAMING] = op.if_access(bit(op.registers[DATA2], 8));
    /// The load restarted the pipeline.
    ld_resync: Flag [OP_DATA4] = op.op_data4().and_then(|data| op.if_access(bit(data, 0)));

    /// The access missed the L1 data TLB.
    dc_l1_tlb_miss: Flag [] = op.tlb_flag(2);
    /// The access missed the L2 data TLB.
    dc_l2_tlb_miss: Flag [L2_TLB] = op.tlb_flag(3);
    /// The L1 data TLB held the address in a 2 MiB page.
    dc_l1_tlb_hit_2m: Flag [PAGE_SIZE_FLAGS] = op.tlb_flag(4);
    /// The L1 data TLB held the address in a 1 GiB page.
    dc_l1_tlb_hit_1g: Flag [PAGE_SIZE_FLAGS GIGABYTE_PAGES] = op.tlb_flag(5);
    /// The L2 data TLB held the address in a 2 MiB page.
    dc_l2_tlb_hit_2m: Flag [PAGE_SIZE_FLAGS L2_TLB] = op.tlb_flag(6);
    /// The L2 data TLB held the address in a 1 GiB page.
    dc_l2_tlb_hit_1g: Flag [PAGE_SIZE_FLAGS L2_TLB GIGABYTE_PAGES] = op.tlb_flag(19);
    /// The size in bytes of the data's page, as the TLB holds it.
    dc_page_size: Count [] = op.page_size();
    /// Cycles taken to refill the L1 data TLB.
    tlb_refill_lat: Count [LATER] = op.if_access(bits(op.registers[DATA3], 48, 63))
        .filter(|_| op.data3(18) || !op.has(FROM_ZEN4));

    /// The access missed the L1 data cache.
    dc_miss: Flag [] = op.is_cached().then(|| op.data3(7));
    /// The miss joined one that was already in flight.
    dc_miss_no_mab_alloc: Flag [] = op.is_cached().then(|| op.data3(16));
    /// Cycles from a load's L1 miss to the arrival of its data.
    dc_miss_lat: Count [] = op.is_missed_load().then(|| bits(op.registers[DATA3], 32, 47));
    /// The access missed the L2 cache.
    l2_miss: Flag [LATER] = (op.is_cached() && !op.has_erratum_1293()).then(|| op.data3(20));
    /// Memory requests in flight when the line was filled.
    open_mem_reqs: Count [LATER] =
        (op.is_cached() && !op.has_erratum_1293()).then(|| bits(op.registers[DATA3], 26, 31));

    /// The CPU's code for what served a load that missed the core's own caches.
    data_src: Count [] = op.source_code();
    /// The load was served from another node.
    rmt_node: Flag [REMOTE_NODE] = op.source_code().map(|_| bit(op.registers[DATA2], 4));
    /// The load was served from another socket.
    rmt_socket: Flag [SOCKET_AND_STREAMING] = op.source_code().map(|_| bit(op.registers[DATA2], 9));
    /// The cache that served the load held the line as owned, not as modified.
    cache_hit_owned: Flag [HIT_STATE] = op.source_code()
        .filter(|&code| code == 2 || (op.has(ZEN4_EXTENSIONS) && matches!(code, 1 | 5)))
        .map(|_| bit(op.registers[DATA2], 5));
}

impl Sample {
    #[inline]
    fn control(&self, first: u32, last: u32) -> u64 {
        bits(self.registers[CONTROL], first, last)
    }

    #[inline]
    fn data(&self, number: u32) -> bool {
        bit(self.registers[DATA], number)
    }

    #[inline]
    fn data3(&self, number: u32) -> bool {
        bit(self.registers[DATA3], number)
    }

    #[inline]
    fn if_branch<T>(&self, value: T) -> Option<T> {
        self.data(37).then_some(value)
    }

    /// Whether this is an op that loads or stores.
    #[inline]
    pub(super) fn is_access(&self) -> bool {
        self.has(OP) && (self.data3(0) || self.data3(1))
    }

    #[inline]
    fn if_access<T>(&self, value: T) -> Option<T> {
        self.is_access().then_some(value)
    }

    #[inline]
    fn access_flag(&self, number: u32) -> Option<bool> {
        self.if_access(self.data3(number))
    }

    #[inline]
    fn is_cached(&self) -> bool {
        self.dc_uc_mem_acc() == Some(false)
    }

    #[inline]
    fn is_missed_load(&self) -> bool {
        self.data3(0) && self.dc_miss() == Some(true)
    }

    #[inline]
    fn has_linear_address(&self) -> bool {
        self.touches_memory() && self.data3(17)
    }

    #[inline]
    fn has_physical_address(&self) -> bool {
        self.touches_memory() && self.data3(18) && (self.data3(17) || !self.has(FROM_ZEN4))
    }

    #[inline]
    fn touches_memory(&self) -> bool {
        self.is_access() || self.sw_pf() == Some(true)
    }

    #[inline]
    fn tlb_flag(&self, number: u32) -> Option<bool> {
        let valid = self.data3(17) && (self.data3(18) || !self.has(PAGE_SIZE_FIELD));
        self.access_flag(number).filter(|_| valid)
    }

    #[inline]
    fn page_size(&self) -> Option<u64> {
        let l1_miss = self.dc_l1_tlb_miss()?;
        if self.has(PAGE_SIZE_FIELD) {
            let code = bits(self.registers[DATA3], 4, 5);
            let size = [PAGE_4K, PAGE_2M, PAGE_1G].get(code as usize).copied();
            return size.filter(|&size| size != PAGE_1G || self.has(GIGABYTE_PAGES));
        }
        let (large, huge) = match l1_miss {
            false => (self.dc_l1_tlb_hit_2m()?, self.dc_l1_tlb_hit_1g()),
            true if self.dc_l2_tlb_miss()? => return None,
            true => (self.dc_l2_tlb_hit_2m()?, self.dc_l2_tlb_hit_1g()),
        };
        match (large, huge == Some(true)) {
            (false, false) => Some(PAGE_4K),
            (false, true) => Some(PAGE_1G),
            (true, true) if l1_miss => None,
            (true, _) => Some(PAGE_2M),
        }
    }

    /// The erratum spoils the second data register, `l2_miss` and `open_mem_reqs`.
    #[inline]
    fn has_erratum_1293(&self) -> bool {
        self.has(MILAN_ERRATA) && (self.data3(21) || self.data3(16))
    }

    #[inline]
    fn source_code(&self) -> Option<u64> {
        if !self.data3(0) || self.has_erratum_1293() {
            return None;
        }
        let high = if self.has(ZEN4_EXTENSIONS) { bits(self.registers[DATA2], 6, 7) } else { 0 };
        let code = nonzero(high << 3 | bits(self.registers[DATA2], 0, 2))?;
        let valid = match self.dc_miss() {
            Some(missed_l1) => missed_l1 && self.l2_miss() != Some(false),
            None => code == IO_SOURCE,
        };
        valid.then_some(code)
    }
}
