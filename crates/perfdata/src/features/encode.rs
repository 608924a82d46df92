//! Writing features.

use std::collections::BTreeMap;

use super::{Features, PmuCaps, number};
use crate::write::{attr_size, encode_build_id};
use crate::{Event, SampleType};

#[derive(Default)]
struct Section(Vec<u8>);

impl Section {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn string(&mut self, text: &str) -> &mut Self {
        let padded = (text.len() + 1).next_multiple_of(8);
        self.u32(padded as u32).bytes(text.as_bytes()).bytes(&[0; 8][..padded - text.len()])
    }

    fn list<T>(
        &mut self,
        items: &[T],
        item: impl for<'s> Fn(&'s mut Self, &T) -> &'s mut Self,
    ) -> &mut Self {
        items.iter().fold(self.u32(items.len() as u32), item)
    }

    fn pairs(&mut self, pairs: &PmuCaps) -> &mut Self {
        self.list(pairs, |out, (name, value)| out.string(name).string(value))
    }
}

struct Sections(BTreeMap<u8, Vec<u8>>);

impl Sections {
    fn add<T>(
        &mut self,
        feature: u8,
        value: Option<T>,
        encode: impl for<'s> FnOnce(&'s mut Section, T) -> &'s mut Section,
    ) {
        if let Some(value) = value {
            let mut section = Section::default();
            encode(&mut section, value);
            self.0.insert(feature, section.0);
        }
    }
}

fn filled<T>(items: &Vec<T>) -> Option<&Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}

impl Features {
    /// Each feature's section, by number.
    pub(crate) fn encode(&self, events: &[Event]) -> BTreeMap<u8, Vec<u8>> {
        let mut sections = Sections(self.opaque.clone());
        self.encode_machine(&mut sections);
        self.encode_run(&mut sections);
        let named = events.iter().all(|event| event.name.is_some());
        sections.add(number::EVENT_DESCRIPTIONS, named.then_some(events), describe_events);
        let mut types = events.iter().map(|event| event.attr.sample_type);
        let branches = types.find(|fields| fields.contains(SampleType::BRANCH_STACK));
        sections.add(number::BRANCH_STACK, branches, |out, _| out);
        sections.0
    }

    fn encode_machine(&self, sections: &mut Sections) {
        for (feature, text) in [
            (number::HOSTNAME, &self.hostname),
            (number::OS_RELEASE, &self.os_release),
            (number::VERSION, &self.version),
            (number::ARCH, &self.arch),
            (number::CPU_DESCRIPTION, &self.cpu_description),
            (number::CPU_ID, &self.cpu_id),
        ] {
            sections.add(feature, text.as_deref(), Section::string);
        }
        sections.add(number::CPU_COUNT, self.cpu_count, |out, cpus| {
            out.u32(cpus.available).u32(cpus.online)
        });
        sections.add(number::TOTAL_MEMORY, self.total_memory_kib, Section::u64);
        sections.add(number::PMU_TYPES, filled(&self.pmu_types), |out, pmus| {
            out.list(pmus, |out, (kind, name)| out.u32(*kind).string(name))
        });
        sections.add(number::CPU_PMU_CAPS, filled(&self.cpu_pmu_caps), Section::pairs);
        sections.add(number::HYBRID_TOPOLOGY, filled(&self.hybrid_topology), Section::pairs);
        sections.add(number::PMU_CAPS, filled(&self.pmu_caps), |out, pmus| {
            out.list(pmus, |out, (name, caps)| out.pairs(caps).string(name))
        });
    }

    fn encode_run(&self, sections: &mut Sections) {
        sections.add(number::TRACING_DATA, self.tracing_data.as_deref(), Section::bytes);
        sections.add(number::BUILD_ID, filled(&self.build_ids), |out, entries| {
            entries.iter().for_each(|entry| encode_build_id(entry, &mut out.0));
            out
        });
        sections.add(number::COMMAND_LINE, filled(&self.command_line), |out, words| {
            out.list(words, |out, word| out.string(word))
        });
        sections.add(number::GROUPS, filled(&self.groups), |out, groups| {
            out.list(groups, |out, of| out.string(&of.name).u32(of.leader).u32(of.members))
        });
        sections.add(number::SAMPLE_TIME, self.sample_time, |out, (first, last)| {
            out.u64(first).u64(last)
        });
        sections.add(number::CLOCK_RESOLUTION, self.clock_resolution, Section::u64);
        sections.add(number::DIRECTORY, self.directory_version, Section::u64);
        sections.add(number::COMPRESSION, self.compression, |out, zstd| {
            out.u32(0).u32(1).u32(zstd.level).u32(zstd.ratio).u32(zstd.buffer_size)
        });
        sections.add(number::CLOCK_DATA, self.clock_data, |out, clock| {
            out.u32(1).u32(clock.clock_id).u64(clock.wall_time).u64(clock.clock_time)
        });
    }
}

fn describe_events<'s>(out: &'s mut Section, events: &[Event]) -> &'s mut Section {
    let size = attr_size(events);
    out.u32(events.len() as u32).u32(size as u32);
    for event in events {
        out.bytes(&event.attr.encode(size)).u32(event.ids.len() as u32);
        out.string(event.name.as_deref().unwrap_or_default());
        event.ids.iter().fold(&mut *out, |out, &id| out.u64(id));
    }
    out
}
