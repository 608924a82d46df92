//! The perf.data format (internal to skidless).

mod attr;
mod flags;

pub use attr::{Attr, EventType};
pub use flags::{AttrFlags, BranchFilter, ReadFormat, SampleType};
