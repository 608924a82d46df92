//! A table of symbols sorted by position, whose names stay in the string tables they came from.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashMap;

use crate::Position;
use crate::demangle::{belongs_to_its_file, demangle, prefix_hash};
use crate::text::until_nul;

const NONE: u32 = u32::MAX;
/// Entries that are searched together, so that their cache misses overlap.
const RUN: usize = 8;
const PAGE: u64 = 4096;

/// A symbol of one binary, numbered from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolIndex(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    /// A resolver, which the loader calls to choose the function that runs.
    IndirectFunction,
    Data,
    /// A place in assembly code that has no type.
    Label,
    /// An entry of the procedure linkage table.
    Plt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub start: Position,
    pub size: u64,
    pub kind: SymbolKind,
    pub raw_name: &'a [u8],
}

/// In the order of preference among aliases.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Weak,
    Local,
    Global,
}

/// A symbol on its way into a table.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    pub start: u64,
    /// Without `sized`, the most that the symbol may grow to.
    pub size: u64,
    pub sized: bool,
    pub kind: SymbolKind,
    pub binding: Binding,
}

impl Definition {
    pub fn global(start: u64, size: u64, kind: SymbolKind) -> Self {
        Self { start, size, sized: true, kind, binding: Binding::Global }
    }
}

struct Entry {
    start: u64,
    size: u64,
    name: u32,
    /// The offset of the name of its source file, or 0.
    file: u32,
    /// The nearest earlier entry that reaches past this one's start.
    enclosing: u32,
    /// Which of the aliases at `start` names it; worked out on first use, as it may need demangling.
    chosen: AtomicU32,
    strings: u8,
    sized: bool,
    kind: SymbolKind,
    binding: Binding,
}

impl Entry {
    fn covers(&self, at: u64) -> bool {
        at.checked_sub(self.start).is_some_and(|offset| offset < self.size)
    }
}

/// Symbols that share a string table.
#[derive(Default)]
pub(crate) struct Batch {
    entries: Vec<Entry>,
    own_strings: Vec<u8>,
}

impl Batch {
    pub fn with_capacity(symbols: usize) -> Self {
        Self { entries: Vec::with_capacity(symbols), own_strings: Vec::new() }
    }

    /// Adds a symbol whose `name` and `file` are offsets into the strings for [`SymbolTable::add`].
    pub fn refer(&mut self, definition: Definition, name: u32, file: u32) {
        let Definition { start, size, sized, kind, binding } = definition;
        let (enclosing, chosen, strings) = (NONE, AtomicU32::new(NONE), 0);
        self.entries.push(Entry {
            start,
            size,
            name,
            file,
            enclosing,
            chosen,
            strings,
            sized,
            kind,
            binding,
        });
    }

    pub fn push(&mut self, definition: Definition, name: &[u8]) {
        let Ok(offset) = u32::try_from(self.own_strings.len()) else { return };
        self.refer(definition, offset, 0);
        self.own_strings.extend_from_slice(name);
        self.own_strings.push(0);
    }
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    entries: Vec<Entry>,
    /// The start of the first entry of each [`RUN`]: small enough to stay in the processor's cache.
    run_starts: Vec<u64>,
    strings: Vec<Vec<u8>>,
    demangled: OnceLock<Box<[OnceLock<Box<str>>]>>,
    /// For each entry, the next with the same [`prefix_hash`]. The last leads back to the first.
    similar: OnceLock<Vec<u32>>,
}

impl SymbolTable {
    /// A table that keeps the order of `batch`, for an owner that has its own index by position.
    pub fn unsorted(batch: Batch) -> Self {
        Self { entries: batch.entries, strings: vec![batch.own_strings], ..Self::default() }
    }

    /// Merges `batch` in. Its names are in `strings`, or else in the batch itself.
    pub fn add(&mut self, mut batch: Batch, strings: Option<Vec<u8>>) {
        let number = self.strings.len() as u8;
        self.strings.push(strings.unwrap_or(batch.own_strings));
        batch.entries.iter_mut().for_each(|entry| entry.strings = number);
        if self.entries.is_empty() {
            self.entries = batch.entries;
        } else {
            self.entries.append(&mut batch.entries);
        }
        self.entries.sort_by_key(|entry| entry.start);
        self.run_starts = self.entries.iter().step_by(RUN).map(|entry| entry.start).collect();
        self.demangled.take();
        self.size_the_unsized();
        self.link_enclosing();
    }

    /// A symbol without a size runs to the next one, so of several at one place only the last grows.
    fn size_the_unsized(&mut self) {
        let mut next_start = None;
        for entry in self.entries.iter_mut().rev() {
            if !entry.sized {
                let page_after = || (entry.start.wrapping_neg() % PAGE) + PAGE;
                let gap = next_start.map_or_else(page_after, |next: u64| next - entry.start);
                entry.size = entry.size.min(gap);
                entry.sized = true;
            }
            next_start = Some(entry.start);
        }
    }

    fn link_enclosing(&mut self) {
        for index in 0..self.entries.len() {
            let start = self.entries[index].start;
            let mut outer = (index as u32).wrapping_sub(1);
            while let Some(entry) = self.entries.get(outer as usize).filter(|it| !it.covers(start))
            {
                outer = entry.enclosing;
            }
            let entry = &mut self.entries[index];
            entry.enclosing = outer;
            *entry.chosen.get_mut() = NONE;
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// How many entries have a start of which `is_before` holds.
    #[inline]
    fn count_before(&self, is_before: impl Fn(u64) -> bool) -> usize {
        let first =
            RUN * self.run_starts.partition_point(|&start| is_before(start)).saturating_sub(1);
        first
            + self.entries[first..].iter().take(RUN).filter(|entry| is_before(entry.start)).count()
    }

    /// The innermost symbol that covers `at`.
    pub fn at(&self, at: u64) -> Option<SymbolIndex> {
        let mut index = self.count_before(|start| start <= at).checked_sub(1)?;
        loop {
            let entry = self.entries.get(index)?;
            let chosen = self.choose_alias(index);
            if self.entries[chosen as usize].covers(at) {
                return Some(SymbolIndex(chosen));
            }
            if entry.covers(at) {
                return Some(SymbolIndex(index as u32));
            }
            index = entry.enclosing as usize;
        }
    }

    /// The indexes of all symbols that start at `start`.
    pub fn starting_at(&self, start: u64) -> Range<u32> {
        let first = self.count_before(|other| other < start);
        let aliases = self.entries[first..].iter().take_while(|entry| entry.start == start);
        first as u32..(first + aliases.count()) as u32
    }

    /// Of the functions at the start of `index` in its own table, the last of the largest.
    pub fn last_alias(&self, index: SymbolIndex) -> SymbolIndex {
        let entry = |index: u32| &self.entries[index as usize];
        let aliases = self.starting_at(entry(index.0).start);
        let table = aliases.clone().map(|alias| entry(alias).strings).min();
        let peers = aliases.filter(|&alias| Some(entry(alias).strings) == table);
        peers.max_by_key(|&alias| entry(alias).size).map_or(index, SymbolIndex)
    }

    fn choose_alias(&self, index: usize) -> u32 {
        let entry = &self.entries[index];
        let known = entry.chosen.load(Ordering::Relaxed);
        if known != NONE {
            return known;
        }
        let aliases = self.starting_at(entry.start);
        let chosen = match aliases.len() {
            1 => aliases.start,
            _ => aliases.max_by_key(|&alias| self.merit(alias)).unwrap_or(index as u32),
        };
        entry.chosen.store(chosen, Ordering::Relaxed);
        chosen
    }

    /// Ranks aliases so that the name shown is the one that perf shows.
    fn merit(&self, index: u32) -> impl Ord {
        let entry = &self.entries[index as usize];
        let name = self.name(SymbolIndex(index));
        let underscores = name.len() - name.trim_start_matches('_').len();
        let is_syscall_alias = name.trim_start_matches("compat_").starts_with("SyS");
        let spelling = (Reverse(underscores), name.len(), !is_syscall_alias);
        (entry.size > 0, entry.binding, spelling, Reverse(index))
    }

    pub fn symbol(&self, index: SymbolIndex) -> Symbol<'_> {
        let entry = &self.entries[index.0 as usize];
        let raw_name = self.string(entry, entry.name);
        Symbol { start: Position(entry.start), size: entry.size, kind: entry.kind, raw_name }
    }

    fn string(&self, entry: &Entry, offset: u32) -> &[u8] {
        until_nul(
            self.strings[usize::from(entry.strings)].get(offset as usize..).unwrap_or_default(),
        )
    }

    pub fn file(&self, index: SymbolIndex) -> Option<&str> {
        let entry = &self.entries[index.0 as usize];
        let text = |offset| str::from_utf8(self.string(entry, offset)).ok();
        let is_known = entry.file != 0 && belongs_to_its_file(text(entry.name)?);
        text(entry.file).filter(|file| is_known && !file.is_empty())
    }

    /// Demangles only the few symbols whose mangled names begin alike.
    pub fn namesakes(&self, index: SymbolIndex) -> Vec<SymbolIndex> {
        let similar = self.similar.get_or_init(|| self.link_similar());
        let next = |other: &SymbolIndex| {
            Some(SymbolIndex(similar[other.0 as usize])).filter(|it| *it != index)
        };
        let (own, name) = (self.symbol(index), self.name(index));
        // Members of a template all begin alike, so look for the last identifier too.
        let last = name.rsplit("::").next().unwrap_or(name);
        let last = last.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap_or(last);
        let has = |symbol: Symbol<'_>, word: &str| {
            memchr::memmem::find(symbol.raw_name, word.as_bytes()).is_some()
        };
        let is_kept = has(own, &format!("{}{last}", last.len()));
        let is_namesake = |&other: &SymbolIndex| {
            let symbol = self.symbol(other);
            symbol.start != own.start
                && (!is_kept || has(symbol, last))
                && self.name(other) == name
                && self.at(symbol.start.0) == Some(other)
        };
        let mut found: Vec<_> =
            std::iter::successors(next(&index), next).filter(is_namesake).collect();
        found.sort_unstable();
        found
    }

    fn link_similar(&self) -> Vec<u32> {
        let mut firsts = HashMap::with_capacity_and_hasher(self.len(), Default::default());
        let mut similar: Vec<u32> = (0..self.len() as u32).collect();
        for (index, entry) in self.entries.iter().enumerate() {
            let hash = prefix_hash(self.string(entry, entry.name)) as u32;
            similar.swap(index, *firsts.entry(hash).or_insert(index as u32) as usize);
        }
        similar
    }

    pub fn name(&self, index: SymbolIndex) -> &str {
        let slot = index.0 as usize;
        if let Some(name) = self.demangled.get().and_then(|names| names[slot].get()) {
            return name;
        }
        match demangle(self.symbol(index).raw_name) {
            Cow::Borrowed(name) => name,
            Cow::Owned(name) => {
                let empty = || self.entries.iter().map(|_| OnceLock::new()).collect();
                self.demangled.get_or_init(empty)[slot].get_or_init(|| name.into())
            }
        }
    }

    /// One symbol for each place that is called `name`.
    pub fn named(&self, name: &str) -> Vec<SymbolIndex> {
        let word = memchr::memmem::Finder::new(word_that_mangling_keeps(name));
        let is_called = |index: &SymbolIndex| {
            let symbol = self.symbol(*index);
            let is_version = |rest: &[u8]| rest.starts_with(b"@") && symbol.kind != SymbolKind::Plt;
            let rest = symbol.raw_name.strip_prefix(name.as_bytes());
            rest.is_some_and(|rest| rest.is_empty() || is_version(rest))
                || word.find(symbol.raw_name).is_some() && self.name(*index) == name
        };
        let mut found: Vec<_> = (0..self.len() as u32).map(SymbolIndex).filter(is_called).collect();
        found.dedup_by_key(|index| self.symbol(*index).start);
        found
    }
}

/// A part of a demangled name that its mangled form must hold too, which spares demangling the
/// rest of the table. Templates, operators and `std` have abbreviations, so they give none.
fn word_that_mangling_keeps(name: &str) -> &str {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_:".contains(it));
    if is_plain && !name.contains("operator") && !name.starts_with("std::") {
        name.rsplit("::").next().unwrap_or_default()
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_covered_place_is_named_by_a_symbol_that_covers_it(
            spans in prop::collection::vec((0..60u64, 1..30u64), 0..20),
        ) {
            let mut batch = Batch::default();
            for &(start, size) in &spans {
                batch.push(Definition::global(start, size, SymbolKind::Function), b"f");
            }
            let mut table = SymbolTable::default();
            table.add(batch, None);
            for at in 0..100 {
                let covering = spans.iter().filter(|(start, size)| (*start..start + size).contains(&at));
                let found = table.at(at).map(|index| table.symbol(index));
                prop_assert_eq!(found.map(|it| it.start.0), covering.map(|it| it.0).max());
                prop_assert!(found.is_none_or(|it| at < it.start.0 + it.size));
            }
        }
    }
}
