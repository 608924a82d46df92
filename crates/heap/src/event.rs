//! How a recording holds what is known of the heap. `docs/formats.md` describes it.

use skidless_perfdata::{Attr, EventType};

/// The events whose periods are bytes. The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bytes {
    Allocated = 8,
    /// Those that were not freed when their process or the file ended.
    Live = 9,
}

impl Bytes {
    pub const ALL: [Self; 2] = [Self::Allocated, Self::Live];

    pub fn event_name(self) -> &'static str {
        match self {
            Self::Allocated => "alloc-bytes",
            Self::Live => "live-bytes",
        }
    }

    pub fn attr(self) -> Attr {
        let (kind, config1) = (EventType::SOFTWARE, u64::from_le_bytes(*b"skidless"));
        Attr { kind, config: 0x736b, config1, config2: self as u64, ..Attr::default() }
    }

    pub fn of(attr: &Attr) -> Option<Self> {
        let identity = |it: &Attr| (it.kind, it.config, it.config1, it.config2);
        Self::ALL.into_iter().find(|it| identity(&it.attr()) == identity(attr))
    }
}

/// The flags of a real transaction never have a bit in this byte.
const MARK: u64 = 0xa1 << 56;

/// What a sample has in the place of its transaction flags, for the return address of an allocation.
pub fn word_for(site: u64) -> u64 {
    MARK | site
}

pub fn site_in(word: u64) -> Option<u64> {
    (word >> 56 == MARK >> 56).then_some(word ^ MARK)
}
