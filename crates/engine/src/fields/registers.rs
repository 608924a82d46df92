//! Registers as fields.

use skidless_perfdata::SampleType;
use skidless_pmu::sample::Arch;

use super::{Field, Key, Kind};
use crate::Resolver;
use crate::registers::{Origin, State};

pub(super) const RECORDED: SampleType = SampleType::REGS_INTR.union(SampleType::REGS_USER);

/// A register's bit on each architecture that has one of its name.
#[derive(Clone, Copy)]
struct Bits {
    x86: Option<u8>,
    arm64: Option<u8>,
}

impl Bits {
    fn named(name: &str) -> Option<Self> {
        let (name, half) = match name.strip_suffix(".high") {
            Some(vector) if vector.starts_with("xmm") => (vector, 1),
            _ => (name, 0),
        };
        let bit = |arch: Arch| arch.register_bit(name).map(|bit| bit as u8 + half);
        let (x86, arm64) = (bit(Arch::X86), bit(Arch::Arm64));
        x86.or(arm64).map(|_| Self { x86, arm64 })
    }

    #[inline]
    fn on(self, arch: Arch) -> Option<u8> {
        match arch {
            Arch::X86 => self.x86,
            Arch::Arm64 => self.arm64,
            Arch::Arm | Arch::Other => None,
        }
    }
}

pub(super) fn fields() -> Vec<Field> {
    let mut names = Vec::<String>::new();
    for arch in [Arch::X86, Arch::Arm64] {
        for name in (0..u64::BITS).filter_map(|bit| arch.register_name(bit)) {
            match name.to_lowercase() {
                name if !names.contains(&name) => names.push(name),
                name if name.starts_with("xmm") => names.push(name + ".high"),
                _ => {}
            }
        }
    }
    let about = "when the registers were taken (record -I); reg.NAME.origin is about one of them";
    let origin = Field::of_sample("reg.origin", about, Kind::Text, |sample, resolver| {
        Some(origin_key(State::of(sample, resolver)?.origin, resolver))
    });
    names.iter().filter_map(|name| register(name)).chain([origin.needing(RECORDED)]).collect()
}

fn register(name: &str) -> Option<Field> {
    let bits = Bits::named(name)?;
    let about = match bits.x86 {
        Some(bit @ 32..) if bit % 2 == 0 => "a vector register's low 64 bits (record -I with PEBS)",
        Some(32..) => "a vector register's high 64 bits (record -I with PEBS)",
        _ => "a register (record -I or --user-regs)",
    };
    let field =
        Field::of_sample(format!("reg.{name}"), about, Kind::Address, move |sample, resolver| {
            let state = State::of(sample, resolver)?;
            state.get(bits.on(state.arch)?).map(Key::Address)
        });
    Some(field.needing(RECORDED))
}

/// A field such as `reg.ss.origin`.
pub(super) fn origin_of_one(name: &str) -> Option<Field> {
    let bits = Bits::named(name.strip_prefix("reg.")?.strip_suffix(".origin")?)?;
    let about = "when this register was taken (record -I or --user-regs)";
    let field = Field::of_sample(name, about, Kind::Text, move |sample, resolver| {
        let state = State::of(sample, resolver)?;
        Some(origin_key(state.origin_of(bits.on(state.arch)?)?, resolver))
    });
    Some(field.needing(RECORDED))
}

fn origin_key(origin: Origin, resolver: &mut Resolver<'_>) -> Key {
    resolver.text(("reg.origin", origin as u64), || origin.name())
}
