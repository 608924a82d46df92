//! One recording, indexed.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use skidless_perfdata::tracing::Tracepoint;
use skidless_perfdata::{Attr, EventType, Metadata, Note, Storage};
use skidless_pmu::sample::Arch;

use crate::archive::Archive;
use crate::binaries::Registrar;
use crate::ibs::Decoder;
use crate::index::{Block, DeferredChain, Index};
use crate::timeline::Timeline;
use crate::{Capabilities, Error, EventId, Health, Profile, Source, events};

pub struct Input {
    pub path: PathBuf,
    /// Its place in [`Profile::inputs`].
    pub number: usize,
    /// Inputs with the same number here come from one recording, so equal pids mean one process.
    pub process_space: u32,
    pub metadata: Metadata,
    pub health: Health,
    pub wrapper_damaged: bool,
    pub arch: Arch,
    /// The id of each event in `metadata`.
    pub event_ids: Vec<EventId>,
    /// What each event in `metadata` can say.
    pub capabilities: Vec<Capabilities>,
    /// For each event in `metadata`, how to read its IBS registers if it has them.
    pub ibs: Vec<Option<Decoder>>,
    /// For each event in `metadata`, whether its samples hold their accumulated periods.
    pub(crate) stores_accumulated: Vec<bool>,
    tracepoints: HashMap<u64, Tracepoint>,
    pub(crate) timeline: Timeline,
    pub(crate) blocks: Vec<Block>,
    deferred: HashMap<(i32, u64), DeferredChain>,
    files: Vec<File>,
}

impl Input {
    /// Indexes `source` as the next input of `profile`.
    pub(crate) fn read(source: Source, profile: &mut Profile) -> Result<Self, Error> {
        let (index, metadata) = Index::build(&source, profile.record_bytes, &profile.options)?;
        let mut input = Self::new(index, metadata, source.written, source.archive, profile);
        input.files.splice(..0, source.files);
        Ok(Self { path: source.path, wrapper_damaged: source.wrapper_damaged, ..input })
    }

    pub(crate) fn new(
        mut index: Index,
        metadata: Metadata,
        written: Option<SystemTime>,
        archive: Option<Arc<Archive>>,
        profile: &mut Profile,
    ) -> Self {
        profile.record_bytes = index.order;
        let number = profile.inputs.len();
        let same_origin =
            |other: &&Self| origin(&metadata).is_some_and(|it| origin(&other.metadata) == Some(it));
        let sibling = profile.inputs.iter().find(same_origin);
        let process_space = sibling.map_or(number as u32, |other| other.process_space);
        if let Some(release) = &metadata.features.os_release {
            profile.binaries.note_kernel_release(release);
        }
        let registrar = Registrar::new(&mut profile.binaries, &metadata, written, archive);
        let first_view = profile.inputs.last().map_or(0, |last| last.timeline.next_view());
        let timeline =
            Timeline::replay(&mut index.changes, &metadata, registrar, &profile.texts, first_view);
        let tracepoints = events::tracepoints(&metadata);
        let names = events::names(&metadata, &tracepoints);
        let arch =
            Arch::from_name(metadata.features.arch.as_deref().unwrap_or(std::env::consts::ARCH));
        let capabilities = events::capabilities(&metadata, &names, arch, &tracepoints);
        Self {
            path: PathBuf::new(),
            number,
            process_space,
            wrapper_damaged: false,
            arch,
            event_ids: profile.events.add(&metadata, &names, &capabilities, &index.health),
            capabilities,
            ibs: Decoder::of_each(&metadata),
            stores_accumulated: (0..names.len())
                .map(|event| {
                    notes_on(&metadata, event, Note::ACCUMULATED_IN_STREAM_ID).next().is_some()
                })
                .collect(),
            metadata,
            health: index.health,
            tracepoints,
            timeline,
            blocks: index.blocks,
            deferred: index.deferred,
            files: Vec::from_iter(index.spool),
        }
    }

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

fn notes_on<'m>(metadata: &'m Metadata, event: usize, key: &str) -> impl Iterator<Item = &'m str> {
    let is_meant = move |note: &&Note| {
        note.key == key && metadata.events.with_id(note.event_id) == Some(event)
    };
    metadata.notes.iter().filter(is_meant).map(|note| &*note.value)
}

fn origin(metadata: &Metadata) -> Option<&str> {
    metadata.notes.iter().find(|note| note.key == Note::ORIGIN).map(|note| &*note.value)
}
