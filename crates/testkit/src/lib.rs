//! What skidless's tests share: a folder for each test, ways to run skidless and other tools in
//! it, recordings made record by record, and probes of what the machine can do.

mod commands;
mod live;
pub mod machine;
pub mod made;
mod needs;
mod process;
mod rings;
mod scratch;
mod seeded;

pub use commands::{cells, items, number, skidless, text};
pub use live::{Live, wait_until};
pub use machine::{given, perf_events, pmu};
pub use needs::{corpus, perf_6_12, skip, tool};
pub use process::{Finished, run, words};
pub use rings::large_rings;
pub use scratch::Scratch;
pub use seeded::seeded;
