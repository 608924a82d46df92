//! A function's arguments: where each one is, and what its bits mean.

use std::sync::Arc;

use skidless_binary::{ElfAddress, Parameter, Position, ValueType};
use skidless_pmu::sample::Arch;

use super::{Entry, Origin};
use crate::{BinaryId, Key, Profile, Resolver, Sample, Site, TextId};

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: String,
    /// `None` for one that is known only by its position.
    pub value_type: Option<ValueType>,
    place: Place,
    /// An enumeration's or a boolean's names.
    names: Vec<(u64, TextId)>,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Register(u8),
    /// Among the integer arguments of the calling convention.
    Position(usize),
    Unknown,
}

impl Argument {
    /// `arg1` to `arg6`.
    pub fn by_position() -> impl Iterator<Item = Self> {
        (0..6).map(|index| Self {
            name: format!("arg{}", index + 1),
            value_type: None,
            place: Place::Position(index),
            names: Vec::new(),
        })
    }

    pub(super) fn declared(site: Site, arch: Arch, profile: &Profile) -> Option<Arc<[Self]>> {
        let binary = profile.binaries.load(site.binary);
        let parameters = binary.and_then(|it| it.parameters_at(site.position))?;
        let argument = |(index, Parameter { name, register, value_type }): (usize, Parameter)| {
            let bit = register.and_then(|name| arch.register_bit(&name));
            let intern = |name: &str| profile.texts.intern(name);
            let names = match &value_type {
                ValueType::Bool => vec![(0, intern("false")), (1, intern("true"))],
                ValueType::Enum { names, .. } => {
                    names.iter().map(|(value, name)| (*value, intern(name))).collect()
                }
                _ => Vec::new(),
            };
            Self {
                name: if name.is_empty() { format!("#{}", index + 1) } else { name },
                value_type: Some(value_type),
                place: bit.map_or(Place::Unknown, |bit| Place::Register(bit as u8)),
                names,
            }
        };
        Some(parameters.into_iter().enumerate().map(argument).collect())
    }

    /// Whether the debug information says which register holds it.
    pub fn is_located(&self) -> bool {
        !matches!(self.place, Place::Unknown)
    }

    /// The value without names. That of a floating-point number is its bits.
    #[inline]
    pub fn number(&self, entry: &Entry<'_>, sample: &Sample<'_>) -> Option<Key> {
        let bits = match self.place {
            Place::Register(bit) => entry.state.get(bit)?,
            Place::Position(index) => by_convention(index, entry, sample)?,
            Place::Unknown => return None,
        };
        Some(match self.value_type {
            Some(ValueType::Signed { size } | ValueType::Enum { size, .. }) => {
                Key::Signed((bits << spare(size)).cast_signed() >> spare(size))
            }
            Some(ValueType::Unsigned { size }) => Key::Unsigned(low_bytes(bits, size)),
            Some(ValueType::Bool) => Key::Unsigned(bits & 1),
            Some(ValueType::Float { size }) => Key::Address(low_bytes(bits, size)),
            Some(ValueType::Pointer | ValueType::Other) | None => Key::Address(bits),
        })
    }

    /// The value in a form that takes no memory, for [`Self::spell`] to complete.
    #[inline]
    pub fn read(
        &self,
        entry: &Entry<'_>,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
    ) -> Option<Key> {
        let number = self.number(entry, sample)?;
        let named = |value| self.names.iter().find(|it| it.0 == value).map(|it| Key::Text(it.1));
        let name = match (&self.value_type, number) {
            (Some(ValueType::Bool), Key::Unsigned(value)) => named(value),
            (&Some(ValueType::Enum { size, .. }), Key::Signed(value)) => {
                named(low_bytes(value.cast_unsigned(), size))
            }
            (Some(ValueType::Pointer), Key::Address(address)) => {
                pointee(address, entry, sample, resolver)
                    .map(|(binary, at)| Key::Position(binary, at))
            }
            _ => None,
        };
        Some(name.unwrap_or(number))
    }

    /// The text of a pointer to a symbol or of a floating-point number. Other keys need none.
    pub fn spell(&self, key: Key, profile: &Profile) -> Option<String> {
        let binaries = &profile.binaries;
        match (key, &self.value_type) {
            (Key::Position(binary, at), Some(ValueType::Pointer)) => {
                let symbol = binaries.symbol_at(binary, at)?;
                let name = binaries.symbol_name(binary, symbol);
                Some(match at.0 - binaries.symbol_start(binary, symbol).0 {
                    0 => name.into_owned(),
                    offset => format!("{name}+{offset:#x}"),
                })
            }
            (Key::Address(bits), Some(ValueType::Float { size: 4 })) => {
                Some(format!("{:?}", f32::from_bits(bits as u32)))
            }
            (Key::Address(bits), Some(ValueType::Float { size: 8 })) => {
                Some(format!("{:?}", f64::from_bits(bits)))
            }
            _ => None,
        }
    }
}

/// The bits of a register that a value of this many bytes does not use.
#[inline]
fn spare(size: u8) -> u32 {
    64 - 8 * u32::from(size.clamp(1, 8))
}

#[inline]
fn low_bytes(bits: u64, size: u8) -> u64 {
    bits << spare(size) >> spare(size)
}

#[inline]
fn by_convention(index: usize, entry: &Entry<'_>, sample: &Sample<'_>) -> Option<u64> {
    let state = &entry.state;
    match (state.arch, state.is_32_bit) {
        // Under PEBS, the stack is dumped after the function may have changed it.
        (Arch::X86, true) if state.origin == Origin::Pebs => None,
        (Arch::X86, true) => {
            let above_return_address = sample.user_stack()?.get(4 * (index + 1)..)?;
            Some(u32::from_le_bytes(*above_return_address.first_chunk()?).into())
        }
        (Arch::Arm64, true) if index >= 4 => None,
        (arch, _) => state.get(*arch.argument_registers().get(index)? as u8),
    }
}

/// The place that `address` points to, if a symbol covers it.
fn pointee(
    address: u64,
    entry: &Entry<'_>,
    sample: &Sample<'_>,
    resolver: &mut Resolver<'_>,
) -> Option<(BinaryId, Position)> {
    let (site, binaries) = (resolver.site(entry.site), &resolver.profile.binaries);
    let is_named = |&(binary, at): &(BinaryId, Position)| binaries.symbol_at(binary, at).is_some();
    // The function's own binary needs no mapping, which `.bss` does not have.
    let beside_function = || {
        let binary = binaries.load(site.binary)?;
        let bias = entry.function.address.wrapping_sub(binary.address_of(site.position)?.0);
        Some((site.binary, binary.position_of(ElfAddress(address.wrapping_sub(bias)))?))
    };
    if address == 0 {
        return None;
    }
    beside_function().filter(is_named).or_else(|| {
        let mapping = resolver.mapping(sample, address)?;
        Some((mapping.binary, mapping.position_of(address))).filter(is_named)
    })
}
