//! The memory access of a sample, whatever made the sample, and what lies at its address.

mod access;
mod data;
mod recent;
mod times;
mod types;

pub use access::Access;
pub(crate) use recent::Recent;
pub use types::DataNames;

/// The size in bytes on every x86 CPU and on most arm64 ones.
pub const CACHE_LINE: u64 = 64;
pub(crate) use times::AccessTimes;
