//! The columns of the overview.

use skidless_hardware::ibs::{Sample, Unit};

/// A mean over the samples that have a value.
pub struct Metric {
    /// For programs.
    pub name: &'static str,
    /// For people.
    pub title: &'static str,
    /// Whether its values are 0 and 1. Otherwise they are cycles.
    pub is_rate: bool,
    pub(super) read: fn(&Sample) -> Option<u64>,
}

macro_rules! metrics {
    ($($name:literal, $title:literal, $is_rate:literal, $read:expr;)*) => {
        [$(Metric {
            name: $name,
            title: $title,
            is_rate: $is_rate,
            read: |sample| {
                let read: fn(&Sample) -> Option<_> = $read;
                read(sample).map(u64::from)
            },
        }),*]
    };
}

/// How many metrics each unit has.
pub(super) const COUNT: usize = 7;

static OF_OPS: [Metric; COUNT] = metrics! {
    "l1_miss", "L1 miss", true, Sample::dc_miss;
    "l2_miss", "L2 miss", true, |op| Some(op.l2_miss()? & op.dc_miss()?);
    "dtlb_miss", "TLB miss", true, Sample::dc_l1_tlb_miss;
    "dtlb_walk", "Page walk", true, |op| Some(op.dc_l2_tlb_miss()? & op.dc_l1_tlb_miss()?);
    "mispredict", "Mispredict", true, Sample::brn_misp;
    "miss_latency", "Miss latency", false, Sample::dc_miss_lat;
    "tag_to_retire", "Tag to retire", false, Sample::tag_to_ret;
};

static OF_FETCHES: [Metric; COUNT] = metrics! {
    "op_cache_miss", "Op cache miss", true, |fetch| attempted(fetch)?.fetch_oc_miss();
    "icache_miss", "L1 miss", true, |fetch| attempted(fetch)?.ic_miss();
    "fetch_l2_miss", "L2 miss", true, Sample::fetch_l2_miss;
    "itlb_miss", "TLB miss", true, |fetch| attempted(fetch)?.l1_itlb_miss();
    "itlb_walk", "Page walk", true, |it| Some(attempted(it)?.l1_itlb_miss()? & it.l2_itlb_miss()?);
    "aborted", "Aborted", true, |fetch| Some(!attempted(fetch)?.fetch_comp()?);
    "fetch_latency", "Latency", false, |fetch| attempted(fetch)?.fetch_lat();
};

/// A killed fetch reached neither a TLB nor a cache, so it did not hit either.
fn attempted(fetch: &Sample) -> Option<&Sample> {
    (!fetch.fetch_killed()?).then_some(fetch)
}

impl Metric {
    pub fn of(unit: Unit) -> &'static [Self] {
        match unit {
            Unit::Op => &OF_OPS,
            Unit::Fetch => &OF_FETCHES,
        }
    }
}
