//! Which events get a table.

use std::collections::BTreeMap;

use skidless_engine::{EventId, Profile, Tally, Weight};
use skidless_findings::{Finding, Kind};

/// An event, or the sum of one event over a hybrid CPU's core types.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub events: Vec<EventId>,
}

impl Section {
    /// Of all its samples, also those that the selection hides.
    pub fn weight_in(&self, tally: &Tally) -> Weight {
        self.events.iter().map(|event| tally.events[event.0 as usize]).sum()
    }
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

/// For a format that holds one event. On a hybrid CPU, that is the sum over its core types.
pub fn first_event(mut all: Vec<Section>) -> Option<(Section, Option<Finding>)> {
    let first = all.first()?.events[0];
    let chosen = all.remove(all.iter().rposition(|it| it.events.contains(&first))?);
    let others = Vec::from_iter(all.iter().map(|it| format!("{:?}", it.name))).join(", ");
    let finding = Finding::new(
        Kind::SeveralEvents,
        format!("this format holds one event, so it has {:?}", chosen.name),
    );
    Some((
        chosen,
        (!all.is_empty()).then(|| finding.remedy(format!("--event chooses another: {others}"))),
    ))
}
