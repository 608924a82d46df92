//! Compilation units: which one holds an address or an offset, each parsed on first use.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, Dwarf, DwarfPackage, RangeIter, UnitHeader, UnitOffset, UnitRef};

use super::files::{DwarfFiles, split_unit};
use super::functions::Functions;
use super::lines::LineTable;
use super::shapes::KnownTypes;
use super::type_names::{Definitions, Scopes};
use super::variables::{Globals, UnitStatics};
use super::{Purpose, Reader};
use crate::SourceLine;
use crate::layers::Layers;

/// The file that a unit is in, which its references are relative to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Home {
    Main,
    Alt,
    Split,
}

pub(super) struct Unit<'a> {
    dwarf: Arc<Dwarf<Reader<'a>>>,
    parsed: gimli::Unit<Reader<'a>>,
    pub home: Home,
    /// Its place among the units of its file, or that of its skeleton.
    pub number: usize,
    split: OnceLock<Option<Box<Unit<'a>>>>,
    lines: OnceLock<LineTable>,
    functions: OnceLock<Functions>,
    scopes: OnceLock<Scopes>,
    pub statics: OnceLock<UnitStatics>,
    pub language: OnceLock<Option<gimli::DwLang>>,
}

impl<'a> Unit<'a> {
    fn new(
        dwarf: Arc<Dwarf<Reader<'a>>>,
        parsed: gimli::Unit<Reader<'a>>,
        home: Home,
        number: usize,
    ) -> Box<Self> {
        let (split, lines, functions, scopes, statics, language) = Default::default();
        Box::new(Self {
            dwarf,
            parsed,
            home,
            number,
            split,
            lines,
            functions,
            scopes,
            statics,
            language,
        })
    }

    pub fn raw(&self) -> UnitRef<'_, Reader<'a>> {
        UnitRef::new(&self.dwarf, &self.parsed)
    }

    pub fn lines(&self) -> &LineTable {
        self.lines.get_or_init(|| LineTable::new(self.raw()))
    }

    pub fn line_at(&self, address: u64) -> Option<SourceLine> {
        self.lines().line_at(self.raw(), address)
    }

    pub fn scopes(&self) -> &Scopes {
        self.scopes.get_or_init(|| Scopes::new(self.raw()))
    }

    pub fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| Functions::new(self.raw()))
    }
}

struct Slot<'a> {
    header: UnitHeader<Reader<'a>>,
    unit: OnceLock<Option<Box<Unit<'a>>>>,
}

pub(crate) struct Units<'a> {
    pub(super) files: &'a DwarfFiles,
    dwarf: Arc<Dwarf<Reader<'a>>>,
    main: Vec<Slot<'a>>,
    alt: Vec<Slot<'a>>,
    /// Numbers of units, from `.debug_aranges`.
    listed: Layers<usize>,
    /// The same for the units that it leaves out, as clang does, which takes reading each of them.
    unlisted: OnceLock<Layers<usize>>,
    is_listed: Vec<bool>,
    package: OnceLock<Option<DwarfPackage<Reader<'a>>>>,
    pub(super) globals: OnceLock<Globals>,
    pub(super) definitions: OnceLock<Definitions>,
    pub(super) types: KnownTypes,
}

impl<'a> Units<'a> {
    pub(super) fn new(files: &'a DwarfFiles, purpose: Purpose) -> Self {
        let dwarf = files.dwarf(purpose);
        let slots = |dwarf: &Dwarf<Reader<'a>>| -> Vec<_> {
            dwarf
                .units()
                .map_while(Result::ok)
                .map(|header| Slot { header, unit: OnceLock::new() })
                .collect()
        };
        let (main, alt) = (slots(&dwarf), dwarf.sup().map(slots).unwrap_or_default());
        let mut is_listed = vec![false; main.len()];
        let mut listed = Vec::new();
        for header in dwarf.debug_aranges.headers().map_while(Result::ok) {
            let Some(number) = number_at(&main, header.debug_info_offset()) else { continue };
            is_listed[number] = true;
            let ranges = header.entries().map_while(Result::ok).filter_map(|it| live(it.range()));
            listed.extend(ranges.map(|range| (range, number)));
        }
        // Of several units that claim an inline function, the linker kept the first's.
        let listed = listed.into_iter().rev().collect();
        let (unlisted, package, globals, definitions, types) = Default::default();
        Self {
            files,
            dwarf: Arc::new(dwarf),
            main,
            alt,
            listed,
            unlisted,
            is_listed,
            package,
            globals,
            definitions,
            types,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.main.len()
    }

    /// How many threads are worth starting to read every unit.
    pub(super) fn threads_for_all(&self) -> usize {
        const WORTH_A_THREAD: usize = 64;
        self.files.jobs().min(self.len() / WORTH_A_THREAD)
    }

    pub(super) fn get(&self, home: Home, number: usize) -> Option<&Unit<'a>> {
        let (slots, dwarf) = match home {
            Home::Alt => (&self.alt, self.dwarf.sup.as_ref()?),
            _ => (&self.main, &self.dwarf),
        };
        let slot = slots.get(number)?;
        let parse = || Some(Unit::new(dwarf.clone(), dwarf.unit(slot.header).ok()?, home, number));
        slot.unit.get_or_init(parse).as_deref()
    }

    pub(super) fn at_offset(
        &self,
        home: Home,
        offset: DebugInfoOffset,
    ) -> Option<(&Unit<'a>, UnitOffset)> {
        let slots = if home == Home::Alt { &self.alt } else { &self.main };
        let unit = self.get(home, number_at(slots, offset)?)?;
        Some((unit, offset.to_unit_offset(&unit.parsed.header)?))
    }

    pub(super) fn covering(&self, address: u64) -> Option<&Unit<'a>> {
        let unlisted = || self.unlisted.get_or_init(|| self.ranges_of_unlisted()).topmost(address);
        self.get(Home::Main, *self.listed.topmost(address).or_else(unlisted)?)
    }

    fn ranges_of_unlisted(&self) -> Layers<usize> {
        let unlisted = (0..self.len()).rev().filter(|&number| !self.is_listed[number]);
        let ranges_of = |number: usize| {
            let unit = self.dwarf.unit(self.main[number].header).ok();
            let ranges = unit.and_then(|unit| self.dwarf.unit_ranges(&unit).ok());
            ranges.into_iter().flat_map(live_ranges).map(move |range| (range, number))
        };
        unlisted.flat_map(ranges_of).collect()
    }

    /// The unit that has the entries of `unit`: its split part, if it has one that can be found.
    pub(super) fn full<'u>(&self, unit: &'u Unit<'a>) -> &'u Unit<'a> {
        unit.split.get_or_init(|| self.load_split(unit)).as_deref().unwrap_or(unit)
    }

    fn load_split(&self, skeleton: &Unit<'a>) -> Option<Box<Unit<'a>>> {
        let raw = skeleton.raw();
        let id = raw.dwo_id?;
        let package = self.package.get_or_init(|| self.files.package()).as_ref();
        let packaged = package.and_then(|package| package.find_cu(id, &self.dwarf).ok()?);
        let dwarf = packaged.or_else(|| {
            let name = raw.attr_string(raw.dwo_name().ok()??).ok()?.text();
            let folder = raw.comp_dir.map(|it| it.text()).unwrap_or_default();
            let path = Path::new(&*folder).join(&*name);
            let mut dwarf = self.files.split((skeleton.number, self.len()), id, &path)?;
            dwarf.make_dwo(&self.dwarf);
            Some(dwarf)
        })?;
        let mut parsed = split_unit(&dwarf, id)?;
        parsed.copy_relocated_attributes(&skeleton.parsed);
        Some(Unit::new(Arc::new(dwarf), parsed, Home::Split, skeleton.number))
    }

    pub(super) fn open_all_split_files(&self) {
        // Split DWARF keeps its addresses here; without it, no unit need be read.
        if self.files.main.has(".debug_addr") {
            for unit in (0..self.len()).filter_map(|number| self.get(Home::Main, number)) {
                self.full(unit);
            }
        }
    }
}

fn number_at(slots: &[Slot<'_>], offset: DebugInfoOffset) -> Option<usize> {
    slots.partition_point(|slot| slot.header.offset().0 <= offset.0).checked_sub(1)
}

/// Linkers leave code that they have dropped at address zero.
pub(super) fn live(range: gimli::Range) -> Option<Range<u64>> {
    (range.begin != 0 && range.begin < range.end).then_some(range.begin..range.end)
}

pub(super) fn live_ranges(mut ranges: RangeIter<Reader<'_>>) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || ranges.next().ok()?).filter_map(live)
}
