//! Fields of AMD's IBS registers.

use skidless_hardware::ibs;
use skidless_perfdata::SampleType;

use super::{Field, Key, Kind};

const PREFIX: &str = "ibs.";

pub(super) fn fields() -> Vec<Field> {
    ibs::Field::all().map(field).collect()
}

fn field(decoded: &'static ibs::Field) -> Field {
    let (kind, key): (_, fn(u64) -> Key) = match decoded.kind() {
        ibs::Kind::Address | ibs::Kind::Register => (Kind::Address, Key::Address),
        _ => (Kind::Unsigned, Key::Unsigned),
    };
    let (name, about) = (format!("{PREFIX}{}", decoded.name()), decoded.description());
    Field::of_sample(name, about.trim_end_matches('.'), kind, move |sample, _| {
        decoded.read(&sample.ibs()?).map(key)
    })
    .needing(SampleType::RAW)
}

impl Field {
    /// The decoder's own entry, for a field of the IBS registers.
    pub fn ibs(&self) -> Option<&'static ibs::Field> {
        ibs::Field::find(self.name.strip_prefix(PREFIX)?)
    }
}
