//! What skidless's tests share: outside tools, the corpus and small programs.

pub mod machine;
pub mod made;
mod needs;
mod process;
mod rings;
mod scratch;
mod seeded;

pub use machine::{given, perf_events, pmu};
pub use needs::{corpus, perf_6_12, skip, tool};
pub use process::{Finished, run, words};
pub use rings::large_rings;
pub use scratch::Scratch;
pub use seeded::seeded;
