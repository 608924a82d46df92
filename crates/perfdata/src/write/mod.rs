//! Writing recordings, always little-endian and in forms that perf 6.1 reads.

mod compressor;
mod file;
mod metadata;
mod sample;
mod side_band;

pub use compressor::Compressor;
pub use file::Writer;
pub use metadata::{
    IdIndexEntry, encode_build_id, encode_event_name, encode_features, encode_id_index, encode_note,
};
pub use sample::SampleFields;

use crate::{Event, Misc, Record, RecordType};

/// The most that a record's 16-bit size allows.
pub const LARGEST_RECORD: usize = 0xfff8;

/// Appends a record whose body `body` appends, padded to 8 bytes. A body too large for a record
/// is a bug in the caller.
pub fn encode_record(
    kind: RecordType,
    misc: Misc,
    out: &mut Vec<u8>,
    body: impl FnOnce(&mut Vec<u8>),
) {
    let start = out.len();
    out.extend(kind.0.to_le_bytes());
    out.extend(misc.0.to_le_bytes());
    out.extend([0, 0]);
    body(out);
    pad(out, start);
    let size = out.len() - start;
    debug_assert!(size <= LARGEST_RECORD);
    out[start + 6..start + Record::HEADER_SIZE].copy_from_slice(&(size as u16).to_le_bytes());
}

/// Pads what was appended since `start` to 8 bytes.
fn pad(out: &mut Vec<u8>, start: usize) {
    out.resize(start + (out.len() - start).next_multiple_of(8), 0);
}

fn push_words(out: &mut Vec<u8>, words: impl IntoIterator<Item = u64>) {
    out.extend(words.into_iter().flat_map(u64::to_le_bytes));
}

/// The longest name that is written. No real path is as long, and two fit any record.
const LONGEST_TEXT: usize = 16 << 10;

fn push_text(out: &mut Vec<u8>, text: &[u8]) {
    out.extend(&text[..text.len().min(LONGEST_TEXT)]);
    out.push(0);
}

fn pair_word(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The word that holds a process and a thread id.
pub fn task_word((pid, tid): (i32, i32)) -> u64 {
    pair_word(pid as u32, tid as u32)
}

/// Old readers refuse an attr larger than their own, so use the smallest that suffices.
pub(crate) fn attr_size(events: &[Event]) -> usize {
    events.iter().map(|event| event.attr.smallest_size()).max().unwrap_or(64)
}
