//! Decoders for the records that x86 processors write when they sample precisely.
//!
//! - [`pebs`] reads Intel's PEBS records and drains a debug-store buffer.
//! - [`ibs`] reads AMD's IBS registers and evaluates the catalogue of pseudo events over them.
//!
//! The crate needs neither the standard library nor an allocator, never asks the machine that it
//! runs on, and does not panic on any input. What the hardware did not supply is `None`, not zero.
//!
//! The PEBS decoder is tested on records built from the documented layouts, and the IBS decoder
//! also on register values published from real machines. Neither has run against live hardware.

#![no_std]
#![deny(missing_docs)]

mod data_source;
pub mod ibs;
pub mod pebs;
mod words;
