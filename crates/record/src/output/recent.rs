//! The newest part of a recording, kept in memory for `top`.
//!
//! It is a queue of chunks. Each is what `--switch-output` would write to one file, and so begins
//! with the side-band records that it needs. A recording can therefore start at any chunk, and
//! dropping the oldest chunk forgets the processes that ended in it.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use skidless_perfdata::{BuildId, Event, Features, Writer};

use crate::Switching;
use crate::system::lock;

/// Beyond this many bytes, chunks are dropped before their time.
const MOST_BYTES: usize = 256 << 20;
/// How many whole chunks cover the span. One more is being filled.
const CHUNKS: u32 = 6;

/// Records that were written together.
#[derive(Clone)]
struct Piece {
    records: Arc<[u8]>,
    /// For samples, how many pieces of samples came before.
    number: Option<u64>,
}

#[derive(Clone)]
struct Chunk {
    began: Instant,
    /// The side-band records of earlier chunks that still matter.
    history: Arc<[u8]>,
    build_ids: Arc<[BuildId]>,
    pieces: Vec<Piece>,
    bytes: usize,
}

/// What a [`Recent`] held at one moment. It shares the records, so it is cheap to take.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// `None` until the recording has begun.
    header: Option<Arc<(Vec<Event>, Features)>>,
    /// The records that every file begins with, and those that ended the last chunk.
    opening: Vec<u8>,
    closing: Vec<u8>,
    chunks: VecDeque<Chunk>,
    sample_pieces: u64,
    ended: Option<Instant>,
    /// How much time it covers.
    pub span: Duration,
}

/// The recorder adds to it, and any thread can take a [`Snapshot`].
pub struct Recent {
    span: Duration,
    held: Mutex<Snapshot>,
    is_unwanted: AtomicBool,
}

impl std::fmt::Debug for Recent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Recent").field("span", &self.span).finish_non_exhaustive()
    }
}

impl Recent {
    /// Keeps at least the last `span` of time, as far as memory allows.
    pub fn new(span: Duration) -> Self {
        Self { span, held: Mutex::default(), is_unwanted: AtomicBool::new(false) }
    }

    /// The value that [`crate::Options::switching`] must have.
    pub fn switching(&self) -> Switching {
        let at_size = Some(MOST_BYTES as u64 / u64::from(CHUNKS));
        Switching { every: Some(self.span / CHUNKS), at_size, ..Switching::default() }
    }

    /// `None` until the recording has begun.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let held = lock(&self.held);
        let span = held.ended.unwrap_or_else(Instant::now) - held.chunks.front()?.began;
        Some(Snapshot { span, ..held.clone() })
    }

    /// Asks the recorder to stop.
    pub fn stop(&self) {
        self.is_unwanted.store(true, Relaxed);
    }

    pub(crate) fn is_unwanted(&self) -> bool {
        self.is_unwanted.load(Relaxed)
    }

    pub(super) fn begin_chunk(
        &self,
        header: (Vec<Event>, Features),
        opening: Vec<u8>,
        history: &[u8],
    ) {
        let held = &mut *lock(&self.held);
        let build_ids = header.1.build_ids[..].into();
        (held.header, held.opening) = (Some(Arc::new(header)), opening);
        let (began, bytes) = (Instant::now(), history.len());
        held.chunks.push_back(Chunk {
            began,
            history: history.into(),
            build_ids,
            pieces: Vec::new(),
            bytes,
        });
        while let Some(second) = held.chunks.get(1)
            && (began - second.began >= self.span
                || held.chunks.iter().map(|chunk| chunk.bytes).sum::<usize>() > MOST_BYTES)
        {
            held.chunks.pop_front();
        }
    }

    pub(super) fn add(&self, records: &[u8], are_samples: bool) {
        let held = &mut *lock(&self.held);
        let Some(chunk) = held.chunks.back_mut().filter(|_| !records.is_empty()) else { return };
        let number = are_samples.then_some(held.sample_pieces);
        chunk.pieces.push(Piece { records: records.into(), number });
        chunk.bytes += records.len();
        held.sample_pieces += u64::from(are_samples);
    }

    /// Of all binaries that the present chunk maps.
    pub(super) fn set_build_ids(&self, ids: &[BuildId]) {
        if let Some(chunk) = lock(&self.held).chunks.back_mut() {
            chunk.build_ids = ids.into();
        }
    }

    /// Adds to the present chunk's opening, which is not dropped with it.
    pub(super) fn add_to_opening(&self, records: &[u8]) {
        lock(&self.held).opening.extend(records);
    }

    /// The notes at the end of a chunk describe the whole run so far, so only the last are kept.
    pub(super) fn end_chunk(&self, closing: Vec<u8>, is_last: bool) {
        let held = &mut *lock(&self.held);
        (held.closing, held.ended) = (closing, is_last.then(Instant::now));
    }
}

impl Snapshot {
    /// Marks the end of its samples, for [`Self::write`] of a later snapshot.
    pub fn mark(&self) -> u64 {
        self.sample_pieces
    }

    /// Writes a recording of the samples that came after the mark `since`; 0 gives all of them.
    pub fn write(&self, file: File, since: u64) -> io::Result<()> {
        let (events, features) = &**self.header.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?;
        let is_old = |piece: &Piece| piece.number.is_some_and(|number| number < since);
        let first = self.chunks.iter().rposition(|chunk| chunk.pieces.iter().any(is_old));
        let chunks = self.chunks.range(first.unwrap_or(0)..);
        let (ids, mut seen) = (chunks.clone().flat_map(|it| &*it.build_ids), HashSet::default());
        let build_ids = ids.filter(|it| seen.insert((&it.path, &it.id))).cloned().collect();
        let features = &Features { build_ids, ..features.clone() };
        let mut writer = Writer::file(file, events)?;
        writer.write(&self.opening)?;
        chunks.clone().take(1).try_for_each(|chunk| writer.write(&chunk.history))?;
        let mut pieces = chunks.flat_map(|chunk| &chunk.pieces).filter(|piece| !is_old(piece));
        pieces.try_for_each(|piece| writer.write(&piece.records))?;
        writer.write(&self.closing)?;
        writer.finish(events, features).map(drop)
    }
}
