//! The caller's say in which samples are written. It runs on the writing threads, so a slow one
//! never holds up the draining.

use skidless_perfdata::{Event, Events, Features, Note};
use skidless_pmu::Refusal;

pub trait Choice: std::fmt::Debug + Sync {
    /// May add fields to the file's events. Gives the notes that every file begins with.
    fn prepare(&self, events: &mut [Event], features: &Features) -> Result<Vec<Note>, Refusal>;

    /// For one stream of samples. `events` are as the kernel has them.
    fn chooser(&self, events: &Events, features: &Features) -> Box<dyn Chooser>;
}

pub trait Chooser: Send {
    /// Takes samples out of `records`, and gives their number.
    fn sift(&mut self, records: &mut Vec<u8>) -> u64;

    /// Appends the records that end a file.
    fn close(&mut self, out: &mut Vec<u8>);
}
