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

/// How many parts of variable size there can be before the part with this index.
#[inline]
const fn variable_parts_before(index: usize) -> usize {
    const READ: usize = Part::Read as usize;
    match index {
        ..=READ => 0,
        _ if index <= Part::UserStack as usize => index - READ,
        _ if index <= Part::InterruptRegisters as usize => 6,
        _ if index <= Part::Aux as usize => 7,
        _ => 8,
    }
}

/// For each of the eight variable parts, its size plus those before it, in 16 bits. One number,
/// because copying an array of offsets for each sample costs more than all the rest of parsing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Growth(u128);

impl Growth {
    #[inline]
    fn before(self, index: usize) -> usize {
        match variable_parts_before(index) {
            0 => 0,
            count => usize::from((self.0 >> (16 * (count - 1))) as u16),
        }
    }

    #[inline]
    fn add(self, part: Part, size: u16) -> Self {
        const EACH: u128 = u128::MAX / 0xffff;
        Self(self.0 + u128::from(size) * (EACH << (16 * variable_parts_before(part as usize))))
    }
}

const END: usize = Part::ALL.len();

#[derive(Clone, Debug)]
pub struct Layout {
    attr: Attr,
    pub(super) branch_counters: bool,
    /// Where each part starts, and then where the last ends, if every variable part is empty.
    fixed: [u16; END + 1],
    /// The same for each part that is present and one word; for the others, beyond any record.
    words: [u32; END],
    variable: Vec<Part>,
}

impl Layout {
    pub fn new(attr: &Attr) -> Self {
        Self::in_group(attr, attr.branch_sample_type.contains(BranchFilter::COUNTERS))
    }

    /// Branch counters are there if any member of the event's group asked for them.
    pub(crate) fn in_group(attr: &Attr, branch_counters: bool) -> Self {
        let (mut fixed, mut words) = ([Record::HEADER_SIZE as u16; END + 1], [1 << 16; END]);
        let mut variable = Vec::new();
        for (index, &part) in Part::ALL.iter().enumerate() {
            fixed[index + 1] = fixed[index];
            match (part.is_in(attr.sample_type), part.has_variable_size()) {
                (true, true) => variable.push(part),
                (true, false) => {
                    (words[index], fixed[index + 1]) = (fixed[index].into(), fixed[index] + 8)
                }
                (false, _) => {}
            }
        }
        Self { attr: *attr, branch_counters, fixed, words, variable }
    }

    #[inline]
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// The offset of a part that no variable part precedes: those up to the period.
    #[inline]
    pub fn leading_offset(&self, part: Part) -> Option<usize> {
        let offset = self.words[part as usize] as usize;
        (part <= Part::Period && offset < 1 << 16).then_some(offset)
    }

    /// Reads a leading part without checking the rest of the sample.
    #[inline]
    pub fn peek(&self, record: Record<'_>, part: Part) -> Option<u64> {
        self.word(record.bytes(), Growth::default(), part).filter(|_| part <= Part::Period)
    }

    #[inline]
    pub(super) fn word(&self, record: &[u8], growth: Growth, part: Part) -> Option<u64> {
        word_at(record, self.words[part as usize] as usize + growth.before(part as usize))
    }

    #[inline]
    fn offset(&self, growth: Growth, index: usize) -> usize {
        usize::from(self.fixed[index]) + growth.before(index)
    }

    #[inline]
    pub(super) fn range(&self, growth: Growth, part: Part) -> Range<usize> {
        self.offset(growth, part as usize)..self.offset(growth, part as usize + 1)
    }

    #[inline]
    pub(super) fn end(&self, growth: Growth) -> usize {
        self.offset(growth, END)
    }

    #[inline(always)]
    pub(super) fn locate(&self, record: &[u8]) -> Result<Growth, Malformed> {
        let growth = match self.variable[..] {
            [] => Growth::default(),
            // The commonest layout after the plain one.
            [Part::Callchain] => {
                let count = word_at(record, self.fixed[Part::Callchain as usize].into());
                Growth::default()
                    .add(Part::Callchain, 8 + 8 * count.ok_or(Malformed)?.min(8190) as u16)
            }
            _ => return self.locate_any(record),
        };
        if self.end(growth) <= record.len() { Ok(growth) } else { Err(Malformed) }
    }

    fn locate_any(&self, record: &[u8]) -> Result<Growth, Malformed> {
        let walk = |index_when_empty| self.walk(record, index_when_empty, |_, word| word);
        let is_exact = |growth: &Growth| self.end(*growth) == record.len();
        let located = walk(true);
        // A driver without a branch stack makes some kernels leave out the hardware index.
        match located.ok().filter(is_exact).or_else(|| walk(false).ok().filter(is_exact)) {
            Some(growth) => Ok(growth),
            // An unknown branch option may be what added the bytes.
            None if self.attr.branch_sample_type.contains_unknown_bits() => Err(Malformed),
            None => located,
        }
    }

    /// Where the stack dump's size lies in a sample that begins with `head`, if that shows it.
    pub fn dump_offset(&self, head: &[u8]) -> Option<usize> {
        let mut grown = 0;
        for &part in &self.variable {
            let start = usize::from(self.fixed[part as usize]) + grown;
            if part == Part::UserStack {
                return Some(start);
            }
            grown += usize::try_from(self.size_of(part, word_at(head, start)?, true).ok()?).ok()?;
        }
        None
    }

    /// The parts of a sample that is still big-endian.
    pub(crate) fn big_endian_parts(
        &self,
        record: &[u8],
    ) -> Result<impl Iterator<Item = (Part, Range<usize>)> + use<'_>, Malformed> {
        let growth = self.walk(record, true, |part, word| match part {
            Part::Raw => (word as u32).swap_bytes().into(),
            _ => word.swap_bytes(),
        })?;
        let parts = Part::ALL.iter().map(move |&part| (part, self.range(growth, part)));
        Ok(parts.filter(|(_, range)| !range.is_empty()))
    }

    #[inline]
    fn walk(
        &self,
        record: &[u8],
        index_when_empty: bool,
        decode: impl Fn(Part, u64) -> u64,
    ) -> Result<Growth, Malformed> {
        let room = record.len().checked_sub(self.fixed[END].into()).ok_or(Malformed)?;
        let (mut growth, mut grown) = (Growth::default(), 0);
        for &part in &self.variable {
            let start = usize::from(self.fixed[part as usize]) + grown;
            let first = decode(part, word_at(record, start).ok_or(Malformed)?);
            let size = self.size_of(part, first, index_when_empty)?;
            if size > (room - grown) as u64 {
                return Err(Malformed);
            }
            (growth, grown) = (growth.add(part, size as u16), grown + size as usize);
        }
        Ok(growth)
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
