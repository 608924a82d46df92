//! Between the drain and the writer: counting, filtering and trimming samples in place.

use std::ops::AddAssign;

use skidless_perfdata::{Events, Part, Record, RecordType, Records, Sample};

use super::cache::SampledPages;
use super::duplicates::Duplicates;
use crate::Processor;
use crate::heap::{HeapSites, Logs};
use crate::off_cpu::OffCpu;
use crate::ring::kept_size;
use crate::software::{Burst, BurstEncoder};
use crate::symbol_events::SymbolEvents;
use crate::watch::Observation;

/// What a filter has counted in its stream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SampleCounts {
    pub samples: u64,
    /// According to LOST records, which the kernel writes only once there is room again.
    pub lost_in_rings: u64,
    /// PEBS collisions and the like.
    pub lost_in_hardware: u64,
    pub throttles: u64,
    /// The samples that `--where` removed.
    pub dropped: u64,
}

impl AddAssign for SampleCounts {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.lost_in_rings += other.lost_in_rings;
        self.lost_in_hardware += other.lost_in_hardware;
        self.throttles += other.throttles;
        self.dropped += other.dropped;
    }
}

pub(crate) struct SampleFilter<'a> {
    /// As the kernel has them, and as the file does.
    pub events: &'a Events,
    pub written_events: &'a Events,
    pub symbol_events: &'a SymbolEvents,
    pub duplicates: Option<Duplicates>,
    pub off_cpu: Option<OffCpu<'a>>,
    pub bursts: Option<BurstEncoder>,
    pub heap: Option<HeapSites<'a>>,
    pub processor: Option<Box<dyn Processor>>,
    /// `None` unless binaries are cached only once a sample refers to them.
    pub pages: Option<SampledPages>,
    pub counts: SampleCounts,
}

/// A stack dump that is longer than the stack: where it lies in its record, and its valid size.
struct UnusedDump {
    part: std::ops::Range<usize>,
    valid: usize,
}

impl SampleFilter<'_> {
    /// `records` come from the rings for samples.
    pub fn apply(
        &mut self,
        records: &mut Vec<u8>,
        observations: Vec<(u64, Observation)>,
        bursts: &[Burst],
        logs: Option<&Logs>,
        is_behind: bool,
    ) {
        self.symbol_events.renumber(records);
        let (mut read, mut written) = (0, 0);
        while let Some(record) = Record::first(&records[read..]) {
            let size = record.bytes().len();
            match self.inspect(record) {
                None => {}
                Some(Some(unused_dump)) => {
                    written += trim(records, read..read + size, written, unused_dump)
                }
                Some(None) => {
                    if read != written {
                        records.copy_within(read..read + size, written);
                    }
                    written += size;
                }
            }
            read += size;
        }
        records.truncate(written);
        self.counts.samples +=
            self.off_cpu.as_mut().map_or(0, |it| it.apply(observations, records));
        if let (Some(heap), Some(logs), Some(processor)) =
            (&mut self.heap, logs, &mut self.processor)
        {
            heap.read(logs, &mut **processor);
        }
        if let Some(encoder) = &mut self.bursts {
            for burst in bursts {
                let start = records.len();
                self.counts.samples +=
                    encoder.encode(burst, self.processor.as_deref_mut(), records);
                self.heap.iter_mut().for_each(|heap| heap.add_burst(burst, records, start));
            }
        }
        if let (Some(heap), Some(processor)) = (&mut self.heap, &mut self.processor) {
            self.counts.samples += heap.exchange(records, logs, &mut **processor);
        }
        let dropped = self.processor.as_mut().map_or(0, |it| it.apply(records, is_behind));
        self.counts.samples -= dropped;
        self.counts.dropped += dropped;
        if let Some(pages) = &mut self.pages {
            let samples = Records(records).filter(|record| record.kind() == RecordType::SAMPLE);
            let events = &self.written_events;
            let parse = |it| Sample::parse(it, events.layout(events.of_sample(it).ok()??)).ok();
            samples.filter_map(parse).for_each(|sample| pages.add(&sample));
        }
    }

    /// The records that end a file.
    pub fn close(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        self.bursts.iter_mut().for_each(BurstEncoder::close_file);
        self.processor.iter_mut().for_each(|it| it.close(&mut records));
        records
    }

    /// Counts a record. Returns `None` to drop it, and otherwise what can be trimmed from it.
    fn inspect(&mut self, record: Record<'_>) -> Option<Option<UnusedDump>> {
        let word = |index: usize| {
            record.body().as_chunks().0.get(index).map_or(0, |word| u64::from_le_bytes(*word))
        };
        match record.kind() {
            RecordType::SAMPLE => {
                let layout = self.events.with_id(word(0)).map(|event| self.events.layout(event));
                let sample = layout.and_then(|layout| Sample::parse(record, layout).ok());
                if sample.zip(self.duplicates.as_mut()).is_some_and(|(it, seen)| !seen.keeps(&it)) {
                    return None;
                }
                self.counts.samples += 1;
                return Some(sample.and_then(unused_dump));
            }
            RecordType::LOST => self.counts.lost_in_rings += word(1),
            RecordType::LOST_SAMPLES => self.counts.lost_in_hardware += word(0),
            RecordType::THROTTLE => self.counts.throttles += 1,
            _ => {}
        }
        Some(None)
    }
}

fn unused_dump(sample: Sample<'_>) -> Option<UnusedDump> {
    let (part, valid) = (sample.range(Part::UserStack), sample.user_stack()?.len());
    (kept_size(valid) + 16 < part.len()).then_some(UnusedDump { part, valid })
}

/// Moves the record at `from` down to `to` without the unused part of its dump, which holds stale
/// bytes of the ring. Gives its new size.
fn trim(
    records: &mut [u8],
    from: std::ops::Range<usize>,
    to: usize,
    UnusedDump { part, valid }: UnusedDump,
) -> usize {
    let (kept, dump) = (kept_size(valid), part.start + 8);
    let rest = from.start + part.end - 8..from.end;
    let size = dump + kept + rest.len();
    records.copy_within(from.start..from.start + dump + valid, to);
    records.copy_within(rest, to + dump + kept);
    let record = &mut records[to..to + size];
    record[dump + valid..dump + kept].fill(0);
    record[part.start..dump].copy_from_slice(&(kept as u64).to_le_bytes());
    record[6..8].copy_from_slice(&(size as u16).to_le_bytes());
    size
}
