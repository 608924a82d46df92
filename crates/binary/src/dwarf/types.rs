//! What a type says about the bits of a value.

use gimli::AttributeValue;

use super::DEEPEST;
use super::entry::Entry;

/// Sizes are in bytes. A register's bits above the size are undefined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueType {
    Signed {
        size: u8,
    },
    Unsigned {
        size: u8,
    },
    Bool,
    /// Each value is cut to `size`, so -1 in four bytes is `0xffff_ffff`.
    Enum {
        size: u8,
        names: Vec<(u64, String)>,
    },
    /// Also a reference.
    Pointer,
    Float {
        size: u8,
    },
    /// A structure, or anything else that is not one number of at most eight bytes.
    Other,
}

impl Entry<'_, '_> {
    /// The type behind any typedefs and qualifiers. `None` for `void`.
    pub fn bare(&self) -> Option<Self> {
        let mut entry = self.clone();
        for _ in 0..DEEPEST {
            match entry.tag() {
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type => entry = entry.follow(gimli::DW_AT_type)?,
                _ => return Some(entry),
            }
        }
        None
    }

    pub fn bare_type(&self) -> Option<Self> {
        self.type_()?.bare()
    }

    pub fn is_record(&self) -> bool {
        matches!(self.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type)
    }

    /// The size of a bare type.
    pub fn size(&self) -> Option<u64> {
        let (mut entry, mut count) = (self.clone(), 1u64);
        for _ in 0..DEEPEST {
            if let Some(size) = entry.number(gimli::DW_AT_byte_size) {
                return count.checked_mul(size);
            }
            match entry.tag() {
                _ if entry.is_pointer() => {
                    return count.checked_mul(entry.unit.raw().header.address_size().into());
                }
                gimli::DW_TAG_array_type => {
                    count = entry
                        .dimensions()
                        .into_iter()
                        .try_fold(count, |all, it| all.checked_mul(it?))?;
                }
                _ => {}
            }
            entry = entry.bare_type()?;
        }
        None
    }

    /// The lengths of an array type, outermost first.
    pub fn dimensions(&self) -> Vec<Option<u64>> {
        let length = |range: Self| {
            let from_bound = || range.number(gimli::DW_AT_upper_bound)?.checked_add(1);
            range.number(gimli::DW_AT_count).or_else(from_bound)
        };
        let ranges =
            self.children().into_iter().filter(|it| it.tag() == gimli::DW_TAG_subrange_type);
        ranges.map(length).collect()
    }

    pub fn is_pointer(&self) -> bool {
        matches!(
            self.tag(),
            gimli::DW_TAG_pointer_type
                | gimli::DW_TAG_reference_type
                | gimli::DW_TAG_rvalue_reference_type
        )
    }

    /// What a bare type is.
    pub fn value_type(&self) -> ValueType {
        let Some(size @ 1..=8) = self.size().and_then(|size| u8::try_from(size).ok()) else {
            return ValueType::Other;
        };
        match (self.tag(), self.raw.attr_value(gimli::DW_AT_encoding)) {
            _ if self.is_pointer() => ValueType::Pointer,
            (gimli::DW_TAG_enumeration_type, _) => {
                ValueType::Enum { size, names: self.enumerators(size) }
            }
            (gimli::DW_TAG_base_type, Some(AttributeValue::Encoding(encoding))) => match encoding {
                gimli::DW_ATE_boolean => ValueType::Bool,
                gimli::DW_ATE_float => ValueType::Float { size },
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => ValueType::Signed { size },
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
                    ValueType::Unsigned { size }
                }
                _ => ValueType::Other,
            },
            _ => ValueType::Other,
        }
    }

    fn enumerators(&self, size: u8) -> Vec<(u64, String)> {
        let enumerator = |entry: &Self| {
            let value = entry.raw.attr(gimli::DW_AT_const_value)?;
            let bits =
                value.udata_value().or_else(|| value.sdata_value().map(i64::cast_unsigned))?;
            Some((bits & u64::MAX >> (64 - 8 * size), entry.name()?.into_owned()))
        };
        self.children().iter().filter_map(enumerator).collect()
    }
}
