//! What branch stacks say about blocks, conditions, loops and calls.
//!
//! A scan gives a [`Trace`]: how often each branch was taken, and how often each *run* of
//! straight-line code was seen between two of them. The views are computed from that.

mod blocks;
mod code;
mod findings;
mod history;
mod loops;
mod optimiser;
mod predictions;
mod predictor;
mod scan;
mod trace;
mod views;

pub use blocks::{Block, Condition, Layout};
pub use code::{Code, Edge, Location, Place, Transfer};
pub(crate) use findings::noise;
pub use findings::{NoBranches, dropped_entries, require_history};
pub use history::History;
pub use loops::{Loop, loops};
pub use optimiser::{BinaryProfile, EmptyProfile, Range};
pub use predictions::{Missed, Prediction, Predictions};
pub use trace::{Run, Taken, Trace};
pub use views::{Call, Path, Target, calls, indirect_targets, paths};
