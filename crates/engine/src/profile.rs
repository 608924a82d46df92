//! Recordings, opened together.

use std::sync::OnceLock;

use skidless_perfdata::Attr;

use crate::events::{Derived, EventList};
use crate::{Binaries, Capabilities, EventId, EventInfo, Input, Options, Texts};

/// Scans share it between threads. Only a live one changes, apart from what is loaded on first use.
pub struct Profile {
    pub inputs: Vec<Input>,
    pub binaries: Binaries,
    pub texts: Texts,
    pub options: Options,
    pub(crate) names: crate::names::Names,
    pub(crate) events: EventList,
    pub(crate) derived: OnceLock<Derived>,
    pub(crate) replayed: OnceLock<crate::waits::Replayed>,
    pub(crate) access_times: OnceLock<crate::memory::AccessTimes>,
    pub(crate) record_bytes: u64,
}

impl Profile {
    /// The recorded events, and then any that [`Self::choose_events`] has derived from them. Only a
    /// scan can count the samples of those, so they have the count of their recorded event.
    pub fn events(&self) -> &[EventInfo] {
        self.derived.get().map_or(&self.events.list, |derived| &derived.events)
    }

    /// Of every event of every input, since events that count as one may differ in their fields.
    pub fn attrs(&self) -> impl Iterator<Item = &Attr> {
        self.inputs.iter().flat_map(|input| input.metadata.events.list()).map(|event| &event.attr)
    }

    /// Those of every recorded event that has samples, in every input.
    pub fn capabilities(&self) -> impl Iterator<Item = &Capabilities> {
        let all = self.inputs.iter().flat_map(|it| it.capabilities.iter().zip(&it.health.events));
        all.filter(|(_, counts)| counts.samples > 0).map(|(capabilities, _)| capabilities)
    }

    /// For a process that is about to end, where freeing every name and table would only take time.
    /// What was unpacked from an archive is still removed.
    pub fn abandon(self) {
        if !self.binaries.iter().any(|(_, info)| info.is_archived()) {
            std::mem::forget(self.binaries);
            std::mem::forget(self.texts);
        }
    }

    pub fn event(&self, id: EventId) -> &EventInfo {
        &self.events()[id.0 as usize]
    }

    /// The time of the first and of the last sample.
    pub fn time_span(&self) -> Option<(u64, u64)> {
        let spans = self.inputs.iter().filter_map(|input| input.health.time_span);
        spans.reduce(|all, span| (all.0.min(span.0), all.1.max(span.1)))
    }
}
