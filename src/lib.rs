//! The library of skidless, a precise sampling profiler for Linux.
//!
//! A [`Recording`] is a file that `skidless record` or `perf record` wrote. Its [`Sample`]s come in
//! order of time, and each has a [`Stack`] and any [`Field`] that `skidless list fields` shows.
//!
//! ```
//! # let _folder = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/recording.rs"));
//! use skidless::{Field, Filter, Recording};
//!
//! let recording = Recording::open("perf.data")?;
//! let (slow, comm) = (Filter::new("weight > 200")?, Field::new("comm")?);
//! let mut threads = Vec::new();
//! let findings = recording.samples().filter(&slow).for_each(|sample| {
//!     threads.extend(sample.get(&comm).map(|name| name.to_string()));
//! })?;
//! assert_eq!(threads, ["server", "server"]);
//! for finding in findings {
//!     eprintln!("warning: {finding}");
//! }
//! # Ok::<(), skidless::Error>(())
//! ```
//!
//! [`hardware`] decodes Intel PEBS buffers and AMD IBS registers. It needs neither `std` nor an
//! allocator, and is also the crate `skidless-hardware`. The other `skidless-*` crates are internal.

#![deny(missing_docs, missing_debug_implementations)]

mod library;

pub use library::{
    Error, ErrorKind, Field, Filter, Finding, Frame, Recording, Sample, Samples, Stack, Value,
};
pub use skidless_hardware as hardware;
