//! The perf.data format. Internal to skidless: nothing here is a stable interface.
//!
//! [`Reader`] turns every form of a recording into runs of whole little-endian records, which
//! [`Record`], [`Sample`] and [`SideBand`] borrow and decode. [`Writer`] goes the other way.
//!
//! The crate linux-perf-data also reads the format. It copies and sorts every record on one thread,
//! and cannot write.

mod attr;
mod cursor;
mod error;
mod events;
mod features;
mod flags;
mod read;
mod record;
mod sample;
pub mod tracing;
mod write;

pub use attr::{Attr, EventType};
pub use cursor::Words;
pub use error::{Error, Malformed};
pub use events::{Event, Events};
pub use features::{BuildId, ClockData, Compression, CpuCount, Features, Group, PmuCaps, topology};
pub use flags::{AttrFlags, BranchFilter, ReadFormat, SampleType};
pub use read::{Chunk, Damage, Metadata, Reader, Sequential, Skipped, Storage, expansion_limit};
pub use record::{
    CpuMode, FileIdentity, Misc, Mmap, Note, Record, RecordType, Records, SideBand, Task, Trailer,
};
pub use sample::{
    Branch, BranchFlags, BranchStack, Callchain, ChainEntry, Counter, Counters, Layout, Part,
    RegisterAbi, Registers, Sample, Weight,
};
pub use write::*;
