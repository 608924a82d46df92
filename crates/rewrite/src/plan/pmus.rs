//! PMU type numbers, which each boot assigns anew. A PMU is known by its name.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_engine::Input;
use skidless_perfdata::{Attr, EventType};

#[derive(Default)]
pub(super) struct Pmus {
    /// `None` for a number in use that its input does not name.
    names: BTreeMap<u32, Option<String>>,
    numbers: HashMap<String, u32>,
    last_made: u32,
}

fn is_fixed(number: u32) -> bool {
    number <= EventType::BREAKPOINT.0
}

impl Pmus {
    pub fn translate(&mut self, input: &Input, attrs: &mut [Attr]) {
        let named = input.metadata.features.pmu_types.iter();
        let mut new: HashMap<u32, u32> =
            named.map(|(old, name)| (*old, self.claim(*old, Some(name)))).collect();
        let mut translate = |old| *new.entry(old).or_insert_with(|| self.claim(old, None));
        for attr in attrs {
            // The upper half selects one core type of a hybrid CPU.
            if matches!(attr.kind, EventType::HARDWARE | EventType::HW_CACHE) {
                let core_type = translate((attr.config >> 32) as u32);
                attr.config = attr.config & 0xffff_ffff | u64::from(core_type) << 32;
            }
            attr.kind = EventType(translate(attr.kind.0));
        }
    }

    fn claim(&mut self, wanted: u32, name: Option<&String>) -> u32 {
        if is_fixed(wanted) {
            let known = self.names.entry(wanted).or_default();
            *known = known.take().or_else(|| name.cloned());
            return wanted;
        }
        if let Some(&known) = name.and_then(|name| self.numbers.get(name)) {
            return known;
        }
        let mut number = wanted;
        while is_fixed(number) || self.names.get(&number).is_some_and(|it| it.as_ref() != name) {
            self.last_made += 1;
            number = self.last_made;
        }
        self.names.insert(number, name.cloned());
        self.numbers.extend(name.map(|name| (name.clone(), number)));
        number
    }

    pub fn into_named(self) -> Vec<(u32, String)> {
        self.names.into_iter().filter_map(|(number, name)| Some((number, name?))).collect()
    }
}
