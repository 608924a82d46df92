//! What `record --heap` knows of a heap (internal to skidless).
//!
//! ```text
//! preloaded library -> a ring for each thread -> log -> replay -> the site at an address and a time
//!                                                          `-> samples of alloc-bytes and live-bytes
//! ```

mod event;
mod log;
mod map;
pub mod protocol;
mod reader;
mod replay;

pub use event::{Bytes, site_in, word_for};
pub use log::{Chunk, Code};
pub use reader::take_words;
pub use replay::{Allocations, Life, Moment, Replay, Touch};

/// The shared library that is preloaded. It is empty on processors other than x86-64 and arm64.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
