//! One debugging information entry, from which references can be followed across units and files.

use std::borrow::Cow;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, UnitOffset, UnitRef};

use super::units::{Home, Unit, Units};
use super::{DEEPEST, Reader};
use crate::demangle::{demangle, rust_hash, with_parameters};
use crate::{Declaration, SourceLine};

pub(super) type RawEntry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// Names an entry without borrowing its unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EntryId(Home, usize, UnitOffset);

impl EntryId {
    pub fn entry<'u, 'a>(self, units: &'u Units<'a>) -> Option<Entry<'u, 'a>> {
        let Self(home, number, offset) = self;
        let unit = units.get(if home == Home::Split { Home::Main } else { home }, number)?;
        Entry::at(units, if home == Home::Split { units.full(unit) } else { unit }, offset)
    }
}

#[derive(Clone)]
pub(super) struct Entry<'u, 'a> {
    pub units: &'u Units<'a>,
    pub unit: &'u Unit<'a>,
    pub raw: RawEntry<'a>,
}

impl<'u, 'a> Entry<'u, 'a> {
    pub fn at(units: &'u Units<'a>, unit: &'u Unit<'a>, offset: UnitOffset) -> Option<Self> {
        Some(Self { units, unit, raw: unit.raw().entry(offset).ok()? })
    }

    pub fn of(units: &'u Units<'a>, unit: &'u Unit<'a>, raw: &RawEntry<'a>) -> Self {
        Self { units, unit, raw: raw.clone() }
    }

    /// Another entry of the same unit.
    pub fn beside(&self, offset: UnitOffset) -> Option<Self> {
        Self::at(self.units, self.unit, offset)
    }

    pub fn id(&self) -> EntryId {
        EntryId(self.unit.home, self.unit.number, self.raw.offset())
    }

    pub fn language(&self) -> Option<gimli::DwLang> {
        *self.unit.language.get_or_init(|| {
            let root = self.beside(self.unit.raw().header.root_offset())?;
            match root.raw.attr_value(gimli::DW_AT_language)? {
                AttributeValue::Language(language) => Some(language),
                _ => None,
            }
        })
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self.unit, other.unit) && self.raw.offset() == other.raw.offset()
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        let (unit, offset) = match (self.raw.attr_value(name)?, self.unit.home) {
            (AttributeValue::UnitRef(offset), _) => (self.unit, offset),
            (AttributeValue::DebugInfoRef(offset), Home::Split) => {
                (self.unit, offset.to_unit_offset(&self.unit.raw().header)?)
            }
            (AttributeValue::DebugInfoRef(offset), home) => self.units.at_offset(home, offset)?,
            (AttributeValue::DebugInfoRefSup(offset), _) => {
                self.units.at_offset(Home::Alt, offset)?
            }
            _ => return None,
        };
        Self::at(self.units, unit, offset)
    }

    /// This entry, and then each that it is an instance or the definition of.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<'u, 'a> {
        let earlier = |entry: &Self| {
            entry
                .follow(gimli::DW_AT_abstract_origin)
                .or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), earlier).take(DEEPEST)
    }

    /// The entry that this one is a compiled or inlined instance of, or else itself.
    pub fn origin(&self) -> Self {
        let origins =
            std::iter::successors(Some(self.clone()), |it| it.follow(gimli::DW_AT_abstract_origin));
        origins.take(DEEPEST).last().unwrap_or_else(|| self.clone())
    }

    pub fn type_(&self) -> Option<Self> {
        self.lineage().find_map(|entry| entry.follow(gimli::DW_AT_type))
    }

    fn text(&self, name: DwAt) -> Option<&'a [u8]> {
        self.unit.raw().attr_string(self.raw.attr_value(name)?).ok()?.bytes().ok()
    }

    pub fn name(&self) -> Option<Cow<'a, str>> {
        self.lineage().find_map(|entry| entry.text(gimli::DW_AT_name)).map(String::from_utf8_lossy)
    }

    /// Its name in the symbol table.
    pub fn symbol_name(&self) -> Option<&'a [u8]> {
        self.linkage_name().or_else(|| self.text(gimli::DW_AT_name))
    }

    fn linkage_name(&self) -> Option<&'a [u8]> {
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
        self.lineage().find_map(|entry| names.into_iter().find_map(|name| entry.text(name)))
    }

    /// The demangled linkage name, which has the namespaces, or else the plain name.
    pub fn full_name(&self) -> Option<Cow<'a, str>> {
        self.linkage_name().map(demangle).or_else(|| self.name())
    }

    /// `skeleton` has the file names of a split unit.
    pub fn declaration(&self, skeleton: &Unit<'a>) -> Declaration {
        let file = |entry: Self| {
            let unit = if entry.unit.home == Home::Split { skeleton } else { entry.unit };
            unit.lines().path(unit.raw(), entry.number(gimli::DW_AT_decl_file)?)
        };
        let line = self.lineage().find_map(|entry| entry.number(gimli::DW_AT_decl_line));
        let place = self.lineage().find_map(file).zip(line);
        // Rust's would be a hash, which differs for each inlined instance of a generic function.
        let signature = self.linkage_name().map(with_parameters);
        Declaration {
            signature: signature.filter(|it| rust_hash(it).is_none()).map(Cow::into_owned),
            line: place.map(|(file, line)| SourceLine {
                file,
                line: line as u32,
                discriminator: 0,
            }),
        }
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let Ok(mut cursor) = self.unit.raw().unit.entries_at_offset(self.raw.offset()) else {
            return children;
        };
        if self.raw.has_children() && cursor.next_entry().is_ok() && cursor.next_entry().is_ok() {
            let mut next = cursor.current().cloned();
            while let Some(raw) = next {
                children.push(Self { raw, ..*self });
                next = cursor.next_sibling().ok().flatten().cloned();
            }
        }
        children
    }
}

/// Visits the entries whose tag is `wanted`, in the whole unit or below `root`, with their depth.
/// The rest are stepped over without being decoded. Damage ends the walk.
pub(super) fn walk<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    root: Option<UnitOffset>,
    wanted: impl Fn(DwTag) -> bool,
    mut visit: impl FnMut(&RawEntry<'a>),
) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(root)?;
    let mut attributes = Vec::new();
    loop {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        match entries.read_abbreviation()? {
            Some(form) if wanted(form.tag()) => {
                entries.read_attributes(form.attributes(), &mut attributes)?;
                let entry = RawEntry::new(form.tag(), form.has_children(), attributes, offset);
                let entry = RawEntry { depth, ..entry };
                visit(&entry);
                attributes = entry.attrs;
            }
            Some(form) => entries.skip_attributes(form.attributes())?,
            None => {}
        }
        if entries.next_depth() <= 0 || entries.is_empty() {
            return Ok(());
        }
    }
}
