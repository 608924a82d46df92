//! The library of skidless, a precise sampling profiler for Linux.
//!
//! [`hardware`] decodes Intel PEBS buffers and AMD IBS registers. It needs neither `std` nor an
//! allocator, and is also the crate `skidless-hardware`. The other `skidless-*` crates are internal.

#![deny(missing_docs)]

pub use skidless_hardware as hardware;
