//! Walking a buffer, keeping every good record and counting all else.

use core::fmt;

use super::{Error, Format, Record};
use crate::words::word;

/// The fields of the debug-store area that say which part of the PEBS buffer is filled.
/// The interrupt threshold is not among them, because it does not limit that part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugStore {
    /// The address of the buffer.
    pub base: u64,
    /// Where the CPU will write the next record.
    pub index: u64,
    /// The address at which recording stops.
    pub absolute_maximum: u64,
}

impl DebugStore {
    /// Reads the start of the area that `IA32_DS_AREA` points to. `None` if it is too short.
    pub fn parse(area: &[u8]) -> Option<Self> {
        Some(Self { base: word(area, 4)?, index: word(area, 5)?, absolute_maximum: word(area, 6)? })
    }

    /// Walks the filled part of `buffer`, the memory from `base` on. `counters` is as for
    /// [`Drain::new`].
    ///
    /// An index outside the buffer is reported and taken to be at the nearer end. Records from an
    /// earlier round may then come again, unless the buffer was zeroed in between.
    pub fn drain<'a>(&self, format: Format, buffer: &'a [u8], counters: u64) -> Drain<'a> {
        let capacity = self.absolute_maximum.saturating_sub(self.base).min(buffer.len() as u64);
        let filled = self.index.saturating_sub(self.base).min(capacity);
        let mut drain = Drain::new(format, &buffer[..filled as usize], counters);
        drain.report.index_outside = self.index.checked_sub(self.base) != Some(filled);
        drain.room = Some((capacity - filled) as usize);
        drain
    }
}

/// Which counters a record is a sample of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Each of these, a bit for a counter.
    Counters(u64),
    /// Some of these, but the record does not say which. Its contents are good, yet crediting
    /// it to any one event would be a guess: Linux counts it as lost for each.
    Collision(u64),
    /// None of the counters that use PEBS.
    Unknown,
}

/// What a [`Drain`] has met so far. It displays as one line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Records given out, whatever their [`Owner`].
    pub records: usize,
    /// Those of them with an [`Owner::Collision`].
    pub collisions: usize,
    /// Those of them with an [`Owner::Unknown`].
    pub unowned: usize,
    /// Records that were all zeros, and skipped. Adaptive ones have lost their size, and are
    /// taken to be as long as the record before them.
    pub zero_records: usize,
    /// Bytes skipped because no adaptive record starts there.
    pub unreadable_bytes: usize,
    /// Bytes of a last, incomplete record: the index was not between two records.
    pub partial_bytes: usize,
    /// The index was outside the buffer.
    pub index_outside: bool,
    /// There was no room for another record, so the CPU may have dropped some.
    pub full: bool,
}

impl Report {
    /// Whether there was nothing but good records.
    pub fn is_clean(&self) -> bool {
        *self == Self { records: self.records, ..Self::default() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "records: {}", self.records)?;
        let counts = [
            ("status collisions", self.collisions),
            ("records of no counter", self.unowned),
            ("all-zero records skipped", self.zero_records),
            ("unreadable bytes skipped", self.unreadable_bytes),
            ("bytes of an incomplete last record", self.partial_bytes),
        ];
        for (what, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            write!(out, "; {what}: {count}")?;
        }
        let flags = [
            ("the index was outside the buffer", self.index_outside),
            ("the buffer was full", self.full),
        ];
        flags.into_iter().filter(|flag| flag.1).try_for_each(|(what, _)| write!(out, "; {what}"))
    }
}

/// The good records of a buffer, oldest first. Iterate over `&mut drain`, then read its
/// [`report`](Self::report).
#[derive(Clone, Debug)]
pub struct Drain<'a> {
    format: Format,
    rest: &'a [u8],
    counters: u64,
    /// The bytes between the index and the end of the buffer, if those are known.
    room: Option<usize>,
    last_size: Option<usize>,
    report: Report,
}

impl<'a> Drain<'a> {
    /// Walks all of `records`, such as a dump of a buffer from its base to its index.
    ///
    /// `counters` has a bit for each counter that uses PEBS, as in `IA32_PEBS_ENABLE`. Give
    /// `u64::MAX` if that is not known.
    pub fn new(format: Format, records: &'a [u8], counters: u64) -> Self {
        // The status and enable registers have other flags above their counters.
        let possible: u64 = match format.number() {
            0 => 1,
            1 | 2 => 0xff,
            _ => (1 << 48) - 1,
        };
        Self {
            format,
            rest: records,
            counters: counters & possible,
            room: None,
            last_size: format.record_size(),
            report: Report::default(),
        }
    }

    /// The counts so far, which are complete once the iterator has ended.
    pub fn report(&self) -> Report {
        let full = self.room.zip(self.last_size).is_some_and(|(room, size)| room < size);
        Report { full, ..self.report }
    }

    fn owner(&mut self, record: &Record<'_>) -> Owner {
        let status = record.status().unwrap_or(0);
        let named = status & self.counters;
        match named.count_ones() {
            0 if status == 0 && self.counters.is_power_of_two() => Owner::Counters(self.counters),
            0 => {
                self.report.unowned += 1;
                Owner::Unknown
            }
            2.. if self.format.number() < 3 => {
                self.report.collisions += 1;
                Owner::Collision(named)
            }
            _ => Owner::Counters(named),
        }
    }

    fn advance(&mut self, bytes: usize) -> usize {
        self.rest = &self.rest[bytes..];
        bytes
    }

    /// Gets past bytes that are not a record.
    fn skip_damage(&mut self, error: Error) {
        let zeros = self.rest.as_chunks::<8>().0.iter().take_while(|word| **word == [0; 8]).count();
        if self.format.record_size().is_some() {
            self.report.partial_bytes += self.advance(self.rest.len());
        } else if zeros * 8 >= SMALLEST_RECORD {
            let skipped = self.advance(zeros * 8);
            self.report.zero_records += (skipped / self.last_size.unwrap_or(skipped)).max(1);
        } else if let Some(offset) = self.next_trusted_offset() {
            self.report.unreadable_bytes += self.advance(offset);
        } else if error == Error::Truncated {
            self.report.partial_bytes += self.advance(self.rest.len());
        } else {
            self.report.unreadable_bytes += self.advance(self.rest.len());
        }
    }

    /// Records have no marker, and a register's value can look like a header. So after damage a
    /// record is believed only if another follows it, or the end.
    fn next_trusted_offset(&self) -> Option<usize> {
        (8..self.rest.len()).step_by(8).find(|&offset| {
            Record::parse(self.format, &self.rest[offset..]).is_ok_and(|record| {
                let after = &self.rest[offset + record.bytes().len()..];
                Record::parse(self.format, after) != Err(Error::BadSize)
            })
        })
    }
}

const SMALLEST_RECORD: usize = 32;

impl<'a> Iterator for Drain<'a> {
    type Item = (Record<'a>, Owner);

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match Record::parse(self.format, self.rest) {
                Err(error) => self.skip_damage(error),
                Ok(record) => {
                    self.last_size = Some(self.advance(record.bytes().len()));
                    if record.bytes().iter().any(|&byte| byte != 0) {
                        self.report.records += 1;
                        return Some((record, self.owner(&record)));
                    }
                    self.report.zero_records += 1;
                }
            }
        }
        None
    }
}
