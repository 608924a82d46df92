//! Which events get a table.

use std::collections::BTreeMap;

use skidless_engine::waits::{WALL_TIME, WallTime};
use skidless_engine::{EventId, Profile, Shares, Tally, Weight};
use skidless_findings::{Finding, Kind};

/// An event, or a sum: of one event over a hybrid CPU's core types, or `wall-time`.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub events: Vec<EventId>,
    /// True if its periods were divided among the threads that shared their time.
    pub is_latency: bool,
    /// True if its periods shrink with their age, so that their sum is no time or count.
    pub is_faded: bool,
}

impl Section {
    /// If its periods are nanoseconds: what they are, in words that can follow "seconds".
    pub fn kind_of_time(&self, profile: &Profile) -> Option<&'static str> {
        let events = self.events.iter().map(|&id| &profile.event(id).capabilities);
        let waits = events.clone().filter(|it| it.is_off_cpu).count();
        let words = match (self.is_latency, self.events.len() - waits, waits) {
            (true, _, 0) => "of wall time in which some thread ran",
            (true, 0, _) => "of wall time in which no thread ran",
            (true, ..) => "of wall time",
            _ if events.clone().all(|it| it.has_timed_accesses()) => "of CPU time at accesses",
            _ if events.clone().all(|it| it.comes_in_bursts()) => {
                "of CPU time that bursts stand for"
            }
            (_, _, 0) => "of CPU time",
            (_, 0, _) => "off the CPU, summed over threads",
            _ => "on and off the CPU, summed over threads",
        };
        events.clone().all(|it| it.counts_nanoseconds).then_some(words)
    }

    pub fn counts_bytes(&self, profile: &Profile) -> bool {
        profile.event(self.events[0]).capabilities.counts_bytes
    }

    /// Of all its samples, also those that the selection hides.
    pub fn weight_in(&self, tally: &Tally) -> Weight {
        self.events.iter().map(|event| tally.events[event.0 as usize]).sum()
    }
}

/// How the PMUs of the core types are named.
const CORE_PMUS: [&str; 4] = ["cpu_", "armv8_", "armv9_", "apple_"];

pub fn sections(profile: &Profile, tally: &Tally) -> Vec<Section> {
    let all = (0..).map(EventId).zip(profile.events()).zip(&tally.events);
    let section = |name, events: Vec<EventId>| {
        let is_time = profile.event(events[0]).capabilities.shares == Shares::Time;
        Section { name, events, is_latency: tally.is_latency && is_time, is_faded: tally.is_faded }
    };
    let mut sections = Vec::new();
    let mut by_core_type = BTreeMap::<&str, Vec<(&str, EventId)>>::new();
    for ((id, event), _) in all.filter(|(_, weight)| weight.samples > 0) {
        sections.push(section(event.name.clone(), vec![id]));
        if let Some((pmu, rest)) = event.name.split_once('/')
            && CORE_PMUS.iter().any(|prefix| pmu.starts_with(prefix))
        {
            let parts = by_core_type.entry(rest).or_default();
            parts.extend(parts.iter().all(|part| part.0 != pmu).then_some((pmu, id)));
        }
    }
    for (rest, parts) in by_core_type.into_iter().filter(|(_, parts)| parts.len() > 1) {
        let (pmus, events): (Vec<_>, _) = parts.into_iter().unzip();
        sections.push(section(format!("{}/{rest}", pmus.join("+")), events));
    }
    if let Some(WallTime { events, is_alone }) = tally.wall_time
        && sections.iter().any(|it| events.contains(&it.events[0]))
    {
        sections.retain(|it| !(is_alone && events.contains(&it.events[0])));
        sections.push(section(WALL_TIME.into(), events.into()));
    }
    sections
}

/// For a format that holds one event. Where the first is part of a sum, it is the sum.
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
