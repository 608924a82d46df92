//! A function's arguments at its entry, and an instruction's operand.

use std::sync::Arc;

use foldhash::HashMap;
use skidless_pmu::software::Product;

use super::registers::{RECORDED, origin_of_one};
use super::{Field, Key, Kind, Role, SampleReader};
use crate::registers::{Argument, Entry};
use crate::{Resolver, Sample};

pub(super) fn fields() -> Vec<Field> {
    let about =
        "an integer argument at a function's entry (values record); arg.NAME is one by name";
    let field = |argument: Argument| {
        Field::of_sample(argument.name.clone(), about, Kind::Address, move |sample, resolver| {
            argument.read(&Entry::of(sample, resolver)?, sample, resolver)
        })
    };
    let about = "an input of an instruction just before a tick (record --pmu software -I)";
    let operand = Field::of_sample("operand", about, Kind::Unsigned, |sample, _| {
        let raw =
            sample.raw().filter(|_| sample.capabilities().emulated == Some(Product::Operands));
        Some(Key::Unsigned(u64::from_le_bytes(*raw?.first_chunk()?)))
    })
    .only_in(|input| input.capabilities.iter().any(|it| it.emulated == Some(Product::Operands)));
    let arguments =
        Argument::by_position().map(|it| field(it).needing(RECORDED).role(Role::Argument));
    arguments.chain([operand]).collect()
}

/// The texts of pointers, so that a worker spells each once.
#[derive(Default)]
struct Pointers(HashMap<Key, Key>);

/// A field whose name the user makes up, such as `arg.len`.
pub(super) fn named(name: &str) -> Option<Field> {
    let Some(parameter) = name.strip_prefix("arg.").filter(|it| !it.is_empty()) else {
        return origin_of_one(name);
    };
    let about = "an argument at a function's entry, by its name in the debug information \
                 (values record)";
    let (shown, compared) = (parameter.to_owned(), parameter.to_owned());
    let field = Field::of_sample(name, about, Kind::Signed, move |sample, resolver| {
        read(&shown, true, sample, resolver)
    });
    let number_reader: SampleReader = Arc::new(move |sample, resolver| {
        read(&compared, false, sample, resolver).unwrap_or(Key::Absent)
    });
    Some(Field {
        number_reader: Some(number_reader),
        ..field.needing(RECORDED).role(Role::NamedArgument)
    })
}

fn read(
    parameter: &str,
    with_names: bool,
    sample: &Sample<'_>,
    resolver: &mut Resolver<'_>,
) -> Option<Key> {
    let (entry, profile) = (Entry::of(sample, resolver)?, resolver.profile);
    let declared = entry.declared(resolver)?;
    let argument = declared.iter().find(|argument| argument.name == parameter)?;
    let key = if with_names {
        argument.read(&entry, sample, resolver)?
    } else {
        argument.number(&entry, sample)?
    };
    let spell =
        || argument.spell(key, profile).map_or(key, |it| Key::Text(profile.texts.intern(it)));
    Some(match key {
        Key::Position(..) => *resolver.cache::<Pointers>().0.entry(key).or_insert_with(spell),
        _ => spell(),
    })
}
