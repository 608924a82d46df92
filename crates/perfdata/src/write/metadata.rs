//! Records that carry in the stream what a finished file has in its header.

use super::{LARGEST_RECORD, attr_size, encode_record, push_text, push_words};
use crate::features::number;
use crate::{BuildId, Event, Features, Misc, Note, RecordType};

/// Where the event with an id was opened.
#[derive(Clone, Copy, Debug)]
pub struct IdIndexEntry {
    pub id: u64,
    pub ring: u64,
    /// -1 for any.
    pub cpu: i64,
    /// -1 for any.
    pub tid: i64,
}

pub fn encode_id_index(entries: &[IdIndexEntry], out: &mut Vec<u8>) {
    for batch in entries.chunks(1024) {
        encode_record(RecordType::ID_INDEX, Misc::default(), out, |out| {
            push_words(out, [batch.len() as u64]);
            for entry in batch {
                push_words(out, [entry.id, entry.ring, entry.cpu as u64, entry.tid as u64]);
            }
        });
    }
}

pub fn encode_build_id(entry: &BuildId, out: &mut Vec<u8>) {
    let mode = if entry.in_kernel { Misc::KERNEL } else { Misc::USER };
    encode_record(RecordType::BUILD_ID, mode | Misc::BUILD_ID_SIZE, out, |out| {
        let host = -1i32;
        out.extend(host.to_le_bytes());
        out.extend(entry.id.iter().chain(&[0; 20]).take(20));
        out.extend([entry.id.len().min(20) as u8, 0, 0, 0]);
        push_text(out, &entry.path);
    });
}

/// Does nothing for an event without a name or an id.
pub fn encode_event_name(event: &Event, out: &mut Vec<u8>) {
    if let (Some(name), Some(&id)) = (&event.name, event.ids.first()) {
        encode_record(RecordType::EVENT_UPDATE, Misc::default(), out, |out| {
            push_words(out, [crate::read::UPDATE_NAME, id]);
            push_text(out, name.as_bytes());
        });
    }
}

pub fn encode_note(note: &Note, out: &mut Vec<u8>) {
    encode_record(RecordType::EVENT_UPDATE, Misc::default(), out, |out| {
        push_words(out, [Note::UPDATE_KIND, note.event_id]);
        push_text(out, note.key.as_bytes());
        push_text(out, note.value.as_bytes());
    });
}

/// A FEATURE record for each feature that fits one. Build ids and tracing data have records of
/// their own.
pub fn encode_features(features: &Features, events: &[Event], out: &mut Vec<u8>) {
    for (feature, section) in features.encode(events) {
        let has_own_record = matches!(feature, number::BUILD_ID | number::TRACING_DATA);
        if !has_own_record && section.len() <= LARGEST_RECORD - 16 {
            encode_feature(feature, &section, out);
        }
    }
}

fn encode_feature(feature: u8, section: &[u8], out: &mut Vec<u8>) {
    encode_record(RecordType::FEATURE, Misc::default(), out, |out| {
        push_words(out, [feature.into()]);
        out.extend(section);
    });
}

/// All that precedes the data in a pipe.
pub(super) fn encode_pipe_start(events: &[Event], features: &Features) -> std::io::Result<Vec<u8>> {
    let mut out = Vec::new();
    push_words(&mut out, [crate::read::MAGIC, 16]);
    let size = attr_size(events);
    for event in events {
        if 8 + size + 8 * event.ids.len() > LARGEST_RECORD {
            let why = "an event is open on too many threads and CPUs for a pipe; write to a file";
            return Err(std::io::Error::other(why));
        }
        encode_record(RecordType::ATTR, Misc::default(), &mut out, |out| {
            out.extend(event.attr.encode(size));
            push_words(out, event.ids.iter().copied());
        });
    }
    encode_stream_state(events, Note::OPEN, &mut out);
    encode_header_records(events, features, &mut out);
    Ok(out)
}

/// Does nothing if no event has an id, which a note needs.
pub(super) fn encode_stream_state(events: &[Event], state: &str, out: &mut Vec<u8>) {
    if let Some(&event_id) = events.iter().flat_map(|event| &event.ids).next() {
        encode_note(&Note { event_id, key: Note::STREAM.into(), value: state.into() }, out);
    }
}

/// The features, event names and build ids, as records.
pub(super) fn encode_header_records(events: &[Event], features: &Features, out: &mut Vec<u8>) {
    encode_features(features, events, out);
    encode_feature(number::END, &[], out);
    if let Some(formats) = &features.tracing_data {
        let padded = formats.len().next_multiple_of(8);
        encode_record(RecordType::TRACING_DATA, Misc::default(), out, |out| {
            push_words(out, [padded as u64]);
        });
        out.extend(formats.iter().chain(&[0; 8]).take(padded));
    }
    events.iter().for_each(|event| encode_event_name(event, out));
    features.build_ids.iter().for_each(|entry| encode_build_id(entry, out));
}
