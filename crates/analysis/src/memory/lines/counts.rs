//! Accesses, counted by what served them.

use std::ops::{AddAssign, Index};

use skidless_engine::memory::Access;
use skidless_pmu::sample::{DataSource, Level, Operation, Snoop};

macro_rules! counters {
    ($($counter:ident $name:literal $about:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter { $(#[doc = $about] $counter),* }

        impl Counter {
            pub const ALL: &[Self] = &[$(Self::$counter),*];

            /// Stable, for programs.
            pub fn name(self) -> &'static str {
                match self { $(Self::$counter => $name),* }
            }

            pub fn about(self) -> &'static str {
                match self { $(Self::$counter => $about),* }
            }
        }
    };
}

counters! {
    Samples "samples" "Accesses",
    Loads "loads" "Loads",
    Stores "stores" "Stores",
    OfUnknownKind "loads_or_stores" "Not known to be a load or a store",
    WithoutAddress "without_address" "Without an address, and not counted below",
    WithSource "with_source" "With a data source",
    Locked "locked" "Locked",
    Blocked "blocked" "Blocked by an earlier store",
    L1Hits "l1_hit" "Loads that hit L1",
    FillBufferHits "fill_buffer_hit" "Loads that hit a fill buffer",
    L2Hits "l2_hit" "Loads that hit L2",
    LastLevelHits "llc_hit" "Loads that hit the last-level cache, unmodified",
    LocalHitm "local_hitm" "Loads of a line that a local core had modified (HITM)",
    RemoteHitm "remote_hitm" "Loads of a line that a remote core had modified (HITM)",
    RemoteHits "remote_hit" "Loads that hit a remote cache, unmodified",
    LocalDram "local_dram" "Loads from local memory",
    RemoteDram "remote_dram" "Loads from remote memory",
    OtherLoads "other_loads" "Loads from elsewhere, or from an unknown level",
    Peer "peer" "Loads that a peer's cache answered",
    StoreHits "store_l1_hit" "Stores that hit L1",
    StoreMisses "store_l1_miss" "Stores that missed L1",
}

impl Counter {
    pub fn needs_source(self) -> bool {
        self as usize > Self::WithSource as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; Counter::ALL.len()]);

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}

impl Counts {
    pub fn hitm(&self) -> u64 {
        self[Counter::LocalHitm] + self[Counter::RemoteHitm]
    }

    pub(super) fn add(&mut self, access: &Access) {
        each_counter(access, |counter| self.0[counter as usize] += 1);
    }
}

/// Calls `count` with each counter that the access belongs to.
#[inline]
pub(super) fn each_counter(access: &Access, mut count: impl FnMut(Counter)) {
    count(Counter::Samples);
    count(match access.operation {
        Some(Operation::Load) => Counter::Loads,
        Some(Operation::Store) => Counter::Stores,
        _ => Counter::OfUnknownKind,
    });
    let source = match (access.address, access.source) {
        (None, _) => return count(Counter::WithoutAddress),
        (_, None) => return,
        (_, Some(source)) => source,
    };
    let is_load = access.operation == Some(Operation::Load);
    let is_store = access.operation == Some(Operation::Store);
    let counters = [
        Some(Counter::WithSource),
        (source.locked() == Some(true)).then_some(Counter::Locked),
        source.blocked().map(|_| Counter::Blocked),
        is_load.then(|| server_of_load(source)),
        (is_load && source.snoop() == Some(Snoop::Peer)).then_some(Counter::Peer),
        is_store.then(|| outcome_of_store(source)).flatten(),
    ];
    counters.into_iter().flatten().for_each(count);
}

/// Older Intel cores say whether a store hit L1. Newer ones, and IBS, name the level that served it.
fn outcome_of_store(source: DataSource) -> Option<Counter> {
    match source.level()? {
        Level::L0 | Level::L1 if source.hit()? => Some(Counter::StoreHits),
        Level::Io | Level::Uncached => None,
        _ => Some(Counter::StoreMisses),
    }
}

fn server_of_load(source: DataSource) -> Counter {
    let level = source.level().filter(|_| source.hit() != Some(false));
    let is_modified = source.snoop() == Some(Snoop::HitModified);
    match (level, source.remote() == Some(true)) {
        (_, true) if is_modified => Counter::RemoteHitm,
        (_, false) if is_modified => Counter::LocalHitm,
        (Some(Level::Ram | Level::PersistentMemory | Level::Cxl), true) => Counter::RemoteDram,
        (Some(Level::Ram | Level::PersistentMemory | Level::Cxl), false) => Counter::LocalDram,
        (None | Some(Level::Io | Level::Uncached | Level::MemorySideCache), _) => {
            Counter::OtherLoads
        }
        (_, true) => Counter::RemoteHits,
        (Some(Level::L0 | Level::L1), _) => Counter::L1Hits,
        (Some(Level::FillBuffer | Level::L2MissBuffer), _) => Counter::FillBufferHits,
        (Some(Level::L2), _) => Counter::L2Hits,
        (Some(Level::L3 | Level::L4 | Level::AnyCache), _) => Counter::LastLevelHits,
    }
}
