//! Between the drain and the writer: counting, filtering and trimming samples in place.

use std::ops::AddAssign;

use skidless_perfdata::{Events, Part, Record, RecordType, Sample};

use crate::Chooser;
use crate::arming::Deputies;

/// Decides which samples are written. Each stream has filters of its own.
pub(crate) trait Filter: Send {
    /// Sees the side-band records, ahead of the samples that were drained with them.
    fn observe(&mut self, record: Record<'_>);

    fn keeps(&mut self, sample: &Sample<'_>) -> bool;
}

/// What passed through a sieve.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub samples: u64,
    /// According to LOST records, which the kernel writes only once there is room again.
    pub lost_in_rings: u64,
    /// PEBS collisions and the like.
    pub lost_in_hardware: u64,
    pub throttles: u64,
    /// By the chooser.
    pub dropped: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.lost_in_rings += other.lost_in_rings;
        self.lost_in_hardware += other.lost_in_hardware;
        self.throttles += other.throttles;
        self.dropped += other.dropped;
    }
}

pub(crate) struct Sieve<'a> {
    pub events: &'a Events,
    pub deputies: &'a Deputies,
    pub filters: Vec<Box<dyn Filter + 'a>>,
    pub chooser: Option<Box<dyn Chooser>>,
    pub tally: Tally,
}

/// A stack dump that is longer than the stack: where it lies in its record, and its valid size.
struct Slack {
    part: std::ops::Range<usize>,
    valid: usize,
}

impl Sieve<'_> {
    /// `records` come from the rings for samples.
    pub fn sift(&mut self, records: &mut Vec<u8>) {
        self.deputies.renumber(records);
        let (mut read, mut written) = (0, 0);
        while let Some(record) = Record::first(&records[read..]) {
            let size = record.bytes().len();
            match self.judge(record) {
                None => {}
                Some(Some(slack)) => written += trim(records, read..read + size, written, slack),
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
        let dropped = self.chooser.as_mut().map_or(0, |chooser| chooser.sift(records));
        self.tally.samples -= dropped;
        self.tally.dropped += dropped;
    }

    /// The records that end a file.
    pub fn close(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        self.chooser.iter_mut().for_each(|chooser| chooser.close(&mut records));
        records
    }

    /// `None` drops the record.
    fn judge(&mut self, record: Record<'_>) -> Option<Option<Slack>> {
        let word = |index: usize| {
            record.body().as_chunks().0.get(index).map_or(0, |word| u64::from_le_bytes(*word))
        };
        match record.kind() {
            RecordType::SAMPLE => {
                let layout = self.events.with_id(word(0)).map(|event| self.events.layout(event));
                let sample = layout.and_then(|layout| Sample::parse(record, layout).ok());
                if sample.is_some_and(|sample| {
                    !self.filters.iter_mut().all(|filter| filter.keeps(&sample))
                }) {
                    return None;
                }
                self.tally.samples += 1;
                return Some(sample.and_then(slack));
            }
            RecordType::LOST => self.tally.lost_in_rings += word(1),
            RecordType::LOST_SAMPLES => self.tally.lost_in_hardware += word(0),
            RecordType::THROTTLE => self.tally.throttles += 1,
            _ => {}
        }
        Some(None)
    }
}

fn slack(sample: Sample<'_>) -> Option<Slack> {
    let (part, valid) = (sample.range(Part::UserStack), sample.user_stack()?.len());
    (kept_size(valid) + 16 < part.len()).then_some(Slack { part, valid })
}

/// One word stays unused, so that readers still see that the stack ended before the dump did.
fn kept_size(valid: usize) -> usize {
    valid.next_multiple_of(8) + 8
}

/// Moves the record at `from` down to `to` without the unused part of its dump, which holds stale
/// bytes of the ring. Gives its new size.
fn trim(
    records: &mut [u8],
    from: std::ops::Range<usize>,
    to: usize,
    Slack { part, valid }: Slack,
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
