//! The first pass: hop from record to record, cut blocks, and set the side-band aside.

mod clock;
mod counters;
mod health;

pub use clock::Moment;
pub use health::{EventCounts, Health};

pub(crate) use clock::Clock;
pub(crate) use counters::{CounterValue, Counters};

use std::io::Write;

use foldhash::HashMap;
use skidless_perfdata::{
    Chunk, Events, Metadata, Misc, Part, Record, RecordType, Records, Sample, SampleType, SideBand,
};

use crate::ibs::Decoder;
use crate::source::spool::{Spool, SpoolWriter};
use crate::waits::UNDATED;
use crate::{Error, Options, Source, Stage};

/// A worker's unit of work, and of reading.
const BLOCK_SIZE: usize = 64 << 10;
/// Time jumps back where another CPU's buffer begins. A cut there keeps a block's span of time
/// short, and this floor keeps the index small.
const SMALLEST_BLOCK: usize = 2 << 10;

/// Consecutive records, with all that is needed to decode them alone.
pub(crate) struct Block {
    /// Which of the input's files holds it.
    pub file: usize,
    pub offset: u64,
    pub size: usize,
    /// [`Moment::order`] of its first record.
    pub order: u64,
    pub clock: Clock,
    pub earliest: Moment,
    pub latest: Moment,
    /// What the counters that its samples read stood at before it.
    pub counters: Vec<CounterValue>,
}

/// The records that change threads and mappings.
#[derive(Default)]
pub(crate) struct Changes {
    bytes: Vec<u8>,
    starts: Vec<(Moment, usize)>,
}

impl Changes {
    pub fn in_order(&mut self) -> impl Iterator<Item = (Moment, Record<'_>)> {
        self.starts.sort_unstable();
        let records =
            self.starts.iter().map(|&(at, start)| Some((at, Record::first(&self.bytes[start..])?)));
        records.flatten()
    }
}

/// Where the user part of a call chain lies that came after its samples.
#[derive(Clone, Copy)]
pub(crate) struct DeferredChain {
    pub file: usize,
    pub offset: u64,
    pub size: usize,
}

#[derive(Default)]
pub(crate) struct Index {
    pub blocks: Vec<Block>,
    pub changes: Changes,
    /// By thread and cookie.
    pub deferred: HashMap<(i32, u64), DeferredChain>,
    pub health: Health,
    /// Records that the source does not hold as they are. Its number follows the source's files.
    pub spool: Option<Spool>,
    /// [`Moment::order`] of the next record.
    pub order: u64,
    clock: Clock,
    counters: Counters,
}

impl Index {
    pub fn build(
        source: &Source,
        order: u64,
        options: &Options,
    ) -> Result<(Self, Metadata), Error> {
        let (mut index, size) = (Self { order, ..Self::default() }, source.size());
        let mut spool = None;
        let metadata = source.read(|chunk, file, done| {
            options.report(Stage::Indexing, done, size);
            let (file, offset) = match chunk.offset {
                Some(offset) => (file, offset),
                None => {
                    let spool = match &mut spool {
                        Some(spool) => spool,
                        none => none.insert(SpoolWriter::new()?),
                    };
                    spool.write_all(chunk.bytes).map_err(Error::Spool)?;
                    (source.files.len(), spool.size() - chunk.bytes.len() as u64)
                }
            };
            index.add(chunk, file, offset).map_err(|cause| Error::reading(&source.path, cause))
        })?;
        index.close_block();
        index.spool = spool.map(SpoolWriter::finish).transpose()?;
        index.health.events.resize_with(metadata.events.list().len(), EventCounts::default);
        Ok((index, metadata))
    }

    /// For records that are not stored. `order` is the [`Moment::order`] of the first.
    pub fn changes_among(
        bytes: &[u8],
        metadata: &Metadata,
        order: u64,
    ) -> Result<Changes, skidless_perfdata::Error> {
        let mut index = Self { order, ..Self::default() };
        index.add(Chunk { bytes, offset: None, metadata }, 0, 0).map(|()| index.changes)
    }

    fn add(
        &mut self,
        chunk: Chunk<'_>,
        file: usize,
        mut offset: u64,
    ) -> Result<(), skidless_perfdata::Error> {
        let events = &chunk.metadata.events;
        self.health.events.resize_with(events.list().len(), EventCounts::default);
        let continues =
            |block: &Block| (block.file, block.offset + block.size as u64) == (file, offset);
        let mut must_cut = !self.blocks.last().is_some_and(continues);
        let ibs = Decoder::of_each(chunk.metadata);
        let mut records = Records(chunk.bytes);
        while let Some(record) = records.next() {
            let before = self.clock;
            let event = match record.kind() {
                RecordType::SAMPLE => events.of_sample(record)?,
                _ => None,
            };
            let at = Moment { time: self.clock.time_of(record, event, events), order: self.order };
            let size = record.bytes().len();
            match self.blocks.last_mut() {
                Some(block) if !must_cut && block.takes(at) => {
                    block.size += size;
                    (block.earliest, block.latest) = (block.earliest.min(at), block.latest.max(at));
                }
                _ => self.open_block(file, offset, size, before, at),
            }
            match (record.kind(), event) {
                (RecordType::SAMPLE, Some(event)) => {
                    self.add_sample(record, event, at, events);
                    if let Some(&Some(decoder)) = ibs.get(event)
                        && let Ok(sample) = Sample::parse(record, events.layout(event))
                    {
                        self.health.events[event].note_ibs(&sample, decoder);
                    }
                }
                (RecordType::SAMPLE, None) => self.health.unidentified_samples += 1,
                _ => self.add_other(record, at, events, (file, offset)),
            }
            must_cut = false;
            offset += size as u64;
            self.order += size as u64;
            if let Some(event) = event.filter(|&it| !matches!(ibs.get(it), Some(Some(_)))) {
                offset += self.add_run(&mut records, record, event, at, events) as u64;
            }
        }
        Ok(())
    }

    /// Takes the samples after `first` for as long as they differ from it only by a later time, and
    /// gives their size. That is nearly all of a file, and it needs no bookkeeping for each.
    fn add_run<'a>(
        &mut self,
        records: &mut Records<'a>,
        first: Record<'a>,
        event: usize,
        at: Moment,
        events: &Events,
    ) -> usize {
        let layout = events.layout(event);
        let id = |record| layout.peek(record, Part::Identifier).or(layout.peek(record, Part::Id));
        let Some(block) = self.blocks.last_mut().filter(|block| block.latest == at) else {
            return 0;
        };
        if at.time == 0
            || layout.peek(first, Part::Time) != Some(at.time)
            || layout.attr().sample_type.contains(SampleType::READ)
            || !events.is_told_by_id()
            || skidless_waits::is_own(layout.attr())
            || self.health.is_late(at.time)
        {
            return 0;
        }
        let (first_id, room) = (id(first), BLOCK_SIZE.saturating_sub(block.size));
        let (mut last, mut time, mut size, mut count, mut exact) = (first, at.time, 0, 0, 0);
        while size < room
            && let Some(record) = Record::first(&records.0[size..])
            && record.kind() == RecordType::SAMPLE
            && id(record) == first_id
            && let Some(later) =
                layout.peek(record, Part::Time).filter(|it| (time..UNDATED).contains(it))
        {
            (last, time, size, count) = (record, later, size + record.bytes().len(), count + 1);
            exact += u64::from(record.misc().has(Misc::EXACT_IP));
        }
        records.0 = &records.0[size..];
        self.order += size as u64;
        block.size += size;
        block.latest = Moment { time, order: self.order - last.bytes().len() as u64 };
        self.clock.time_of(last, Some(event), events);
        self.health.note_sample_time(time, true);
        self.health.events[event].samples += count;
        self.health.events[event].exact += exact;
        size
    }

    fn open_block(&mut self, file: usize, offset: u64, size: usize, clock: Clock, at: Moment) {
        self.close_block();
        let (order, counters) = (at.order, Vec::new());
        let block = Block { file, offset, size, order, clock, earliest: at, latest: at, counters };
        self.blocks.push(block);
    }

    fn close_block(&mut self) {
        if let Some(block) = self.blocks.last_mut() {
            block.counters = self.counters.take_starting_values();
        }
    }

    #[inline]
    fn add_sample(&mut self, record: Record<'_>, event: usize, at: Moment, events: &Events) {
        let (layout, exact) = (events.layout(event), record.misc().has(Misc::EXACT_IP));
        self.health.note_sample_time(at.time, layout.leading_offset(Part::Time).is_some());
        if skidless_waits::is_own(layout.attr())
            && let Some(((first, _), period)) =
                self.health.time_span.as_mut().zip(layout.peek(record, Part::Period))
        {
            *first = at.time.saturating_sub(period).min(*first);
        }
        let mut count = |event: usize| {
            self.health.events[event].samples += 1;
            self.health.events[event].exact += u64::from(exact);
        };
        if !layout.attr().sample_type.contains(SampleType::READ) {
            count(event);
        } else if let Ok(sample) = Sample::parse(record, layout) {
            self.counters.expand(&sample, event, events, |member, _| count(member));
        }
    }

    fn add_other(&mut self, record: Record<'_>, at: Moment, events: &Events, place: (usize, u64)) {
        self.health.note_record(record.kind());
        if record.kind() == RecordType::ID_INDEX {
            self.health.note_counters(record, events);
        }
        let Some(event) = events.of_side_band(record).filter(|_| record.kind().is_from_kernel())
        else {
            return;
        };
        let Ok((side_band, trailer)) = SideBand::parse(record, events.layout(event).attr()) else {
            self.health.malformed_records += 1;
            return;
        };
        match side_band {
            SideBand::Mmap(_)
            | SideBand::Comm { .. }
            | SideBand::Fork(_)
            | SideBand::Exit(_)
            | SideBand::Ksymbol { .. }
            | SideBand::Cgroup { .. } => {
                self.changes.starts.push((at, self.changes.bytes.len()));
                self.changes.bytes.extend(record.bytes());
            }
            SideBand::DeferredCallchain { cookie, chain } => {
                let (file, offset, size) = (place.0, place.1 + 24, chain.bytes().len());
                let tid = trailer.task.map_or(-1, |(_, tid)| tid);
                self.deferred.insert((tid, cookie), DeferredChain { file, offset, size });
            }
            _ => self.health.note_loss(&side_band, record.misc(), &trailer, event),
        }
    }
}

impl Block {
    #[inline]
    fn takes(&self, at: Moment) -> bool {
        self.size < if at.time < self.latest.time { SMALLEST_BLOCK } else { BLOCK_SIZE }
    }
}
