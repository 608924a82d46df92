//! The frames of a stack that need debug information: with inlined calls, or with their lines.

use std::ops::Range;

use skidless_binary::{Position, SourceLine, SymbolIndex};
use skidless_engine::{BinaryId, BinaryKind, Frame, Resolver, SiteId, base_name};

use super::code::{Names, STYLE};
use super::columns::Columns;
use super::numbers::Append;

/// All that decides a frame's text, apart from its site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Manner {
    pub columns: Columns,
    /// perf shows an unwound return address as the byte before it.
    pub is_unwound: bool,
    pub has_inlines: bool,
}

impl Manner {
    /// Whether [`Names`] alone can spell the frame.
    #[inline]
    pub fn is_plain(self) -> bool {
        !(self.is_unwound || self.has_inlines || self.columns.contains(Columns::SRCLINE))
    }
}

#[derive(Clone, Default)]
struct Spelled {
    /// In [`Sources::tails`]. Empty until it is spelled.
    tails: Range<usize>,
    steps_back: bool,
}

#[derive(Default)]
pub(super) struct Sources {
    text: Vec<u8>,
    /// What follows the address, for each inlined call of a site and then its function.
    tails: Vec<Range<usize>>,
    /// By site.
    spelled: Vec<(Manner, Vec<Spelled>)>,
}

impl Sources {
    /// Appends the frame's lines, the last without its end.
    pub fn append(
        &mut self,
        lead: u8,
        frame: Frame,
        manner: Manner,
        names: &Names<'_>,
        resolver: &mut Resolver<'_>,
        out: &mut Vec<u8>,
    ) {
        let Some(site) = frame.site else {
            out.push(lead);
            out.wide_hex(frame.address);
            return names.spell(None, manner.columns & STYLE, out);
        };
        let mut spelled = self.slot(manner, site).clone();
        if spelled.tails.is_empty() {
            spelled = self.spell(site, manner, names, resolver);
            *self.slot(manner, site) = spelled.clone();
        }
        for (index, tail) in self.tails[spelled.tails].iter().enumerate() {
            out.extend((index > 0).then_some(b'\n'));
            out.push(lead);
            out.wide_hex(frame.address.wrapping_sub(spelled.steps_back.into()));
            out.extend_from_slice(&self.text[tail.clone()]);
        }
    }

    #[inline]
    fn slot(&mut self, manner: Manner, site: SiteId) -> &mut Spelled {
        let place = self.spelled.iter().position(|known| known.0 == manner).unwrap_or_else(|| {
            self.spelled.push((manner, Vec::new()));
            self.spelled.len() - 1
        });
        let by_site = &mut self.spelled[place].1;
        by_site.resize(by_site.len().max(site.index() + 1), Spelled::default());
        &mut by_site[site.index()]
    }

    #[cold]
    fn spell(
        &mut self,
        id: SiteId,
        manner: Manner,
        names: &Names<'_>,
        resolver: &mut Resolver<'_>,
    ) -> Spelled {
        let (site, binaries) = (resolver.site(id), &resolver.profile.binaries);
        let steps_back = manner.is_unwound && site.is_return;
        let position = if steps_back { site.instruction() } else { site.position };
        let is_generated =
            matches!(binaries.info(site.binary).kind(), BinaryKind::Generated { .. });
        let symbol = match is_generated {
            true => resolver.symbol(id),
            false => binaries.symbol_at(site.binary, position),
        };
        let spot = Spot { binary: site.binary, position, symbol, columns: manner.columns };
        let first = self.tails.len();
        let mut add = |inlined_as: Option<&str>, line: Option<&SourceLine>, it: &Resolver<'_>| {
            let start = self.text.len();
            spot.spell(inlined_as, line, names, it, &mut self.text);
            self.tails.push(start..self.text.len());
        };
        let binary = binaries.load(site.binary).filter(|_| !is_generated);
        if let Some((binary, symbol)) = binary.zip(symbol).filter(|_| manner.has_inlines) {
            // perf takes a frame for the symbol's own exactly if their names agree. So it calls a
            // real function inlined if its symbolizer picks another alias, and tools expect that.
            let own = binaries.symbol_name(site.binary, symbol);
            let alias = if manner.is_unwound { binary.last_alias(symbol) } else { symbol };
            let frames = resolver.source_frames(id);
            for frame in frames.iter().filter(|frame| frame.inlined) {
                let name = frame.function.as_deref().unwrap_or("??");
                add((name != own).then_some(name), frame.line.as_ref(), resolver);
            }
            let name = binaries.symbol_name(site.binary, alias);
            let line = frames.last().and_then(|frame| frame.line.as_ref());
            add((name != own).then_some(&name), line, resolver);
        } else {
            let line = manner.columns.contains(Columns::SRCLINE).then(|| match binary {
                Some(binary) => binary.line_at(position),
                None => resolver.line(id),
            });
            add(None, line.flatten().as_ref(), resolver);
        }
        Spelled { tails: first..self.tails.len(), steps_back }
    }
}

struct Spot {
    binary: BinaryId,
    position: Position,
    symbol: Option<SymbolIndex>,
    columns: Columns,
}

impl Spot {
    fn spell(
        &self,
        inlined_as: Option<&str>,
        line: Option<&SourceLine>,
        names: &Names<'_>,
        resolver: &Resolver<'_>,
        out: &mut Vec<u8>,
    ) {
        let Self { binary, position, symbol, columns } = *self;
        let binaries = &resolver.profile.binaries;
        match inlined_as.zip(symbol) {
            None => names.spell(Some((binary, position, symbol)), columns & STYLE, out),
            Some((name, symbol)) if columns.contains(Columns::SYM) => {
                names.spell_symbol(name, (binary, position, symbol), columns, out);
            }
            Some(_) => {}
        }
        if columns.contains(Columns::SRCLINE) {
            let text = line.map(|line| format!("{}:{}", base_name(&line.file), line.line));
            out.text("\n  ");
            out.escaped(
                text.unwrap_or_else(|| binaries.spell_address(binary, position)).as_bytes(),
            );
        }
        if inlined_as.is_some() {
            out.text(" (inlined)");
        }
    }
}
