//! The events of all inputs. Those of one name in different inputs are one event.

mod capabilities;
mod choice;
mod derived;

pub use capabilities::{Capabilities, Precision, Shares, Trigger, WaitFormat};
pub use choice::{CannotChoose, Chosen, Defaults, Definition};
pub use derived::Rule;

pub(crate) use choice::no_such_event;
pub(crate) use derived::Derived;

use foldhash::HashMap;
use skidless_perfdata::tracing::{Tracepoint, TracingData};
use skidless_perfdata::{Attr, Event, EventType, Metadata};
use skidless_pmu::sample::Arch;

use crate::Health;
use capabilities::Description;

const HIPERF_FEATURES: std::ops::Range<u64> = 192..256;

/// An index into [`crate::Profile::events`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub u32);

#[derive(Clone, Debug)]
pub struct EventInfo {
    pub name: String,
    /// This and the capabilities are those of the first input that has the event.
    pub attr: Attr,
    pub capabilities: Capabilities,
    pub samples: u64,
}

#[derive(Default)]
pub(crate) struct EventList {
    pub list: Vec<EventInfo>,
    /// By name, by how many events of that name come before it in its file, and by whether it is of
    /// accesses or calls in bursts whose periods are counts, which do not add up with nanoseconds.
    ids: HashMap<(String, usize, bool), EventId>,
}

impl EventList {
    /// Gives the id of each of the file's events.
    pub fn add(
        &mut self,
        metadata: &Metadata,
        names: &[String],
        capabilities: &[Capabilities],
        health: &Health,
    ) -> Vec<EventId> {
        let mut seen = HashMap::<&str, usize>::default();
        let events = metadata.events.list().iter().zip(names).zip(&health.events);
        events
            .zip(capabilities)
            .map(|(((event, name), counts), &capabilities)| {
                let occurrence = *seen.entry(name).and_modify(|count| *count += 1).or_default();
                let has_counts = capabilities.comes_in_bursts() && !capabilities.counts_nanoseconds;
                let id =
                    *self.ids.entry((name.clone(), occurrence, has_counts)).or_insert_with(|| {
                        self.list.push(EventInfo {
                            name: name.clone(),
                            attr: event.attr,
                            capabilities,
                            samples: 0,
                        });
                        EventId(self.list.len() as u32 - 1)
                    });
                self.list[id.0 as usize].samples += counts.samples;
                id
            })
            .collect()
    }
}

/// The formats in the file, by the `config` of their events.
pub(crate) fn tracepoints(metadata: &Metadata) -> HashMap<u64, Tracepoint> {
    let data = metadata.features.tracing_data.as_deref().and_then(|it| TracingData::parse(it).ok());
    data.iter().flat_map(TracingData::tracepoints).map(|format| (format.id, format)).collect()
}

/// Each event's name: the recorded one, or else what its attr says.
pub(crate) fn names(metadata: &Metadata, tracepoints: &HashMap<u64, Tracepoint>) -> Vec<String> {
    // hiperf has spellings of its own, such as `hw-cpu-cycles`, which no reader of perf's knows.
    let by_hiperf = metadata.skipped.features.range(HIPERF_FEATURES).next().is_some();
    let name = |Event { attr, name, .. }: &Event| {
        let is_generic = attr.kind == EventType::HARDWARE || attr.kind == EventType::SOFTWARE;
        let name = name.as_ref().filter(|_| !(by_hiperf && is_generic));
        let format = tracepoints.get(&attr.config).filter(|_| attr.kind == EventType::TRACEPOINT);
        let recorded = name.or(format.map(|format| &format.name));
        recorded.cloned().unwrap_or_else(|| skidless_pmu::name_of(attr))
    };
    metadata.events.list().iter().map(name).collect()
}

/// What each event of a file can say.
pub(crate) fn capabilities(
    metadata: &Metadata,
    names: &[String],
    arch: Arch,
    tracepoints: &HashMap<u64, Tracepoint>,
) -> Vec<Capabilities> {
    let of_event = |(Event { attr, .. }, name): (&Event, &String)| {
        let tracepoint = tracepoints.get(&attr.config);
        let (features, traces_off_cpu) = (&metadata.features, metadata.traces_off_cpu());
        Description { attr, name, features, arch, tracepoint, traces_off_cpu }.capabilities()
    };
    metadata.events.list().iter().zip(names).map(of_event).collect()
}
