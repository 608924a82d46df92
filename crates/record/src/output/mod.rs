//! From batches of records to files.

mod binaries;
mod cache;
mod destination;
mod duplicates;
mod features;
mod filter;
mod generated;
mod history;
mod recent;
mod rotation;
mod sink;
mod stream;
mod writer;

pub(crate) use cache::SampledPages;
pub(crate) use destination::Destination;
pub(crate) use duplicates::Duplicates;
pub(crate) use features::describe_run;
pub(crate) use filter::{SampleCounts, SampleFilter};
pub(crate) use generated::GeneratedCode;
pub use recent::{Recent, Snapshot};
pub(crate) use rotation::{Outcome, needs_samples};
pub(crate) use stream::{Progress, Stream, drain_to_file};
pub(crate) use writer::{Header, WriterThread, Written};
