//! The symbol and the binary that follow an address, spelled once for each site.

use std::hint::black_box;
use std::ops::Range;

use skidless_binary::{Position, SymbolIndex};
use skidless_engine::{BinaryId, BinaryInfo, BinaryKind, Frame, Profile, Resolver, SiteId};

use super::columns::{Columns, columns};
use super::numbers::Append;

/// The columns that decide a site's text. They are the lowest bits.
pub(super) const STYLE: Columns = columns!(SYM | SYMOFF | DSO | DSOFF);

/// A place in a binary, and the symbol there.
pub(super) type Location = (BinaryId, Position, Option<SymbolIndex>);

pub(super) struct Names<'p> {
    profile: &'p Profile,
    kernel_paths: bool,
    text: Vec<u8>,
    /// By style and then by site. Empty until it is spelled.
    spelled: [Vec<Range<usize>>; STYLE.bits() as usize + 1],
}

impl<'p> Names<'p> {
    pub fn new(profile: &'p Profile, kernel_paths: bool) -> Self {
        Self { profile, kernel_paths, text: Vec::new(), spelled: Default::default() }
    }

    /// ` symbol+0x10 (binary)`, or as much of it as `columns` has.
    #[inline]
    pub fn of(&mut self, frame: Frame, columns: Columns, resolver: &mut Resolver<'_>) -> &[u8] {
        let style = columns & STYLE;
        if style.is_empty() {
            return &[];
        }
        let slot = frame.site.map_or(0, |site| site.index() + 1);
        match self.spelled[style.bits() as usize].get(slot) {
            Some(range) if !range.is_empty() => &self.text[range.clone()],
            _ => self.add(frame, style, slot, resolver),
        }
    }

    pub fn is_in_use(&self) -> bool {
        !self.text.is_empty()
    }

    /// Brings these sites' texts into the processor's cache, with the misses overlapping.
    pub fn fetch(&self, sites: &[SiteId]) {
        for spelled in self.spelled.iter().filter(|it| !it.is_empty()) {
            let ranges = || sites.iter().filter_map(|site| spelled.get(site.index() + 1));
            black_box(ranges().fold(0, |sum, range| sum ^ range.start));
            let byte = |place: usize| self.text.get(place).copied().unwrap_or(0);
            black_box(ranges().fold(0, |sum, it| sum ^ byte(it.start) ^ byte(it.end)));
        }
    }

    #[cold]
    fn add(
        &mut self,
        frame: Frame,
        style: Columns,
        slot: usize,
        resolver: &mut Resolver<'_>,
    ) -> &[u8] {
        let location = frame.site.map(|id| {
            let symbol = style.contains(Columns::SYM).then(|| resolver.symbol(id)).flatten();
            (resolver.site(id).binary, resolver.site(id).position, symbol)
        });
        let mut text = std::mem::take(&mut self.text);
        let start = text.len();
        self.spell(location, style, &mut text);
        self.text = text;
        let spelled = &mut self.spelled[style.bits() as usize];
        spelled.resize(spelled.len().max(slot + 1), 0..0);
        spelled[slot] = start..self.text.len();
        &self.text[start..]
    }

    /// Like [`Self::of`], and remembers nothing.
    pub fn spell(&self, location: Option<Location>, style: Columns, out: &mut Vec<u8>) {
        let binaries = &self.profile.binaries;
        match location {
            _ if !style.contains(Columns::SYM) => {}
            Some((binary, position, Some(symbol))) => {
                let name = binaries.symbol_name(binary, symbol);
                self.spell_symbol(&name, (binary, position, symbol), style, out);
            }
            _ => out.text(" [unknown]"),
        }
        match location {
            _ if !style.contains(Columns::DSO) => {}
            Some((binary, position, _)) => {
                let with_offset = style.contains(Columns::DSOFF) && self.has_offsets(binary);
                out.text(" (");
                out.escaped(self.binary_name(binaries.info(binary), with_offset));
                if with_offset {
                    out.text("+0x");
                    out.hex(position.0);
                }
                out.push(b')');
            }
            None => out.text(" ([unknown])"),
        }
    }

    /// `name`, with the offset from the symbol if `style` has it.
    pub fn spell_symbol(
        &self,
        name: &str,
        (binary, position, symbol): (BinaryId, Position, SymbolIndex),
        style: Columns,
        out: &mut Vec<u8>,
    ) {
        out.push(b' ');
        out.escaped(name.as_bytes());
        if style.contains(Columns::SYMOFF) {
            out.text("+0x");
            out.hex(position.0.wrapping_sub(self.profile.binaries.symbol_start(binary, symbol).0));
        }
    }

    /// Whether the binary is, or may be, a file of code, as opposed to a list of symbols.
    fn has_offsets(&self, binary: BinaryId) -> bool {
        let binaries = &self.profile.binaries;
        match binaries.info(binary).kind() {
            BinaryKind::KernelSymbol => false,
            BinaryKind::Kernel { .. } => {
                binaries.load(binary).is_none_or(|it| it.machine().is_some())
            }
            _ => true,
        }
    }

    /// perf gives a module's path only if the header lists its build id.
    fn binary_name<'i>(&self, info: &'i BinaryInfo, with_offset: bool) -> &'i [u8] {
        let mut listed = self.profile.inputs.iter().flat_map(|it| &it.metadata.features.build_ids);
        let is_short = matches!(info.kind(), BinaryKind::Module { .. })
            && !(with_offset || self.kernel_paths || listed.any(|it| it.path == info.path()));
        if is_short { info.name.as_bytes() } else { info.path() }
    }
}
