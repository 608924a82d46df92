//! Rings that lose nothing when perf is scheduled late.

use crate::machine::is_root;

/// A flag for `perf record`, whose default ring holds only 15 stack dumps of 32 KiB.
/// Empty where so much memory may not be locked for each CPU.
pub fn large_rings() -> &'static str {
    let has_few_cpus = std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() <= 64);
    if is_root() && has_few_cpus { "--mmap-pages=16M" } else { "" }
}
