//! The hook for `record --where`, whose language belongs to a crate above this one. It runs on the
//! writer threads, so a slow expression never delays the draining of the rings.

use skidless_perfdata::{Event, Events, Features, Note};
use skidless_pmu::Refusal;

/// Decides which samples of a recording are written.
pub trait Selection: std::fmt::Debug + Sync {
    /// May add fields to the file's events. Returns the notes that every file begins with.
    fn prepare(&self, events: &mut [Event], features: &Features) -> Result<Vec<Note>, Refusal>;

    /// Makes the state for one stream of samples. `events` are as the kernel has them.
    fn selector(&self, events: &Events, features: &Features) -> Box<dyn Selector>;
}

pub trait Selector: Send {
    /// Removes the unwanted samples from `records`, and returns their number.
    fn apply(&mut self, records: &mut Vec<u8>) -> u64;

    /// Appends the records that end a file.
    fn close(&mut self, out: &mut Vec<u8>);
}
