//! Places in binaries, numbered as a worker meets them.

use std::num::NonZeroU32;

use foldhash::HashMap;
use skidless_binary::{Machine, Position, SymbolIndex};

use crate::{Binaries, BinaryId};

/// Dense, so that a worker can keep what it derives from a site in a vector. It means nothing to
/// another worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(NonZeroU32);

impl SiteId {
    pub(super) fn from_index(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A place in a binary, the same for every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub binary: BinaryId,
    pub position: Position,
    /// The position follows the call that is in progress.
    pub is_return: bool,
}

impl Site {
    /// A position within the instruction that is running.
    #[inline]
    pub fn instruction(self) -> Position {
        Position(self.position.0.wrapping_sub(self.is_return.into()))
    }
}

/// What tells sites at one position apart.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Mapped,
    /// Generated code, as it was at this time.
    Generated {
        time: u64,
    },
    /// A call that is inlined there, counted from the innermost.
    Inlined {
        within: SiteId,
        level: u32,
    },
}

impl Origin {
    pub fn time(self) -> u64 {
        if let Self::Generated { time } = self { time } else { u64::MAX }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub address: u64,
    /// `None` if nothing was mapped there.
    pub site: Option<SiteId>,
}

#[derive(Clone, Copy)]
pub(super) struct Symbols {
    pub at_position: Option<SymbolIndex>,
    pub running: Option<SymbolIndex>,
}

struct Entry {
    site: Site,
    origin: Origin,
    symbols: Option<Symbols>,
}

#[derive(Clone, Copy)]
struct Recent {
    address: u64,
    scope: u32,
    site: Option<SiteId>,
}

/// 64 KiB. On a shared host, whatever leaves the second-level cache costs 200 ns to fetch.
const RECENT: usize = 1 << 12;

/// A site in twelve bytes, which keeps the table small.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
struct Packed(u64, u32);

impl From<Site> for Packed {
    #[inline]
    fn from(site: Site) -> Self {
        Self(site.position.0, site.binary.0 << 1 | u32::from(site.is_return))
    }
}

pub(super) struct Sites {
    entries: Vec<Entry>,
    ids: HashMap<Packed, SiteId>,
    generated: HashMap<(Site, SymbolIndex), SiteId>,
    recent: Vec<Recent>,
}

impl Default for Sites {
    fn default() -> Self {
        let unused = Recent { address: 0, scope: u32::MAX, site: None };
        let (entries, ids, generated) = Default::default();
        Self { entries, ids, generated, recent: vec![unused; RECENT] }
    }
}

/// An index into a direct-mapped cache.
#[inline]
pub(crate) fn slot(scope: u32, address: u64, slots: usize) -> usize {
    let mixed = (address ^ u64::from(scope) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (64 - slots.ilog2())) as usize
}

impl Sites {
    /// The outer `None` is a miss.
    #[inline]
    pub fn cached(&self, scope: u32, address: u64) -> Option<Option<SiteId>> {
        let recent = self.recent[slot(scope, address, RECENT)];
        (recent.address == address && recent.scope == scope).then_some(recent.site)
    }

    pub fn add(&mut self, scope: u32, address: u64, site: Option<Site>) -> Option<SiteId> {
        let site = site.map(|site| self.number(site));
        self.recent[slot(scope, address, RECENT)] = Recent { address, scope, site };
        site
    }

    #[inline]
    pub fn find(&self, site: Site) -> Option<SiteId> {
        self.ids.get(&Packed::from(site)).copied()
    }

    #[inline]
    pub fn number(&mut self, site: Site) -> SiteId {
        self.find(site).unwrap_or_else(|| self.add_shared(site))
    }

    #[inline(never)]
    fn add_shared(&mut self, site: Site) -> SiteId {
        let id = self.add_unshared(site);
        self.ids.insert(site.into(), id);
        id
    }

    /// A number that [`Self::number`] will not give again.
    pub fn add_unshared(&mut self, site: Site) -> SiteId {
        push(&mut self.entries, site, Origin::Mapped, None)
    }

    /// Its address is not remembered, since it may mean other code at another time.
    pub fn add_generated(&mut self, site: Site, symbol: SymbolIndex, time: u64) -> SiteId {
        let symbols = Symbols { at_position: Some(symbol), running: Some(symbol) };
        let new = || push(&mut self.entries, site, Origin::Generated { time }, Some(symbols));
        *self.generated.entry((site, symbol)).or_insert_with(new)
    }

    pub fn add_inlined(&mut self, within: SiteId, level: u32) -> SiteId {
        let Entry { site, symbols, .. } = self.entries[within.index()];
        push(&mut self.entries, site, Origin::Inlined { within, level }, symbols)
    }

    #[inline]
    pub fn origin(&self, id: SiteId) -> Origin {
        self.entries[id.index()].origin
    }

    #[inline]
    pub fn get(&self, id: SiteId) -> Site {
        self.entries[id.index()].site
    }

    pub fn binaries(&self) -> impl Iterator<Item = BinaryId> {
        self.entries.iter().map(|entry| entry.site.binary)
    }

    #[inline]
    pub fn symbols(&mut self, id: SiteId, binaries: &Binaries) -> Symbols {
        let entry = &mut self.entries[id.index()];
        *entry.symbols.get_or_insert_with(|| symbols_at(entry.site, binaries))
    }
}

fn push(entries: &mut Vec<Entry>, site: Site, origin: Origin, symbols: Option<Symbols>) -> SiteId {
    entries.push(Entry { site, origin, symbols });
    SiteId::from_index(entries.len() - 1)
}

fn symbols_at(site: Site, binaries: &Binaries) -> Symbols {
    let at_position = binaries.symbol_at(site.binary, site.position);
    let ends_function = site.is_return
        && at_position.is_none_or(|symbol| {
            binaries.symbol_start(site.binary, symbol) == site.position
                && follows_call(site, binaries)
        });
    let before = Position(site.position.0.wrapping_sub(1));
    let running = ends_function.then(|| binaries.symbol_at(site.binary, before)).flatten();
    Symbols { at_position, running: running.or(at_position) }
}

/// A return address at a function's start is either a trampoline's, such as the one that ends a
/// signal handler, or follows a direct call that ended the function before.
fn follows_call(site: Site, binaries: &Binaries) -> bool {
    let Some(binary) = binaries.load(site.binary) else { return false };
    match (binary.machine(), binary.bytes_at(Position(site.position.0.wrapping_sub(5)), 5)) {
        (Some(Machine::X86_64 | Machine::X86), Some(&[opcode, ..])) => opcode == 0xe8,
        (Some(Machine::Arm64), Some(&[_, _, _, _, top])) => top >> 2 == 0b100101,
        _ => false,
    }
}
