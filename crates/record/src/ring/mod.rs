//! The queue between the kernel's interrupt handlers and us.

mod dumps;
mod mapping;
mod reader;
mod set;
mod side_band;
#[cfg(test)]
mod tests;

pub(crate) use dumps::{has_large_dumps, kept_size};
pub(crate) use mapping::Ring;
pub(crate) use set::{Rings, largest_ring, ring_for_ticks};
pub(crate) use side_band::SideBandRings;
