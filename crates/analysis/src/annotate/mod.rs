//! Functions, instruction by instruction or line by line, with the samples that fell on each.

mod causes;
mod counts;
mod limits;
mod listing;
mod sources;

pub use counts::{Function, Hits, Sampled, UnknownFunction, greatest_percent};
pub use listing::{Annotation, Annotator, Detail, Line};
pub use sources::Sources;
