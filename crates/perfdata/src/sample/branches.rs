//! The last taken branches before a sample.

use crate::cursor::Cursor;
use crate::{Layout, Words};

/// What the hardware said about one branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BranchFlags(pub u64);

impl BranchFlags {
    /// For flags that have no [`Self::kind`] yet.
    #[inline]
    pub fn with_kind(self, kind: u8) -> Self {
        Self(self.0 | u64::from(kind & 15) << 20)
    }

    /// The width of each bit-field, from the lowest.
    const WIDTHS: [u32; 9] = [1, 1, 1, 1, 16, 4, 2, 4, 3];

    /// From a word whose bit-fields run from the top.
    pub(crate) fn from_big_endian(word: u64) -> Self {
        let (mut flags, mut low) = (0, 0);
        for width in Self::WIDTHS {
            flags |= (word << low >> (64 - width)) << low;
            low += width;
        }
        Self(flags)
    }

    /// `None` if the hardware does not say.
    #[inline]
    pub fn mispredicted(self) -> Option<bool> {
        (self.0 & 3 != 0).then_some(self.0 & 1 != 0)
    }

    #[inline]
    pub fn in_transaction(self) -> bool {
        self.0 & 4 != 0
    }

    #[inline]
    pub fn aborted(self) -> bool {
        self.0 & 8 != 0
    }

    /// Cycles since the previous branch.
    #[inline]
    pub fn cycles(self) -> Option<u16> {
        Some((self.0 >> 4) as u16).filter(|&cycles| cycles != 0)
    }

    #[inline]
    pub fn kind(self) -> u8 {
        (self.0 >> 20) as u8 & 15
    }

    #[inline]
    pub fn speculation(self) -> u8 {
        (self.0 >> 24) as u8 & 3
    }

    /// The kind, where [`Self::kind`] is 15.
    #[inline]
    pub fn new_kind(self) -> u8 {
        (self.0 >> 26) as u8 & 15
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub flags: BranchFlags,
}

#[derive(Clone, Copy, Debug)]
pub struct BranchStack<'a> {
    /// The hardware slot of the newest entry.
    pub hardware_index: Option<u64>,
    entries: &'a [[u8; 24]],
    /// A word for each entry, if the event's group counts in branch records.
    pub counters: Words<'a>,
}

impl<'a> BranchStack<'a> {
    #[inline]
    pub(super) fn new(part: &'a [u8], layout: &Layout) -> Option<Self> {
        let mut part = Cursor::little(part);
        let count = part.u64().ok()?;
        let hardware_index = layout.has_branch_index().then(|| part.u64().ok()).flatten();
        let entries = part.take(count * 24).ok()?.as_chunks().0;
        Some(Self { hardware_index, entries, counters: Words::new(part.rest()) })
    }

    /// Newest first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Branch> + ExactSizeIterator + use<'a> {
        self.entries.iter().map(|entry| {
            let word = |index| Words::new(entry).get(index).unwrap_or_default();
            Branch { from: word(0), to: word(1), flags: BranchFlags(word(2)) }
        })
    }
}
