//! From batches of records to files.

mod binaries;
mod destination;
mod duplicates;
mod features;
mod history;
mod lane;
mod scribe;
mod sieve;

pub(crate) use destination::Destination;
pub(crate) use duplicates::Duplicates;
pub(crate) use features::describe_run;
pub(crate) use lane::{Progress, Stream, run_lane};
pub(crate) use scribe::{Account, Header, Scribe};
pub(crate) use sieve::{Filter, Sieve, Tally};
