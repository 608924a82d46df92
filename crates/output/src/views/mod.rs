//! A view turns the result of an analysis into a `Document`. Those in [`ALL`] are offered by the
//! browser and the page whenever they suit the recording.

pub mod arrangement;
pub mod branches;
pub mod cache_lines;
pub mod check;
pub mod data_types;
pub mod diff;
pub mod explain;
pub mod memory;
pub mod report;
pub mod values;

mod allocations;
mod cause_words;
mod ibs;
mod view;
mod waits;

pub use view::{Error, Request, View, sort_keys, sort_keys_with, sort_names};

/// In the order of the browser's tabs. A new one goes last, so that the keys of the others stay.
pub const ALL: &[View] = &[
    memory::VIEW,
    cache_lines::VIEW,
    values::VIEW,
    branches::VIEW,
    ibs::VIEW,
    waits::VIEW,
    data_types::VIEW,
    allocations::VIEW,
    explain::VIEW,
];
