//! Events that no counter made: each is a rule over the samples of a recorded event.

use skidless_hardware::ibs;
use skidless_perfdata::Attr;

use crate::filter::Filter;
use crate::{EventId, EventInfo, Input, Profile};

#[derive(Clone)]
pub enum Rule {
    Catalogue(&'static ibs::Event),
    Defined(Filter),
    /// Each `sched_switch` sample stands for the wait that follows it.
    OffCpu,
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Catalogue(own), Self::Catalogue(other)) => own == other,
            (Self::Defined(own), Self::Defined(other)) => own.text() == other.text(),
            (Self::OffCpu, Self::OffCpu) => true,
            _ => false,
        }
    }
}

pub(crate) struct Derived {
    /// The recorded events, and then one for each rule.
    pub events: Vec<EventInfo>,
    /// Each with the recorded event that it filters.
    pub rules: Vec<(EventId, Rule)>,
}

impl Profile {
    /// Each derived event, with the recorded event that it filters and its rule.
    pub fn derived_events(&self) -> impl Iterator<Item = (EventId, EventId, &Rule)> {
        let ids = (self.events.list.len() as u32..).map(EventId);
        let rules = self.derived.get().into_iter().flat_map(|derived| &derived.rules);
        ids.zip(rules).map(|(id, (base, rule))| (id, *base, rule))
    }

    /// `None` for a recorded event.
    pub fn derivation(&self, event: EventId) -> Option<&(EventId, Rule)> {
        self.derived.get()?.rules.get((event.0 as usize).checked_sub(self.events.list.len())?)
    }

    /// The event itself, or the one that it is derived from.
    pub fn recorded_event(&self, event: EventId) -> EventId {
        self.derivation(event).map_or(event, |(base, _)| *base)
    }

    /// Whether its periods are cycles of latency.
    pub fn sums_latency(&self, event: EventId) -> bool {
        let rule = self.derivation(event);
        matches!(rule, Some((_, Rule::Catalogue(it))) if it.measure() == ibs::Measure::Sum)
    }

    /// Whether its periods are not those of the samples that it is derived from.
    pub fn has_own_periods(&self, event: EventId) -> bool {
        self.sums_latency(event) || matches!(self.derivation(event), Some((_, Rule::OffCpu)))
    }

    /// Every event that the input's samples can be delivered as, with its attr there.
    pub fn events_of<'p>(&'p self, input: &'p Input) -> impl Iterator<Item = (EventId, &'p Attr)> {
        let attrs = input.metadata.events.list().iter().map(|event| &event.attr);
        let recorded = input.event_ids.iter().copied().zip(attrs);
        recorded.clone().chain(self.derived_events().filter_map(move |(id, base, _)| {
            recorded.clone().find(|(event, _)| *event == base).map(|(_, attr)| (id, attr))
        }))
    }
}
