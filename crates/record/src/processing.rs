//! The hook for filtering and unwinding, which belong to a crate above this one. It runs on the
//! writer threads, so it never delays the draining of the rings.

use skidless_binary::unwind::{Cut, Frame};
use skidless_findings::Finding;
use skidless_heap::Code;
use skidless_perfdata::{Event, Events, Features, Note, Record, Sample};
use skidless_pmu::{Plan, Refusal};

/// What is done to the samples of a recording before they are written.
pub trait Processing: std::fmt::Debug + Sync {
    /// May change the fields of the file's events. Returns the notes that every file begins with.
    fn prepare(
        &self,
        plan: &Plan,
        events: &mut [Event],
        features: &Features,
    ) -> Result<Vec<Note>, Refusal>;

    /// Makes the state for one stream of samples, unless there is nothing to do. `events` are as the
    /// kernel has them.
    fn processor(
        &self,
        plan: &Plan,
        events: &Events,
        features: &Features,
    ) -> Option<Box<dyn Processor>>;
}

pub trait Processor: Send {
    /// Takes in records of threads and mappings. The streams of `--threads` have none.
    fn follow(&mut self, side_band: &[u8]);

    /// Forgets all that it has followed and counted, and starts again from `history`.
    fn restart(&mut self, history: &[u8]);

    /// Rewrites the samples among `records`, and returns how many it removed. If it `is_behind`, it
    /// must be quick.
    fn apply(&mut self, records: &mut Vec<u8>, is_behind: bool) -> u64;

    /// The user frames of a tick of the software PMU, innermost first.
    fn unwind(&mut self, tick: Sample<'_>) -> (Vec<Frame>, Option<Cut>);

    /// Appends such frames to a call chain, as the file stores them.
    fn encode_chain(&self, frames: &[Frame], cut: Option<Cut>, chain: &mut Vec<u64>);

    /// For each sample, an address within the object that it touches.
    fn data_addresses(&mut self, samples: &mut dyn Iterator<Item = Record<'_>>)
    -> Vec<Option<u64>>;

    /// `task` is a process and a thread.
    fn whose_code(&self, task: (i32, i32), time: u64, return_address: u64) -> Code;

    /// Appends the records that end a file.
    fn close(&mut self, out: &mut Vec<u8>);

    fn stacks(&self) -> Stacks;
}

/// How unwinding has gone.
#[derive(Debug, Default)]
pub struct Stacks {
    pub all: u64,
    /// Those that are known to reach their root.
    pub whole: u64,
    pub findings: Vec<Finding>,
}
