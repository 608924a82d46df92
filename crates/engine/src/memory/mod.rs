//! The memory access of a sample, whatever made the sample, and what lies at its address.

mod access;
mod data;
mod recent;
mod times;

pub use access::Access;
pub(crate) use recent::Recent;

/// The size in bytes on every x86 CPU and on most arm64 ones.
pub const CACHE_LINE: u64 = 64;
pub(crate) use times::AccessTimes;
