//! Labels under which the code of two recordings meets.

use std::borrow::Cow;
use std::mem::discriminant;

use foldhash::HashMap;
use skidless_engine::{Apart, INLINED, Key, Namesake, Profile, Value, labels};

use super::binaries::Renames;
use super::{Side, names};

/// Addresses mean nothing in another build, so there all code without a symbol is one row.
const NO_SYMBOL: &str = "[no symbol]";

pub(super) struct Matched<'p> {
    profiles: [&'p Profile; 2],
    /// By side, for every function, file and binary that the scans have met.
    labels: [HashMap<(Key, Apart), String>; 2],
}

impl<'p> Matched<'p> {
    /// Namesakes are told apart in both recordings if either has more than one of them.
    pub fn new(sides: [Side<'p>; 2], renames: &Renames) -> Self {
        let mut things = Vec::<Namesake<'_>>::new();
        for (side, Side { profile, .. }) in sides.into_iter().enumerate() {
            things.extend(profile.namesakes().into_iter().map(|mut it| {
                if side == 0 {
                    it.binary = renames.later_name(&it.binary).to_owned().into();
                }
                it.name = match it.key {
                    Key::Binary(_) => it.binary.clone(),
                    Key::File(..) => it.name,
                    _ => names::of_function(&it.name).into_owned().into(),
                };
                it.side = side;
                it
            }));
        }
        let plain = things.iter().enumerate().flat_map(|(index, it)| {
            let mark = if matches!(it.key, Key::Inlined(..)) { INLINED } else { "" };
            [Apart::InBinary, Apart::Everywhere]
                .map(|apart| (index, apart, format!("{}{mark}", it.name)))
        });
        let mut all = <[HashMap<_, _>; 2]>::default();
        let plain = Vec::from_iter(plain);
        let sampled = things.len();
        let hidden = Vec::from_iter(hidden_namesakes(&things));
        things.extend(hidden);
        let qualified = labels(&things, true).into_iter().filter(|it| it.0 < sampled);
        for (index, apart, label) in plain.into_iter().chain(qualified) {
            all[things[index].side].insert((things[index].key, apart), label);
        }
        Self { profiles: sides.map(|side| side.profile), labels: all }
    }

    /// A function without a symbol keeps its name only if both recordings have its build.
    fn lasting(&self, side: usize, key: Key) -> Key {
        let Key::Unnamed(binary, _) = key else { return key };
        let own = self.profiles[side].binaries.info(binary).build_id();
        let mut others = self.profiles[1 - side].binaries.iter().map(|(_, info)| info.build_id());
        if own.is_some() && others.any(|it| it == own) {
            key
        } else {
            Key::UnknownCode(Some(binary))
        }
    }

    /// As a flame graph names it.
    pub fn label(&self, side: usize, key: Key, apart: Apart) -> Value<'_> {
        let known = |key| self.labels[side].get(&(key, apart)).map(Cow::from);
        self.profiles[side].spell(self.lasting(side, key), &known)
    }

    /// A key that reads the same on both sides, for a table.
    pub fn key(&self, side: usize, key: Key, apart: Apart) -> Key {
        let text = |text: &str| Key::Text(self.profiles[side].texts.intern(text));
        match self.lasting(side, key) {
            Key::UnknownCode(_) => text(NO_SYMBOL),
            key if key.needs_label() => text(&self.label(side, key, apart).to_string()),
            key => key,
        }
    }
}

/// Where each recording has met one function or file of a name, those may yet be different ones. This
/// then gives the first side both, so that their labels tell them apart.
fn hidden_namesakes<'p>(things: &[Namesake<'p>]) -> impl Iterator<Item = Namesake<'p>> {
    let mut groups = HashMap::<_, Vec<&Namesake<'p>>>::default();
    for thing in things {
        groups
            .entry((discriminant(&thing.key), &thing.binary, &thing.name))
            .or_default()
            .push(thing);
    }
    groups.into_values().filter_map(|group| match group[..] {
        [first, second] if first.side != second.side => first.counterpart(second),
        _ => None,
    })
}
