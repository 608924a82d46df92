//! The memory access of a sample, whatever made the sample, and what lies at its address.

mod access;
mod data;

pub use access::Access;

/// The size in bytes on every x86 CPU and on most arm64 ones.
pub const CACHE_LINE: u64 = 64;
