//! Fields that name the data which a sample's causing instruction touches.

use skidless_perfdata::SampleType;

use super::Kind::Text;
use super::{Field, Key, Role};
use crate::memory::DataNames;

pub(super) fn fields() -> Vec<Field> {
    let field = |name, about, pick: fn(DataNames) -> Key| {
        Field::of_sample(name, about, Text, move |sample, resolver| {
            Some(pick(resolver.data_names(sample)))
        })
        .needing(SampleType::IP | SampleType::ADDR)
        .role(Role::DataName)
    };
    vec![
        field(
            "type",
            "the type of the data that the causing instruction touches (x86-64; compile with -g)",
            |it| it.type_,
        )
        .titled("Data Type"),
        field(
            "typeoff",
            "that type, with the member's offset and name (x86-64; compile with -g)",
            |it| it.typeoff,
        )
        .titled("Data Type Offset"),
        field(
            "variable",
            "the static variable with its indices folded, as in particles[].mass",
            |it| it.variable,
        )
        .titled("Variable"),
    ]
}
