//! Fields of AMD's IBS registers.

use skidless_hardware::ibs;
use skidless_perfdata::SampleType;

use super::{Field, Key, Kind, Role};

pub(super) fn fields() -> Vec<Field> {
    ibs::Field::all().map(field).collect()
}

fn field(decoded: &'static ibs::Field) -> Field {
    let (kind, key): (_, fn(u64) -> Key) = match decoded.kind() {
        ibs::Kind::Address | ibs::Kind::Register => (Kind::Address, Key::Address),
        _ => (Kind::Unsigned, Key::Unsigned),
    };
    let (name, about) = (format!("ibs.{}", decoded.name()), decoded.description());
    Field::of_sample(name, about.trim_end_matches('.'), kind, move |sample, _| {
        decoded.read(&sample.ibs()?).map(key)
    })
    .needing(SampleType::RAW)
    .role(Role::Ibs(decoded))
    .live()
}
