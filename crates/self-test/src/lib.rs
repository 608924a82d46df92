//! The two halves of `doctor --self-test`. Internal to skidless: nothing here is a stable interface.
//!
//! A [`Workload`] runs under the recorder and states its [`Answers`]. [`judge`] then reads the
//! recording as any report would, and holds one [`Source`]'s samples to those answers.

mod checks;
mod observed;
mod source;
pub mod workload;

pub use checks::{Check, Outcome, Verdict, judge};
pub use source::Source;
pub use workload::{Answers, Label, Workload};
