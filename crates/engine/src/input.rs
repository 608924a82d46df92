//! One recording, indexed.

use std::path::PathBuf;
use std::time::SystemTime;

use foldhash::HashMap;
use skidless_perfdata::tracing::Tracepoint;
use skidless_perfdata::{Attr, EventType, Metadata, Note, Storage};
use skidless_pmu::sample::Arch;

use crate::ibs::Decoder;
use crate::index::{Block, DeferredChain};
use crate::timeline::Timeline;
use crate::{Capabilities, Error, EventId, Health, TextId};

pub struct Input {
    pub path: PathBuf,
    /// Its place in [`crate::Profile::inputs`].
    pub number: usize,
    /// Inputs with the same number here come from one recording, so equal pids mean one process.
    pub process_space: u32,
    pub metadata: Metadata,
    pub health: Health,
    pub wrapper_damaged: bool,
    /// When the recording ended, or a later time. A binary that is newer is not the recorded one.
    pub ended: Option<SystemTime>,
    pub arch: Arch,
    /// The id of each event in `metadata`.
    pub event_ids: Vec<EventId>,
    /// What each event in `metadata` can say.
    pub capabilities: Vec<Capabilities>,
    /// For each event in `metadata`, how to read its IBS registers if it has them.
    pub ibs: Vec<Option<Decoder>>,
    /// For each event in `metadata`, whether its samples hold their accumulated periods.
    pub(crate) stores_accumulated: Vec<bool>,
    pub(crate) tracepoints: HashMap<u64, Tracepoint>,
    /// By process and the time of its exec.
    pub(crate) command_lines: HashMap<(i32, u64), TextId>,
    pub(crate) timeline: Timeline,
    pub(crate) blocks: Vec<Block>,
    pub(crate) deferred: HashMap<(i32, u64), DeferredChain>,
    pub(crate) files: Vec<Box<dyn Storage>>,
}

impl Input {
    /// Whether nothing of the recording is missing or corrupt.
    pub fn is_complete(&self) -> bool {
        self.metadata.damage.is_empty() && !self.wrapper_damaged
    }

    /// The values of the notes with this key about the event with this index.
    pub fn notes_on(&self, event: usize, key: &str) -> impl Iterator<Item = &str> {
        notes_on(&self.metadata, event, key)
    }

    /// The period that filters took out of the event with this index, if they all said.
    pub fn dropped_period(&self, event: usize) -> Option<u64> {
        let periods = self.notes_on(event, Note::DROPPED_PERIOD).filter_map(|it| it.parse().ok());
        periods
            .reduce(u64::saturating_add)
            .or((self.health.events[event].filtered == 0).then_some(0))
    }

    /// The format of a tracepoint event's raw payload, if the recording has it.
    pub fn tracepoint(&self, attr: &Attr) -> Option<&Tracepoint> {
        self.tracepoints.get(&attr.config).filter(|_| attr.kind == EventType::TRACEPOINT)
    }

    pub(crate) fn read_block(&self, block: &Block, buffer: &mut [u8]) -> Result<(), Error> {
        let read = self.files[block.file].fill(buffer, block.offset);
        read.map_err(|cause| Error::reading(&self.path, cause))
    }

    /// The words of a deferred call chain. `None` if it never came.
    pub(crate) fn deferred_chain(&self, tid: i32, cookie: u64) -> Option<Vec<u8>> {
        let place = self.deferred.get(&(tid, cookie)).or(self.deferred.get(&(-1, cookie)))?;
        let mut words = vec![0; place.size];
        self.files[place.file].fill(&mut words, place.offset).ok().map(|()| words)
    }
}

pub(crate) fn notes_on<'m>(
    metadata: &'m Metadata,
    event: usize,
    key: &str,
) -> impl Iterator<Item = &'m str> {
    let is_meant = move |note: &&Note| {
        note.key == key && metadata.events.with_id(note.event_id) == Some(event)
    };
    metadata.notes.iter().filter(is_meant).map(|note| &*note.value)
}
