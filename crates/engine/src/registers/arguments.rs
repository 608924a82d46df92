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

    pub(super) fn declared(site: Site, arch: Arch, profile: &Profile) -> Arc<[Self]> {
        let binary = profile.binaries.load(site.binary);
        let parameters = binary.and_then(|it| it.parameters_at(site.position)).unwrap_or_default();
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
        parameters.into_iter().enumerate().map(argument).collect()
    }

    /// Whether the debug information says which register holds it.
    pub fn is_located(&self) -> bool {
        !matches!(self.place, Place::Unknown)
    }

    /// The value in a form that takes no memory, for [`Self::spell`] to complete.
    #[inline]
    pub fn read(
        &self,
        entry: &Entry<'_>,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
    ) -> Option<Key> {
        let bits = match self.place {
            Place::Register(bit) => entry.state.get(bit)?,
            Place::Position(index) => by_convention(index, entry, sample)?,
            Place::Unknown => return None,
        };
        let spare = |size: u8| 64 - 8 * u32::from(size.clamp(1, 8));
        let unsigned = |size| bits << spare(size) >> spare(size);
        let signed = |size| (bits << spare(size)).cast_signed() >> spare(size);
        let named = |value| self.names.iter().find(|it| it.0 == value).map(|it| Key::Text(it.1));
        Some(match self.value_type {
            Some(ValueType::Signed { size }) => Key::Signed(signed(size)),
            Some(ValueType::Unsigned { size }) => Key::Unsigned(unsigned(size)),
            Some(ValueType::Bool) => named(bits & 1)?,
            Some(ValueType::Enum { size, .. }) => {
                named(unsigned(size)).unwrap_or(Key::Signed(signed(size)))
            }
            Some(ValueType::Pointer) => pointee(bits, entry, sample, resolver)
                .map_or(Key::Address(bits), |(binary, at)| Key::Unnamed(binary, at)),
            Some(ValueType::Float { size }) => Key::Address(unsigned(size)),
            Some(ValueType::Other) | None => Key::Address(bits),
        })
    }

    /// The text of a pointer to a symbol or of a floating-point number. Other keys need none.
    pub fn spell(&self, key: Key, profile: &Profile) -> Option<String> {
        let binaries = &profile.binaries;
        match (key, &self.value_type) {
            (Key::Unnamed(binary, at), Some(ValueType::Pointer)) => {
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
