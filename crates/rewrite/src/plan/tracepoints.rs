//! Tracepoint formats. Their ids differ between kernels, and perf refuses a file that lacks one.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use skidless_engine::{Input, Profile};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::tracing::TracingData;
use skidless_perfdata::{Attr, EventType};

use super::numbers::Ids;
use crate::translation::Payload;

/// A format's subsystem, and its text without the line that gives the id.
type Format = (String, String);

#[derive(Default)]
pub(super) struct Formats<'p> {
    ids: BTreeMap<Format, u64>,
    taken: Ids,
    /// The inputs' own sections. If one has all formats, it is copied with the kernel's strings.
    sections: HashSet<&'p [u8]>,
    has_changed: bool,
    unknown: u64,
}

impl<'p> Formats<'p> {
    pub fn translate(
        &mut self,
        profile: &'p Profile,
        input: &'p Input,
        attrs: &mut [Attr],
    ) -> HashMap<u64, Payload> {
        let section = input.metadata.features.tracing_data.as_deref();
        let data = section.and_then(|it| TracingData::parse(it).ok()).unwrap_or_default();
        // One section has one byte order, so big-endian formats cannot be joined to others.
        let is_usable = !data.big_endian || profile.inputs.iter().all(|it| it.process_space == 0);
        let mut known: HashMap<u64, Format> =
            data.formats.into_iter().filter(|_| is_usable).filter_map(without_id).collect();
        let (mut payloads, mut new_ids) = (HashMap::default(), HashMap::default());
        let events = attrs.iter_mut().zip(&input.event_ids);
        for (attr, &event) in events.filter(|(attr, _)| attr.kind == EventType::TRACEPOINT) {
            self.sections.extend(section);
            let old = attr.config;
            attr.config = *new_ids.entry(old).or_insert_with(|| {
                let name = &profile.event(event).name;
                let format = known.remove(&old).unwrap_or_else(|| self.placeholder(name));
                let task_offsets = task_offsets(&format.1);
                let new = self.claim(old, format);
                let new_id = (new != old).then_some(new as u16);
                payloads.insert(old, Payload { new_id, task_offsets });
                new
            });
        }
        payloads
    }

    fn claim(&mut self, wanted: u64, format: Format) -> u64 {
        let id = *self.ids.entry(format).or_insert_with(|| self.taken.claim(wanted));
        self.has_changed |= id != wanted;
        id
    }

    /// Makes a format with only the fields that every tracepoint has.
    fn placeholder(&mut self, event: &str) -> Format {
        self.unknown += 1;
        let word = |text: &str| text.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let (system, name) = event.split_once(':').unwrap_or(("unknown", "tracepoint"));
        let text = format!(
            "name: {}_{}\nformat:\n\
             \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
             \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\n\
             print fmt: \"\"\n",
            word(name),
            self.unknown,
        );
        (word(system), text)
    }

    pub fn into_section(self, findings: &mut Vec<Finding>) -> Option<Vec<u8>> {
        if self.unknown > 0 {
            let message = format!(
                "the format of {} is missing, so their fields are kept but cannot be shown",
                counted(self.unknown, "tracepoint")
            );
            findings.push(Finding::new(Kind::MissingFormats, message).counting(self.unknown));
        }
        if self.sections.len() == 1 && self.unknown == 0 && !self.has_changed {
            return self.sections.into_iter().next().map(<[u8]>::to_vec);
        }
        (!self.ids.is_empty()).then(|| encode(&self.ids))
    }
}

fn without_id((system, text): Format) -> Option<(u64, Format)> {
    let (name, rest) = text.split_once("\nID:")?;
    let (id, rest) = rest.split_once('\n')?;
    Some((id.trim().parse().ok()?, (system, format!("{name}\n{rest}"))))
}

fn task_offsets(format: &str) -> Vec<usize> {
    let offset = |line: &str| line.split_once("offset:")?.1.split_once(';')?.0.parse().ok();
    let is_task = |line: &&str| line.contains("field:pid_t ") || line.contains(" common_pid;");
    format.lines().filter(is_task).filter_map(offset).collect()
}

/// Version 0.5 of the section, little-endian, with nothing but the formats.
fn encode(formats: &BTreeMap<Format, u64>) -> Vec<u8> {
    const PAGE_SIZE: u32 = 4096;
    let mut out = b"\x17\x08\x44tracing0.5\0\0\x08".to_vec();
    out.extend(PAGE_SIZE.to_le_bytes());
    // These describe ftrace's own buffers. perf never uses them, but refuses an empty first one.
    let page = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
                \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
                \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
                \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
    for (name, text) in [("header_page\0", page), ("header_event\0", "")] {
        out.extend(name.bytes().chain((text.len() as u64).to_le_bytes()).chain(text.bytes()));
    }
    let (of_ftrace, systems) = (0u32, formats.len() as u32);
    out.extend([of_ftrace, systems].map(u32::to_le_bytes).as_flattened());
    for ((system, text), id) in formats {
        let text = text.replacen('\n', &format!("\nID: {id}\n"), 1);
        out.extend(system.bytes().chain([0]).chain(1u32.to_le_bytes()));
        out.extend((text.len() as u64).to_le_bytes().iter().chain(text.as_bytes()));
    }
    let (symbols, strings) = (0u32, 0u32);
    out.extend([symbols, strings].map(u32::to_le_bytes).as_flattened());
    out
}
