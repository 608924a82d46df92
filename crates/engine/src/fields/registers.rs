//! Registers as fields.

use skidless_perfdata::SampleType;
use skidless_pmu::sample::Arch;

use super::{Field, Key, Kind, Role};
use crate::Resolver;
use crate::registers::{Origin, Register, State};

pub(super) const RECORDED: SampleType = SampleType::REGS_INTR.union(SampleType::REGS_USER);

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
        Some(origin_key(State::of(sample)?.origin, resolver))
    });
    names
        .iter()
        .filter_map(|name| register(name))
        .chain([origin.needing(RECORDED).live()])
        .collect()
}

fn register(name: &str) -> Option<Field> {
    let register = Register::named(name)?;
    let about = match register.bit(Arch::X86) {
        Some(bit @ 32..) if bit % 2 == 0 => "a vector register's low 64 bits (record -I with PEBS)",
        Some(32..) => "a vector register's high 64 bits (record -I with PEBS)",
        _ => "a register (record -I or --user-regs)",
    };
    let field = Field::of_sample(format!("reg.{name}"), about, Kind::Address, move |sample, _| {
        let state = State::of(sample)?;
        state.get(register.bit(state.arch)?).map(Key::Address)
    });
    Some(field.needing(RECORDED).role(Role::Register(register)).live())
}

/// A field such as `reg.ss.origin`.
pub(super) fn origin_of_one(name: &str) -> Option<Field> {
    let register = Register::named(name.strip_prefix("reg.")?.strip_suffix(".origin")?)?;
    let about = "when this register was taken (record -I or --user-regs)";
    let field = Field::of_sample(name, about, Kind::Text, move |sample, resolver| {
        let state = State::of(sample)?;
        Some(origin_key(state.origin_of(register.bit(state.arch)?)?, resolver))
    });
    Some(field.needing(RECORDED).live())
}

fn origin_key(origin: Origin, resolver: &mut Resolver<'_>) -> Key {
    resolver.text(("reg.origin", origin as u64), || origin.name())
}
