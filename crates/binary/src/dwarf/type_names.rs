//! The names of types, and the definitions of those that a unit only declares.

use std::fmt::Write;

use foldhash::HashMap;
use gimli::{DwTag, UnitOffset, UnitRef};

use super::entry::{Entry, EntryId, walk};
use super::units::{Home, Units};
use super::{DEEPEST, Reader};
use crate::parallel;

fn is_aggregate(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}

/// For each type or namespace of a unit that lies in another, its offset and the other's.
pub(super) struct Scopes(Vec<(UnitOffset, UnitOffset)>);

impl Scopes {
    pub fn new(unit: UnitRef<'_, Reader<'_>>) -> Self {
        let (mut pairs, mut open) = (Vec::new(), Vec::new());
        let mut read = || -> gimli::Result<()> {
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let (offset, depth) = (entries.next_offset(), entries.next_depth());
                let Some(form) = entries.read_abbreviation()? else { continue };
                entries.skip_attributes(form.attributes())?;
                open.truncate(depth.max(0) as usize);
                let is_scope = is_aggregate(form.tag()) || form.tag() == gimli::DW_TAG_namespace;
                let is_named =
                    matches!(form.tag(), gimli::DW_TAG_typedef | gimli::DW_TAG_enumeration_type);
                if let Some(&Some(around)) = open.last().filter(|_| is_scope || is_named) {
                    pairs.push((offset, around));
                }
                open.push(is_scope.then_some(offset));
            }
            Ok(())
        };
        // Damage ends the walk.
        let _ = read();
        Self(pairs)
    }

    fn around(&self, offset: UnitOffset) -> Option<UnitOffset> {
        Some(self.0[self.0.binary_search_by_key(&offset, |it| it.0).ok()?].1)
    }
}

/// The structures, classes and unions that have members, by their names without scopes.
pub(super) type Definitions = HashMap<String, Vec<EntryId>>;

fn definitions(units: &Units<'_>) -> Definitions {
    let of_unit = |number| {
        let mut found = Vec::new();
        let unit = units.full(units.get(Home::Main, number)?);
        let _ = walk(unit.raw(), None, is_aggregate, |raw| {
            let entry = raw.has_attr(gimli::DW_AT_byte_size).then(|| Entry::of(units, unit, raw));
            found.extend(entry.and_then(|it| Some((it.name()?.into_owned(), it.id()))));
        });
        Some(found)
    };
    let mut all = Definitions::default();
    let found = parallel::map(units.len(), units.threads_for_all(), of_unit);
    for (name, entry) in found.into_iter().flatten().flatten() {
        all.entry(name).or_default().push(entry);
    }
    all
}

impl Entry<'_, '_> {
    fn is_in_c(&self) -> bool {
        use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99};
        // The units that dwz makes have no language, so there the lack of scopes has to tell.
        self.language().map_or_else(
            || self.unit.scopes().0.is_empty(),
            |it| matches!(it, DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17),
        )
    }

    pub fn qualified_name(&self) -> String {
        let around = |entry: &Self| {
            let declared = entry.lineage().last()?;
            declared.beside(declared.unit.scopes().around(declared.raw.offset())?)
        };
        let scopes = std::iter::successors(Some(self.clone()), around).take(DEEPEST);
        let mut names = Vec::from_iter(scopes.map(|it| it.name().unwrap_or("(anonymous)".into())));
        names.reverse();
        names.join("::")
    }

    /// C++ compilers describe a class in only one of the units that use it.
    pub fn definition(&self) -> Self {
        let find = || {
            let all = self.units.definitions.get_or_init(|| definitions(self.units));
            let (namesakes, name) = (all.get(&*self.name()?)?, self.qualified_name());
            let mut namesakes = namesakes.iter().filter_map(|it| it.entry(self.units));
            namesakes.find(|it| it.qualified_name() == name && !name.contains("(anonymous)"))
        };
        let is_declared = self.raw.has_attr(gimli::DW_AT_declaration) && is_aggregate(self.tag());
        (is_declared && !self.is_in_c()).then(find).flatten().unwrap_or_else(|| self.clone())
    }
}

/// The type behind typedefs and qualifiers, or its nearest typedef if it has no name of its own.
pub(super) fn named<'u, 'a>(declared: &Entry<'u, 'a>) -> Option<Entry<'u, 'a>> {
    let bare = declared.bare()?;
    let has_tag = is_aggregate(bare.tag()) || bare.tag() == gimli::DW_TAG_enumeration_type;
    if !has_tag || bare.name().is_some() {
        return Some(bare);
    }
    let chain = std::iter::successors(Some(declared.clone()), |it| it.follow(gimli::DW_AT_type));
    let before = chain.take(DEEPEST).take_while(|it| !it.is_same(&bare));
    before.filter(|it| it.tag() == gimli::DW_TAG_typedef).last().or(Some(bare))
}

/// C's types are spelled as perf does, and those of other languages with their scopes.
pub(super) fn spell(entry: Option<Entry<'_, '_>>, depth: usize) -> String {
    let Some(entry) = entry.filter(|_| depth > 0) else { return "void".into() };
    let inner = || spell(entry.type_().and_then(|it| named(&it)), depth - 1);
    let keyword = match (entry.tag(), entry.name()) {
        (gimli::DW_TAG_array_type, _) => {
            return entry.dimensions().into_iter().fold(inner(), |mut name, length| {
                let _ = write!(name, "[{}]", length.map_or(String::new(), |it| it.to_string()));
                name
            });
        }
        (gimli::DW_TAG_subroutine_type, _) => return "(function)".into(),
        (_, None) if entry.is_pointer() => return inner() + "*",
        (gimli::DW_TAG_structure_type, _) => "struct ",
        (gimli::DW_TAG_union_type, _) => "union ",
        (gimli::DW_TAG_enumeration_type, _) => "enum ",
        (gimli::DW_TAG_base_type, Some(name)) => return name.into_owned(),
        _ => "",
    };
    match entry.is_in_c() {
        true => format!("{keyword}{}", entry.name().unwrap_or("(anonymous)".into())),
        false => entry.qualified_name(),
    }
}
