//! Where each field of a sample lies, worked out once for each event.

use std::ops::Range;

use bitflags::Flags;

use super::Counters;
use crate::cursor::word_at;
use crate::{Attr, BranchFilter, Malformed, Record, SampleType};

macro_rules! parts {
    ($($part:ident: $($bit:ident)|+,)*) => {
        /// The parts of a sample, in the order of the record, which is not that of their bits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Part { $($part),* }

        impl Part {
            pub const ALL: &[Self] = &[$(Self::$part),*];

            /// Whether samples of this type hold the part.
            pub fn is_in(self, sample_type: SampleType) -> bool {
                sample_type.intersects(match self { $(Self::$part => $(SampleType::$bit)|+),* })
            }
        }
    };
}

parts! {
    Identifier: IDENTIFIER,
    Ip: IP,
    Task: TID,
    Time: TIME,
    Address: ADDR,
    Id: ID,
    StreamId: STREAM_ID,
    Cpu: CPU,
    Period: PERIOD,
    Read: READ,
    Callchain: CALLCHAIN,
    Raw: RAW,
    Branches: BRANCH_STACK,
    UserRegisters: REGS_USER,
    UserStack: STACK_USER,
    Weight: WEIGHT | WEIGHT_STRUCT,
    DataSource: DATA_SRC,
    Transaction: TRANSACTION,
    InterruptRegisters: REGS_INTR,
    PhysicalAddress: PHYS_ADDR,
    Cgroup: CGROUP,
    DataPageSize: DATA_PAGE_SIZE,
    CodePageSize: CODE_PAGE_SIZE,
    Aux: AUX,
}

impl Part {
    fn has_variable_size(self) -> bool {
        matches!(self, Self::InterruptRegisters | Self::Aux)
            || (Self::Read..=Self::UserStack).contains(&self)
    }
}

/// Where each part starts, and then where the last one ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets([u16; Part::ALL.len() + 1]);

impl Offsets {
    #[inline]
    pub fn range(&self, part: Part) -> Range<usize> {
        self.0[part as usize].into()..self.0[part as usize + 1].into()
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.0[Part::ALL.len()].into()
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    attr: Attr,
    pub(super) branch_counters: bool,
    /// As if every part of variable size were empty.
    fixed: Offsets,
    variable: Vec<Part>,
}

impl Layout {
    pub fn new(attr: &Attr) -> Self {
        Self::in_group(attr, attr.branch_sample_type.contains(BranchFilter::COUNTERS))
    }

    /// Branch counters are there if any member of the event's group asked for them.
    pub(crate) fn in_group(attr: &Attr, branch_counters: bool) -> Self {
        let mut fixed = Offsets([Record::HEADER_SIZE as u16; _]);
        let mut variable = Vec::new();
        for &part in Part::ALL {
            let mut size = 0;
            match (part.is_in(attr.sample_type), part.has_variable_size()) {
                (true, true) => variable.push(part),
                (true, false) => size = 8,
                (false, _) => {}
            }
            fixed.0[part as usize + 1] = fixed.0[part as usize] + size;
        }
        Self { attr: *attr, branch_counters, fixed, variable }
    }

    #[inline]
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// The offset of a part that no variable part precedes: those up to the period.
    #[inline]
    pub fn leading_offset(&self, part: Part) -> Option<usize> {
        let range = self.fixed.range(part);
        (part <= Part::Period && !range.is_empty()).then_some(range.start)
    }

    /// Reads a leading part without checking the rest of the sample.
    #[inline]
    pub fn peek(&self, record: Record<'_>, part: Part) -> Option<u64> {
        word_at(record.bytes(), self.leading_offset(part)?)
    }

    #[inline]
    pub(super) fn locate(&self, record: &[u8]) -> Result<Offsets, Malformed> {
        if self.variable.is_empty() {
            return if self.fixed.end() <= record.len() { Ok(self.fixed) } else { Err(Malformed) };
        }
        let little = |_: Part, word: u64| word;
        let located = self.walk(record, true, little);
        match located {
            Ok(offsets) if offsets.end() == record.len() => located,
            _ => self.locate_inexact(record, located),
        }
    }

    #[cold]
    fn locate_inexact(
        &self,
        record: &[u8],
        located: Result<Offsets, Malformed>,
    ) -> Result<Offsets, Malformed> {
        // A driver without a branch stack makes some kernels leave out the hardware index.
        match self.walk(record, false, |_, word| word) {
            Ok(offsets) if offsets.end() == record.len() => Ok(offsets),
            // An unknown branch option may be what added the bytes.
            _ if self.attr.branch_sample_type.contains_unknown_bits() => Err(Malformed),
            _ => located,
        }
    }

    /// The parts of a sample that is still big-endian.
    pub(crate) fn big_endian_parts(
        &self,
        record: &[u8],
    ) -> Result<impl Iterator<Item = (Part, Range<usize>)> + use<>, Malformed> {
        let offsets = self.walk(record, true, |part, word| match part {
            Part::Raw => (word as u32).swap_bytes().into(),
            _ => word.swap_bytes(),
        })?;
        let parts = Part::ALL.iter().map(move |&part| (part, offsets.range(part)));
        Ok(parts.filter(|(_, range)| !range.is_empty()))
    }

    #[inline]
    fn walk(
        &self,
        record: &[u8],
        index_when_empty: bool,
        decode: impl Fn(Part, u64) -> u64,
    ) -> Result<Offsets, Malformed> {
        let mut offsets = self.fixed;
        for &part in &self.variable {
            let first = word_at(record, offsets.range(part).start).ok_or(Malformed)?;
            let size = self.size_of(part, decode(part, first), index_when_empty)?;
            if size > record.len().saturating_sub(offsets.end()) as u64 {
                return Err(Malformed);
            }
            for (index, offset) in offsets.0.iter_mut().enumerate() {
                *offset += if index > part as usize { size as u16 } else { 0 };
            }
        }
        if offsets.end() <= record.len() { Ok(offsets) } else { Err(Malformed) }
    }

    /// The size of a variable part, from its first word.
    #[inline]
    fn size_of(&self, part: Part, first: u64, index_when_empty: bool) -> Result<u64, Malformed> {
        // No count above this fits a record, and no product below overflows.
        let count = first.min(1 << 16);
        let registers = |mask: u64| match first {
            0 => Ok(8),
            1 | 2 => Ok(8 + 8 * u64::from(mask.count_ones())),
            _ => Err(Malformed),
        };
        Ok(match part {
            Part::Read => Counters::size(self.attr.read_format, count),
            Part::Callchain => 8 + 8 * count,
            Part::Raw => 4 + (first & 0xffff_ffff),
            Part::Branches => {
                let index = self.has_branch_index() && (count > 0 || index_when_empty);
                8 + 8 * u64::from(index) + count * if self.branch_counters { 32 } else { 24 }
            }
            Part::UserRegisters => registers(self.attr.sample_regs_user)?,
            Part::InterruptRegisters => registers(self.attr.sample_regs_intr)?,
            Part::UserStack if count > 0 => 16 + count,
            _ => 8 + count,
        })
    }

    #[inline]
    pub(crate) fn has_branch_index(&self) -> bool {
        self.attr.branch_sample_type.contains(BranchFilter::HW_INDEX)
    }
}
