//! What every view is computed from: one group-by, one stack table and one call tree.
//!
//! Scans count by keys that identify code. [`Labels`] then turns those into names, and rows whose
//! names are equal become one.

pub(crate) mod contexts;
mod group_by;
mod groups;
mod inclusive;
mod labels;
mod measure;
mod sections;
mod stacks;
#[cfg(test)]
mod tests;
pub(crate) mod tree;
pub(crate) mod walker;

pub use group_by::{Grouped, group_by};
pub use groups::Groups;
pub use labels::Labels;
pub use measure::Measure;
pub use sections::{Section, first_event, sections};
pub use stacks::{Cell, Depth, FrameKeys, FrameRole, Slicer, Stack, StackTable};
pub use tree::Order;

pub(crate) use groups::Batched;
pub(crate) use inclusive::{Inclusive, Sums};
