//! Value profiles: what functions are called with.

mod origins;

pub use origins::origin_findings;
