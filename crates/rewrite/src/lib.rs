//! Recordings in, recordings out. Internal to skidless: nothing here is a stable interface.
//!
//! [`Rewriter::new`] plans one header for all inputs of a profile. The caller may change its events,
//! and [`Rewriter::write`] then passes each sample through an [`Editor`] into an [`OutputFile`], in
//! order of time and in a form that perf 6.1 reads.

pub mod archive;
pub mod compact;
mod error;
pub mod filter;
pub mod import;
mod output;
mod plan;
mod rewriter;
mod split;
mod write;

pub use error::Error;
pub use output::{OutputFile, STANDARD_OUTPUT};
pub use rewriter::{Rewriter, Written};
pub use split::{SplitPart, split};
pub use write::{Change, Editor, KeepAll, Samples};
