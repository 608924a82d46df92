//! A borrowed view of one sample record.

mod branches;
mod callchain;
mod counters;
mod layout;
mod registers;

pub use branches::{Branch, BranchFlags, BranchStack};
pub use callchain::{Callchain, ChainEntry};
pub use counters::{Counter, Counters};
pub use layout::{Layout, Part};
pub use registers::{RegisterAbi, Registers};

use crate::cursor::Cursor;
use crate::{Attr, AttrFlags, Malformed, Misc, Record, SampleType, Words};
use layout::Growth;

/// What a sample cost, usually in cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight {
    pub value: u64,
    /// WEIGHT_STRUCT's two short fields, whose meaning depends on the vendor.
    pub extra: Option<(u16, u16)>,
}

/// A sample whose fields have been located. A field that its event does not record is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    record: Record<'a>,
    layout: &'a Layout,
    growth: Growth,
}

impl<'a> Sample<'a> {
    #[inline(always)]
    pub fn parse(record: Record<'a>, layout: &'a Layout) -> Result<Self, Malformed> {
        Ok(Self { record, layout, growth: layout.locate(record.bytes())? })
    }

    #[inline]
    pub fn record(&self) -> Record<'a> {
        self.record
    }

    #[inline]
    pub fn attr(&self) -> &'a Attr {
        self.layout.attr()
    }

    #[inline]
    pub fn misc(&self) -> Misc {
        self.record.misc()
    }

    /// Where a part lies in the record. Empty, at the place where it would go, if it is absent.
    #[inline]
    pub fn range(&self, part: Part) -> std::ops::Range<usize> {
        self.layout.range(self.growth, part)
    }

    #[inline]
    fn part(&self, part: Part) -> Option<&'a [u8]> {
        self.record.bytes().get(self.range(part)).filter(|bytes| !bytes.is_empty())
    }

    /// A part that is one word.
    #[inline]
    pub fn word(&self, part: Part) -> Option<u64> {
        self.layout.word(self.record.bytes(), self.growth, part)
    }

    /// Whether the fields fill the record exactly.
    pub(crate) fn is_exact(&self) -> bool {
        self.layout.end(self.growth) == self.record.bytes().len()
    }

    #[inline]
    pub fn ip(&self) -> Option<u64> {
        self.word(Part::Ip)
    }

    /// The process and thread id.
    #[inline]
    pub fn task(&self) -> Option<(i32, i32)> {
        self.word(Part::Task).map(|word| (word as i32, (word >> 32) as i32))
    }

    #[inline]
    pub fn time(&self) -> Option<u64> {
        self.word(Part::Time)
    }

    #[inline]
    pub fn id(&self) -> Option<u64> {
        self.word(Part::Identifier).or_else(|| self.word(Part::Id))
    }

    #[inline]
    pub fn cpu(&self) -> Option<u32> {
        self.word(Part::Cpu).map(|word| word as u32)
    }

    /// The recorded period, or else the event's fixed one. Unknown for a frequency.
    #[inline]
    pub fn period(&self) -> Option<u64> {
        let fixed = !self.attr().flags.contains(AttrFlags::FREQ);
        self.word(Part::Period).or(fixed.then_some(self.attr().sample_period))
    }

    pub fn counters(&self) -> Option<Counters<'a>> {
        Counters::parse(self.part(Part::Read)?, self.attr().read_format).ok()
    }

    #[inline]
    pub fn callchain(&self) -> Option<Callchain<'a>> {
        self.part(Part::Callchain)?.get(8..).map(|chain| Callchain(Words::new(chain)))
    }

    /// The event's own payload, with any padding.
    #[inline]
    pub fn raw(&self) -> Option<&'a [u8]> {
        self.part(Part::Raw)?.get(4..)
    }

    #[inline]
    pub fn branches(&self) -> Option<BranchStack<'a>> {
        BranchStack::new(self.part(Part::Branches)?, self.layout)
    }

    pub fn user_registers(&self) -> Option<Registers<'a>> {
        Registers::new(self.part(Part::UserRegisters)?, self.attr().sample_regs_user)
    }

    pub fn interrupt_registers(&self) -> Option<Registers<'a>> {
        Registers::new(self.part(Part::InterruptRegisters)?, self.attr().sample_regs_intr)
    }

    /// The valid bytes of the stack dump, from the stack pointer up.
    pub fn user_stack(&self) -> Option<&'a [u8]> {
        let mut part = Cursor::little(self.part(Part::UserStack)?);
        let size = part.u64().ok()?;
        let (dump, valid) = (part.take(size).ok()?, part.u64().ok()?);
        Some(&dump[..valid.min(size) as usize])
    }

    #[inline]
    pub fn weight(&self) -> Option<Weight> {
        let word = self.word(Part::Weight)?;
        Some(if self.attr().sample_type.contains(SampleType::WEIGHT) {
            Weight { value: word, extra: None }
        } else {
            let extra = Some(((word >> 32) as u16, (word >> 48) as u16));
            Weight { value: word & 0xffff_ffff, extra }
        })
    }

    pub fn aux(&self) -> Option<&'a [u8]> {
        self.part(Part::Aux)?.get(8..)
    }
}
