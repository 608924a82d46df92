//! The layouts of a record.

use core::fmt;

use super::Memory;
use crate::words::{bit, bits, nonzero, word};

/// A record format: bits 8 to 11 of `IA32_PERF_CAPABILITIES`.
///
/// | Format | First in | Adds |
/// |---|---|---|
/// | 0 | Core 2 | registers |
/// | 1 | Nehalem | counter status, memory |
/// | 2 | Haswell | eventing IP, transactions |
/// | 3 | Skylake | time stamp, a status that names the record's counters |
/// | 4 to 6 | Ice Lake | "adaptive": optional groups, XMM registers, branches |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Format(u8);

impl Format {
    /// `None` above 6.
    pub const fn new(number: u8) -> Option<Self> {
        if number <= 6 { Some(Self(number)) } else { None }
    }

    /// The number that it was made from.
    pub const fn number(self) -> u8 {
        self.0
    }

    /// The size in bytes of every record. `None` if the format is adaptive.
    pub fn record_size(self) -> Option<usize> {
        [144, 176, 192, 200].get(usize::from(self.0)).copied()
    }
}

/// Why bytes are not a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// They end before the record does.
    Truncated,
    /// The size in an adaptive record does not fit the groups that it announces.
    BadSize,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Truncated => "the PEBS record is cut short",
            Self::BadSize => "the PEBS record's size does not fit its groups; check the format",
        })
    }
}

impl core::error::Error for Error {}

/// The last hardware transaction before a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transaction {
    /// How long it ran.
    pub cycles: u32,
    /// Its kind and why it aborted: the low byte of Linux's `PERF_SAMPLE_TRANSACTION`.
    pub flags: u8,
}

/// An entry of the last branch record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The address of the branch.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// Whether it was mispredicted.
    pub mispredicted: bool,
    /// Cycles since the branch before it.
    pub cycles: Option<u16>,
    /// The whole `LBR_INFO` word, whose other bits depend on the CPU.
    pub info: u64,
}

// The groups of an adaptive record follow the basic one in the order of their bits.
const MEMORY_GROUP: u32 = 0;
const REGISTER_GROUP: u32 = 1;
const XMM_GROUP: u32 = 2;
const BRANCH_GROUP: u32 = 3;
const KNOWN_GROUPS: u32 = 4;
const BASIC_SIZE: usize = 32;
const BRANCH_SIZE: usize = 24;

/// Where a group starts, or would, in a record that begins with `header`.
fn group_offset(header: u64, group: u32) -> usize {
    let sizes = [32, 144, 256, BRANCH_SIZE * (bits(header, 24, 31) as usize + 1)];
    let before = (0..group).zip(sizes).filter(|&(earlier, _)| bit(header, earlier));
    BASIC_SIZE + before.map(|(_, size)| size).sum::<usize>()
}

fn adaptive_size(format: Format, header: u64) -> Result<usize, Error> {
    let (size, known) = (bits(header, 48, 63) as usize, group_offset(header, KNOWN_GROUPS));
    let fits = match bits(header, KNOWN_GROUPS, 23) {
        0 => size == known,
        _ => format.0 >= 6 && size >= known && size.is_multiple_of(8),
    };
    if fits { Ok(size) } else { Err(Error::BadSize) }
}

/// One record, borrowed from its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    format: Format,
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Reads the record at the start of `bytes`, which may go on beyond it.
    pub fn parse(format: Format, bytes: &'a [u8]) -> Result<Self, Error> {
        let size = match format.record_size() {
            Some(size) => size,
            None => adaptive_size(format, word(bytes, 0).ok_or(Error::Truncated)?)?,
        };
        Ok(Self { format, bytes: bytes.get(..size).ok_or(Error::Truncated)? })
    }

    /// The whole record.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The address of the instruction that caused the record. From format 2.
    pub fn eventing_ip(&self) -> Option<u64> {
        self.word(22, 1)
    }

    /// The address of the instruction that ran next, to which the registers belong.
    pub fn next_ip(&self) -> Option<u64> {
        word(self.register_words()?, 1)
    }

    /// A bit for each counter. From format 3 these are the counters that the record is for. In
    /// formats 1 and 2 they are all that had overflowed, for which see [`Owner`](super::Owner).
    pub fn status(&self) -> Option<u64> {
        self.word(18, 2)
    }

    /// The time-stamp counter. From format 3.
    pub fn tsc(&self) -> Option<u64> {
        self.word(24, 3)
    }

    /// Cycles between the retirement of the instruction before and of this one, on CPUs that tell.
    pub fn retire_latency(&self) -> Option<u16> {
        nonzero(bits(self.header()?, 32, 47)).map(|cycles| cycles as u16)
    }

    /// The memory access. `None` too if the event is not one that fills these words.
    pub fn memory(&self) -> Option<Memory> {
        let words = self.memory_words()?;
        Memory::new(word(words, 0)?, word(words, 1)?, word(words, 2)?)
    }

    /// The last transaction, if there was one. From format 2.
    pub fn transaction(&self) -> Option<Transaction> {
        let tsx = match self.header() {
            Some(_) => word(self.memory_words()?, 3),
            None => word(self.bytes, 23),
        };
        let tsx = nonzero(tsx?)?;
        Some(Transaction { cycles: tsx as u32, flags: (tsx >> 32) as u8 })
    }

    /// One of `xmm0` to `xmm15`, if the record has that group.
    pub fn xmm(&self, number: usize) -> Option<u128> {
        self.group(XMM_GROUP)?.as_chunks().0.get(number).map(|bytes| u128::from_le_bytes(*bytes))
    }

    /// The last branches, newest first, without the slots that are empty.
    pub fn branches(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let entries = self.group(BRANCH_GROUP).unwrap_or_default().chunks_exact(BRANCH_SIZE);
        entries.filter_map(|entry| {
            let (from, to, info) = (word(entry, 0)?, word(entry, 1)?, word(entry, 2)?);
            let cycles = nonzero(bits(info, 0, 15)).map(|cycles| cycles as u16);
            (from | to != 0).then_some(Branch {
                from,
                to,
                mispredicted: bit(info, 63),
                cycles,
                info,
            })
        })
    }

    /// The groups at the end of a format 6 record that this crate steps over.
    pub fn unknown_groups(&self) -> &'a [u8] {
        let rest = |header| self.bytes.get(group_offset(header, KNOWN_GROUPS)..);
        self.header().and_then(rest).unwrap_or_default()
    }

    pub(super) fn is_adaptive(&self) -> bool {
        self.format.record_size().is_none()
    }

    /// Flags, IP and the sixteen general registers, at the start of the result.
    pub(super) fn register_words(&self) -> Option<&'a [u8]> {
        if self.is_adaptive() { self.group(REGISTER_GROUP) } else { Some(self.bytes) }
    }

    fn memory_words(&self) -> Option<&'a [u8]> {
        if self.is_adaptive() { self.group(MEMORY_GROUP) } else { self.bytes.get(152..) }
    }

    fn header(&self) -> Option<u64> {
        word(self.bytes, 0).filter(|_| self.is_adaptive())
    }

    /// Each fixed format only adds words, so a word that a format lacks lies beyond its record.
    fn word(&self, if_fixed: usize, if_adaptive: usize) -> Option<u64> {
        word(self.bytes, if self.is_adaptive() { if_adaptive } else { if_fixed })
    }

    fn group(&self, group: u32) -> Option<&'a [u8]> {
        let header = self.header().filter(|&header| bit(header, group))?;
        self.bytes.get(group_offset(header, group)..group_offset(header, group + 1))
    }
}
