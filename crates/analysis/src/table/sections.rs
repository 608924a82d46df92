//! Which events get a table.

use std::collections::BTreeMap;

use skidless_engine::{EventId, Profile, Tally};

/// An event, or the sum of one event over a hybrid CPU's core types.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub events: Vec<EventId>,
}

/// How the PMUs of the core types are named.
const CORE_PMUS: [&str; 4] = ["cpu_", "armv8_", "armv9_", "apple_"];

pub fn sections(profile: &Profile, tally: &Tally) -> Vec<Section> {
    let all = (0..).map(EventId).zip(profile.events()).zip(&tally.events);
    let mut sections = Vec::new();
    let mut by_core_type = BTreeMap::<&str, Vec<(&str, EventId)>>::new();
    for ((id, event), _) in all.filter(|(_, weight)| weight.samples > 0) {
        sections.push(Section { name: event.name.clone(), events: vec![id] });
        if let Some((pmu, rest)) = event.name.split_once('/')
            && CORE_PMUS.iter().any(|prefix| pmu.starts_with(prefix))
        {
            let parts = by_core_type.entry(rest).or_default();
            parts.extend(parts.iter().all(|part| part.0 != pmu).then_some((pmu, id)));
        }
    }
    for (rest, parts) in by_core_type.into_iter().filter(|(_, parts)| parts.len() > 1) {
        let (pmus, events): (Vec<_>, _) = parts.into_iter().unzip();
        sections.push(Section { name: format!("{}/{rest}", pmus.join("+")), events });
    }
    sections
}
