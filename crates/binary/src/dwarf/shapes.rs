//! The types of a binary, each read when it is first needed and then shared by all threads.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use gimli::AttributeValue;

use super::entry::{Entry, EntryId};
use super::units::Units;
use super::{DEEPEST, type_names, variables};

/// A type without its typedefs and qualifiers. The numbers differ from run to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(u32);

pub(crate) struct Shape {
    /// In bytes. Zero if it is not known.
    pub size: u64,
    pub form: Form,
}

pub(crate) enum Form {
    Number,
    /// `None` for a pointer to `void`.
    Pointer(Option<TypeId>),
    Array {
        element: TypeId,
        /// One for each dimension, where it is known.
        lengths: Vec<Option<u64>>,
    },
    /// Its members are in the order of their offsets.
    Record {
        members: Vec<Member>,
        elements: Option<Elements>,
    },
    /// Also an enum of Rust's, with a member for each variant and one for the tag.
    Union(Vec<Member>),
    /// A function, or a type that is only declared.
    Opaque,
}

/// What the pointer in one of Rust's collections leads to. Most are declared as pointers to bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Elements {
    Array(TypeId),
    /// A hash table's entries lie below the pointer, and its control bytes above.
    Below(TypeId),
}

pub(crate) struct Member {
    /// `None` for a base class and for an anonymous structure or union.
    pub name: Option<String>,
    pub offset: u64,
    pub type_: TypeId,
    /// For a bit field, the number of bytes that it has bits in.
    pub bit_field_size: Option<u64>,
}

struct Known {
    /// For a type without a name of its own, this is its typedef.
    entry: EntryId,
    shape: OnceLock<Shape>,
    name: OnceLock<String>,
}

#[derive(Default)]
pub(super) struct KnownTypes {
    all: boxcar::Vec<Known>,
    ids: Mutex<HashMap<EntryId, Option<TypeId>>>,
}

impl Member {
    pub fn size(&self, types: Types<'_, '_>) -> u64 {
        self.bit_field_size.unwrap_or_else(|| types.shape(self.type_).size)
    }
}

/// A static variable.
#[derive(Clone)]
pub(crate) struct Static {
    pub addresses: Range<u64>,
    pub type_: TypeId,
    entry: EntryId,
}

#[derive(Clone, Copy)]
pub(crate) struct Types<'u, 'a>(pub(super) &'u Units<'a>);

impl<'u, 'a> Types<'u, 'a> {
    pub fn shape(self, id: TypeId) -> &'u Shape {
        let known = &self.0.types.all[id.0 as usize];
        known.shape.get_or_init(|| {
            let entry = known.entry.entry(self.0).and_then(|it| it.bare());
            entry.map_or(Shape { size: 0, form: Form::Opaque }, |it| self.read(&it))
        })
    }

    pub fn name(self, id: TypeId) -> &'u str {
        let known = &self.0.types.all[id.0 as usize];
        known.name.get_or_init(|| type_names::spell(known.entry.entry(self.0), DEEPEST))
    }

    /// Each unit has its own copy of a type.
    pub fn is_same(self, one: TypeId, other: TypeId) -> bool {
        one == other
            || self.shape(one).size == self.shape(other).size && self.name(one) == self.name(other)
    }

    /// The first call reads every unit.
    pub fn static_at(self, address: u64) -> Option<Static> {
        let (entry, start) = variables::entry_at(self.0, address)?;
        let type_ = self.type_of(&entry)?;
        Some(Static {
            addresses: start..start.checked_add(self.shape(type_).size)?,
            type_,
            entry: entry.id(),
        })
    }

    /// The variable of this symbol, if the unit with the code at `code` defines or declares it.
    pub fn static_used_at(self, code: u64, name: &[u8], addresses: Range<u64>) -> Option<Static> {
        let entry = variables::entry_in_unit(self.0, code, name, addresses.start)?;
        Some(Static { addresses, type_: self.type_of(&entry)?, entry: entry.id() })
    }

    pub fn name_of_static(self, variable: &Static) -> Option<String> {
        Some(variable.entry.entry(self.0)?.full_name()?.into_owned())
    }

    /// The type that the function which starts at `address` returns.
    pub fn result_of(self, address: u64) -> Option<TypeId> {
        let unit = self.0.full(self.0.covering(address)?);
        let function =
            unit.functions().covering(address).filter(|it| it.entry_address == address)?;
        self.type_of(&Entry::at(self.0, unit, function.offset)?)
    }

    /// The type of a variable, a member or the like.
    pub(super) fn type_of(self, entry: &Entry<'u, 'a>) -> Option<TypeId> {
        let (declared, KnownTypes { all, ids }) = (entry.type_()?, &self.0.types);
        let ids = || ids.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = ids().get(&declared.id()) {
            return known;
        }
        let named = type_names::named(&declared).map(|it| it.id());
        let mut ids = ids();
        let id = named.and_then(|entry| {
            let new = || Known { entry, shape: OnceLock::new(), name: OnceLock::new() };
            *ids.entry(entry).or_insert_with(|| Some(TypeId(all.push(new()) as u32)))
        });
        ids.insert(declared.id(), id);
        id
    }

    fn read(self, entry: &Entry<'u, 'a>) -> Shape {
        let entry = &entry.definition();
        let form = match entry.tag() {
            _ if entry.is_pointer() => Form::Pointer(self.type_of(entry)),
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => Form::Number,
            gimli::DW_TAG_array_type => self.type_of(entry).map_or(Form::Opaque, |element| {
                Form::Array { element, lengths: entry.dimensions() }
            }),
            _ if entry.raw.has_attr(gimli::DW_AT_declaration) => Form::Opaque,
            gimli::DW_TAG_union_type => Form::Union(self.members(&entry.children())),
            _ if entry.is_record() => self.record(entry),
            _ => Form::Opaque,
        };
        Shape { size: entry.size().unwrap_or(0), form }
    }

    fn record(self, entry: &Entry<'u, 'a>) -> Form {
        let children = entry.children();
        let tagged = |tag| children.iter().find(|it| it.tag() == tag);
        if let Some(variants) = tagged(gimli::DW_TAG_variant_part) {
            let parts = variants.children();
            let tag = self.members(&parts).into_iter();
            let tag = tag.map(|it| Member { name: Some("(tag)".into()), ..it });
            let variants = parts.iter().flat_map(|it| self.members(&it.children()));
            return Form::Union(tag.chain(variants).collect());
        }
        let mut members = self.members(&children);
        members.sort_by_key(|it| it.offset);
        let parameter = || self.type_of(tagged(gimli::DW_TAG_template_type_parameter)?);
        let elements = match entry.name().filter(|_| entry.language() == Some(gimli::DW_LANG_Rust))
        {
            Some(name) if name.starts_with("RawVec<") => parameter().map(Elements::Array),
            Some(name) if name.starts_with("RawTable<") => parameter().map(Elements::Below),
            Some(name) if name.starts_with("Bucket<") && members.len() == 1 => parameter()
                .filter(|_| entry.qualified_name().starts_with("hashbrown::"))
                .map(Elements::Array),
            Some(name) if name.starts_with("&[") || name.starts_with("&mut [") => {
                children.first().and_then(|it| self.type_of(&it.bare_type()?)).map(Elements::Array)
            }
            _ => None,
        };
        Form::Record { members, elements }
    }

    fn members(self, children: &[Entry<'u, 'a>]) -> Vec<Member> {
        let member = |entry: &Entry<'u, 'a>| {
            let is_part = matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
            if !is_part || entry.raw.has_attr(gimli::DW_AT_declaration) {
                return None;
            }
            // A virtual base has an expression here, and no fixed place.
            let offset = match entry.raw.attr_value(gimli::DW_AT_data_member_location) {
                None => 0,
                Some(offset) => offset.udata_value()?,
            };
            let bytes = bytes_of_bit_field(entry, offset);
            // Rust's tuples have the members `__0`, `__1` and so on.
            let name = entry.name().map(|name| match name.strip_prefix("__") {
                Some(number) if number.parse::<u32>().is_ok() => number.into(),
                _ => name.into_owned(),
            });
            let (offset, bit_field_size) = (bytes.map_or(offset, |it| it.0), bytes.map(|it| it.1));
            Some(Member { name, offset, type_: self.type_of(entry)?, bit_field_size })
        };
        children.iter().filter_map(member).collect()
    }
}

/// The first byte and the number of bytes.
fn bytes_of_bit_field(member: &Entry<'_, '_>, offset: u64) -> Option<(u64, u64)> {
    let bits = member.number(gimli::DW_AT_bit_size)?;
    let first = member.number(gimli::DW_AT_data_bit_offset).or_else(|| {
        // The older attribute counts from the top of the storage unit.
        let from_top = match member.raw.attr_value(gimli::DW_AT_bit_offset)? {
            AttributeValue::Sdata(negative) => negative,
            other => other.udata_value()?.try_into().ok()?,
        };
        let end = offset.checked_add(member.number(gimli::DW_AT_byte_size)?)?.checked_mul(8)?;
        end.checked_sub(bits)?.checked_add_signed(from_top.checked_neg()?)
    })?;
    Some((first / 8, bits.checked_add(first % 8)?.div_ceil(8)))
}
