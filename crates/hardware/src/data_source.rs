//! The parts of Linux's `perf_mem_data_src` word, into which both vendors' sources translate.
//! A word is the union of one value from each group.

pub const LOAD: u64 = 1 << 1;
pub const STORE: u64 = 1 << 2;

// A level is given twice: as an older flag and as a number.
pub const HIT: u64 = 1 << 6;
pub const MISS: u64 = 1 << 7;
pub const LEVEL_UNKNOWN: u64 = 1 << 5 | 15 << 33;
pub const L1: u64 = 1 << 8 | 1 << 33;
pub const FILL_BUFFER: u64 = 1 << 9 | 12 << 33;
pub const L2: u64 = 1 << 10 | 2 << 33;
pub const L3: u64 = 1 << 11 | 3 << 33;
pub const LOCAL_RAM: u64 = 1 << 12 | 13 << 33;
pub const REMOTE_RAM: u64 = 1 << 13 | 13 << 33 | REMOTE;
pub const L3_OR_NEAR_CACHE: u64 = 1 << 11 | 1 << 15 | 11 << 33;
pub const NEAR_CACHE: u64 = 1 << 15 | 11 << 33 | REMOTE;
pub const FAR_CACHE: u64 = 1 << 16 | 11 << 33 | REMOTE;
pub const IO: u64 = 1 << 17 | 10 << 33;
pub const UNCACHED: u64 = 1 << 18 | 8 << 33;
pub const CXL: u64 = 9 << 33;
pub const PERSISTENT_MEMORY: u64 = 14 << 33;

pub const REMOTE: u64 = 1 << 37;
pub const SAME_NODE: u64 = 1 << 43;
pub const OTHER_NODE: u64 = 2 << 43;

pub const SNOOP_UNKNOWN: u64 = 1 << 19;
pub const SNOOP_NONE: u64 = 1 << 20;
pub const SNOOP_HIT: u64 = 1 << 21;
pub const SNOOP_MISS: u64 = 1 << 22;
pub const SNOOP_HIT_MODIFIED: u64 = 1 << 23;

pub const LOCK_UNKNOWN: u64 = 1 << 24;
pub const LOCKED: u64 = 1 << 25;

pub const TLB_UNKNOWN: u64 = 1 << 26;
pub const TLB_HIT: u64 = 1 << 27;
pub const TLB_MISS: u64 = 1 << 28;
pub const TLB_L1: u64 = 1 << 29;
pub const TLB_L2: u64 = 1 << 30;
