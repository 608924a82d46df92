//! The fields of a fetch sample, and when each is valid.

use super::Sample;
use super::cpu::*;
use super::field::{Field, Kind, fields};
use super::op::{PAGE_1G, PAGE_2M, PAGE_4K};
use crate::words::{bit, bits, nonzero};

const CONTROL: usize = 0;
const LINEAR_ADDRESS: usize = 1;
const PHYSICAL_ADDRESS: usize = 2;
const EXTENDED_CONTROL: usize = 3;

fields! { FETCH, fetch;
    /// The fetch control register.
    fetch_ctl: Register [] = fetch.registers[CONTROL];
    /// The extended fetch control register.
    fetch_extd_ctl: Register [FETCH_EXTENDED] = fetch.registers().get(EXTENDED_CONTROL).copied();

    /// The period that the fetch counter was set to.
    fetch_max_cnt: Count [] = bits(fetch.registers[CONTROL], 0, 15) << 4;
    /// The fetch counter when it was read.
    fetch_cnt: Count [] = bits(fetch.registers[CONTROL], 16, 31) << 4;
    /// The low 4 bits of the fetch counter are randomised.
    rand_en: Flag [] = fetch.flag(57);
    /// The hardware dropped fetches that did not miss the L3 cache.
    fetch_l3_miss_only: Flag [ZEN4_EXTENSIONS] = fetch.flag(59);

    /// The virtual address that was fetched.
    fetch_lin_addr: Address [] = fetch.registers[LINEAR_ADDRESS];
    /// The physical address that was fetched, which Linux hides from unprivileged users.
    fetch_phys_addr: Address [] =
        fetch.flag(52).then_some(fetch.registers[PHYSICAL_ADDRESS]).and_then(nonzero);
    /// The fetch's address was translated.
    fetch_phys_addr_valid: Flag [] = fetch.flag(52);
    /// The fetched bytes reached the decoder, possibly on a wrong path.
    fetch_comp: Flag [] = fetch.flag(50);
    /// The fetch was dropped before it reached the TLB or the cache.
    fetch_killed: Flag [] = !fetch.flag(50) && !fetch.flag(52)
        && ![fetch.ic_miss(), fetch.l1_itlb_miss(), fetch.l2_itlb_miss()].contains(&Some(true));
    /// Cycles until the fetch completed or was abandoned.
    fetch_lat: Count [] = fetch.if_reported(bits(fetch.registers[CONTROL], 32, 47));

    /// The fetch missed the L1 instruction TLB.
    l1_itlb_miss: Flag [] = fetch.if_reported(fetch.flag(55));
    /// The fetch missed the L2 instruction TLB.
    l2_itlb_miss: Flag [] = fetch.if_reported(fetch.flag(56));
    /// The size in bytes of the code's page, as the TLB holds it.
    fetch_page_size: Count [] = fetch.flag(52).then(|| fetch.code_page_size()).flatten();
    /// Cycles taken to refill the L1 instruction TLB.
    itlb_refill_lat: Count [FETCH_EXTENDED] =
        fetch.fetch_extd_ctl().and_then(|control| fetch.if_reported(bits(control, 0, 15)));

    /// The fetch missed the op cache.
    fetch_oc_miss: Flag [ZEN4_EXTENSIONS] = fetch.if_reported(fetch.flag(60));
    /// The fetch missed the L1 instruction cache.
    ic_miss: Flag [IC_MISS] = fetch.if_reported(fetch.flag(51));
    /// The completed fetch missed the L2 cache.
    fetch_l2_miss: Flag [FROM_EXCAVATOR] =
        fetch.if_reported(fetch.flag(58)).filter(|_| fetch.flag(50));
    /// The fetch missed the L3 cache.
    fetch_l3_miss: Flag [ZEN4_EXTENSIONS] = fetch.if_reported(fetch.flag(61));
}

impl Sample {
    #[inline]
    fn flag(&self, number: u32) -> bool {
        bit(self.registers[CONTROL], number)
    }

    /// Zen 6 tells little about a fetch whose address was not translated.
    #[inline]
    fn if_reported<T>(&self, value: T) -> Option<T> {
        (self.flag(52) || !self.has(FROM_ZEN6)).then_some(value)
    }

    #[inline]
    fn code_page_size(&self) -> Option<u64> {
        // Erratum 1347.
        let sizes: &[u64] = match self.has(MILAN_ERRATA) {
            true => &[PAGE_4K, 4 * PAGE_4K, PAGE_2M, PAGE_1G],
            false => &[PAGE_4K, PAGE_2M, PAGE_1G],
        };
        sizes.get(bits(self.registers[CONTROL], 53, 54) as usize).copied()
    }
}
