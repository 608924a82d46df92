//! Recordings in, recordings out. Internal to skidless: nothing here is a stable interface.
//!
//! `plan` makes one header for all inputs of a profile. `write` then passes each sample through an
//! editor into an [`OutputFile`], in order of time and in a form that perf 6.1 reads.

pub mod archive;
pub mod compact;
mod error;
pub mod filter;
pub mod import;
pub mod inject;
mod output;
mod plan;
mod rewriter;
mod split;
mod translation;
mod write;

pub use error::Error;
pub use output::{OutputFile, STANDARD_OUTPUT};
pub use rewriter::Written;
pub use split::{SplitPart, split};

/// Writes all inputs of `profile` as one whole recording.
pub fn merge(profile: &skidless_engine::Profile, output: OutputFile) -> Result<Written, Error> {
    Ok(write::one(&plan::of(profile)?, output, || write::keep)?.0)
}
