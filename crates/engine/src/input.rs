//! One recording, indexed.

use std::fs::File;
use std::path::PathBuf;

use foldhash::HashMap;
use skidless_perfdata::tracing::Tracepoint;
use skidless_perfdata::{Attr, EventType, Metadata, Note, Storage};
use skidless_pmu::sample::Arch;

use crate::binaries::Registrar;
use crate::ibs::Decoder;
use crate::index::{Block, DeferredChain, Index};
use crate::timeline::Timeline;
use crate::{Error, EventId, Health, Profile, Source, events};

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
    /// For each event in `metadata`, how to read its IBS registers if it has them.
    pub ibs: Vec<Option<Decoder>>,
    tracepoints: HashMap<u64, Tracepoint>,
    pub(crate) timeline: Timeline,
    pub(crate) blocks: Vec<Block>,
    deferred: HashMap<(i32, u64), DeferredChain>,
    files: Vec<File>,
}

impl Input {
    /// Indexes `source` as the next input of `profile`.
    pub(crate) fn read(source: Source, profile: &mut Profile) -> Result<Self, Error> {
        let (mut index, metadata) = Index::build(&source, profile.record_bytes, &profile.options)?;
        profile.record_bytes = index.order;
        let number = profile.inputs.len();
        let same_origin =
            |other: &&Self| origin(&metadata).is_some_and(|it| origin(&other.metadata) == Some(it));
        let sibling = profile.inputs.iter().find(same_origin);
        let process_space = sibling.map_or(number as u32, |other| other.process_space);
        if let Some(release) = &metadata.features.os_release {
            profile.binaries.note_kernel_release(release);
        }
        let registrar = Registrar::new(&mut profile.binaries, &metadata, source.written);
        let first_view = profile.inputs.last().map_or(0, |last| last.timeline.next_view());
        let timeline =
            Timeline::replay(&mut index.changes, &metadata, registrar, &profile.texts, first_view);
        let tracepoints = events::tracepoints(&metadata);
        let names = events::names(&metadata, &tracepoints);
        Ok(Self {
            path: source.path,
            number,
            process_space,
            wrapper_damaged: source.wrapper_damaged,
            arch: Arch::from_name(
                metadata.features.arch.as_deref().unwrap_or(std::env::consts::ARCH),
            ),
            event_ids: profile.events.add(&metadata, &names, &index.health),
            ibs: (metadata.events.list().iter())
                .map(|event| Decoder::of(&event.attr, &metadata.features))
                .collect(),
            metadata,
            health: index.health,
            tracepoints,
            timeline,
            blocks: index.blocks,
            deferred: index.deferred,
            files: source.files.into_iter().chain(index.spool).collect(),
        })
    }

    /// Whether nothing of the recording is missing or corrupt.
    pub fn is_complete(&self) -> bool {
        self.metadata.damage.is_empty() && !self.wrapper_damaged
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

fn origin(metadata: &Metadata) -> Option<&str> {
    metadata.notes.iter().find(|note| note.key == Note::ORIGIN).map(|note| &*note.value)
}
