//! The `perf_mem_data_src` word: where a memory access was served.

/// A sample's data source. Each accessor gives `None` for what the hardware did not report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataSource(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Load,
    Store,
    Prefetch,
    Execute,
}

/// A level of the memory hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    L0,
    L1,
    /// The line fill buffer, or AMD's miss address buffer.
    FillBuffer,
    L2,
    L2MissBuffer,
    L3,
    L4,
    MemorySideCache,
    AnyCache,
    Ram,
    PersistentMemory,
    Cxl,
    Io,
    Uncached,
}

/// How far away the data was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hops {
    SameNode,
    SameSocket,
    SameBoard,
    OtherBoard,
}

/// What other caches said when they were asked for the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Snoop {
    /// They were not asked.
    None,
    Hit,
    Miss,
    /// One of them held it modified.
    HitModified,
    Forward,
    Peer,
}

/// The outcome of address translation. Several levels are set if the hardware cannot tell which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tlb {
    pub hit: Option<bool>,
    pub l1: bool,
    pub l2: bool,
    pub walker: bool,
    pub fault: bool,
}

/// Why a load had to wait for an earlier store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocked {
    /// The store's data could not be forwarded.
    pub data: bool,
    /// The store's address was not known yet.
    pub address: bool,
}

/// Which agent or part of memory served the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    LocalSharedCache,
    LocalUnsharedCache,
    OtherIo,
    OtherSharedCache,
    OtherUnsharedCache,
    Mmio,
    /// Memory regions 0 to 7.
    Memory(u8),
}

/// The older form of the level: a flag for each, with the distance built in.
/// In bit order, with perf's text and whether the level is remote.
pub(super) const LEGACY_LEVELS: [(Level, &str, bool); 11] = [
    (Level::L1, "L1", false),
    (Level::FillBuffer, "LFB/MAB", false),
    (Level::L2, "L2", false),
    (Level::L3, "L3", false),
    (Level::Ram, "Local RAM", false),
    (Level::Ram, "Remote RAM (1 hop)", true),
    (Level::Ram, "Remote RAM (2 hops)", true),
    (Level::AnyCache, "Remote Cache (1 hop)", true),
    (Level::AnyCache, "Remote Cache (2 hops)", true),
    (Level::Io, "I/O", false),
    (Level::Uncached, "Uncached", false),
];

/// Bit positions. Each group of flags begins with one that says "not available".
pub(super) mod bit {
    pub const OPERATION: u32 = 0;
    pub const LEVEL_HIT: u32 = 6;
    pub const LEGACY_LEVEL: u32 = 8;
    pub const SNOOP: u32 = 19;
    pub const LOCK: u32 = 24;
    pub const TLB: u32 = 26;
    pub const LEVEL_NUMBER: u32 = 33;
    pub const REMOTE: u32 = 37;
    pub const SNOOP_FORWARD: u32 = 38;
    pub const SNOOP_PEER: u32 = 39;
    pub const BLOCKED: u32 = 40;
    pub const HOPS: u32 = 43;
    pub const REGION: u32 = 46;
}

impl DataSource {
    pub fn operation(self) -> Option<Operation> {
        let all = [Operation::Load, Operation::Store, Operation::Prefetch, Operation::Execute];
        let flags = self.field(bit::OPERATION + 1, 4);
        all.get(flags.trailing_zeros() as usize).copied().filter(|_| !self.has(bit::OPERATION))
    }

    /// The level that [`hit`](Self::hit) is about, from whichever form the kernel filled.
    pub fn level(self) -> Option<Level> {
        self.numbered_level().or_else(|| self.legacy_levels().next().map(|entry| entry.0))
    }

    /// Whether the access hit or missed at its [`level`](Self::level).
    pub fn hit(self) -> Option<bool> {
        self.hit_or_miss(bit::LEVEL_HIT)
    }

    pub fn remote(self) -> Option<bool> {
        if self.has(bit::REMOTE) {
            return Some(true);
        }
        match self.numbered_level() {
            Some(_) => Some(false),
            None => self.legacy_levels().next().map(|entry| entry.2),
        }
    }

    pub fn hops(self) -> Option<Hops> {
        match self.field(bit::HOPS, 3) {
            1 => Some(Hops::SameNode),
            2 => Some(Hops::SameSocket),
            3 => Some(Hops::SameBoard),
            4 => Some(Hops::OtherBoard),
            _ => None,
        }
    }

    /// If several answers are flagged, the one that says most about sharing.
    pub fn snoop(self) -> Option<Snoop> {
        let by_interest = [
            (bit::SNOOP + 4, Snoop::HitModified),
            (bit::SNOOP_PEER, Snoop::Peer),
            (bit::SNOOP_FORWARD, Snoop::Forward),
            (bit::SNOOP + 2, Snoop::Hit),
            (bit::SNOOP + 3, Snoop::Miss),
            (bit::SNOOP + 1, Snoop::None),
        ];
        by_interest.into_iter().find(|&(bit, _)| self.has(bit)).map(|(_, snoop)| snoop)
    }

    pub fn tlb(self) -> Option<Tlb> {
        (self.field(bit::TLB + 1, 6) != 0).then(|| Tlb {
            hit: self.hit_or_miss(bit::TLB + 1),
            l1: self.has(bit::TLB + 3),
            l2: self.has(bit::TLB + 4),
            walker: self.has(bit::TLB + 5),
            fault: self.has(bit::TLB + 6),
        })
    }

    pub fn locked(self) -> Option<bool> {
        (self.0 != 0 && !self.has(bit::LOCK)).then(|| self.has(bit::LOCK + 1))
    }

    pub fn blocked(self) -> Option<Blocked> {
        let (data, address) = (self.has(bit::BLOCKED + 1), self.has(bit::BLOCKED + 2));
        (!self.has(bit::BLOCKED) && (data || address)).then_some(Blocked { data, address })
    }

    pub fn region(self) -> Option<Region> {
        Some(match self.field(bit::REGION, 5) {
            2 => Region::LocalSharedCache,
            3 => Region::LocalUnsharedCache,
            4 => Region::OtherIo,
            5 => Region::OtherSharedCache,
            6 => Region::OtherUnsharedCache,
            7 => Region::Mmio,
            number @ 8..=15 => Region::Memory(number as u8 - 8),
            _ => return None,
        })
    }

    pub(super) fn numbered_level(self) -> Option<Level> {
        Some(match self.field(bit::LEVEL_NUMBER, 4) {
            1 => Level::L1,
            2 => Level::L2,
            3 => Level::L3,
            4 => Level::L4,
            5 => Level::L2MissBuffer,
            6 => Level::MemorySideCache,
            7 => Level::L0,
            8 => Level::Uncached,
            9 => Level::Cxl,
            10 => Level::Io,
            11 => Level::AnyCache,
            12 => Level::FillBuffer,
            13 => Level::Ram,
            14 => Level::PersistentMemory,
            _ => return None,
        })
    }

    pub(super) fn legacy_levels(self) -> impl Iterator<Item = (Level, &'static str, bool)> {
        let flagged = move |(bit, entry)| self.has(bit).then_some(entry);
        (bit::LEGACY_LEVEL..).zip(LEGACY_LEVELS).filter_map(flagged)
    }

    pub(super) fn has(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    fn field(self, first_bit: u32, width: u32) -> u64 {
        (self.0 >> first_bit) & ((1 << width) - 1)
    }

    fn hit_or_miss(self, hit_bit: u32) -> Option<bool> {
        (self.field(hit_bit, 2) != 0).then(|| self.has(hit_bit))
    }
}
