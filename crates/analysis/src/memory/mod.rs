//! Memory accesses: the table behind `mem report`, and the contended cache lines of `c2c report`.

mod latency;
pub mod lines;
mod repeats;
mod shapes;
mod sorter;
mod sums;
pub mod table;

pub use latency::Latencies;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] skidless_engine::Error),
    #[error(
        "cannot keep the rows that do not fit in memory in {folder:?}: {0}; set TMPDIR to a \
         writable folder with room",
        folder = skidless_engine::temporary_folder()
    )]
    Spill(std::io::Error),
}

/// That of the selected samples of the timer beside the software PMU.
fn cpu_time(profile: &skidless_engine::Profile, tally: &skidless_engine::Tally) -> u64 {
    profile.timer_of_bursts().map_or(0, |timer| tally.events[timer.0 as usize].period)
}
