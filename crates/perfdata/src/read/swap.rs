//! Converting big-endian records once, so that nothing after the reader knows of byte order.
//!
//! Raw payloads, stack dumps and text stay as they are.

use crate::cursor::{ByteOrder, word_at};
use crate::{
    Attr, BranchFlags, Events, Layout, Misc, Part, Record, RecordType, SampleType, Trailer,
};

/// `records` must be whole.
pub(super) fn to_little_endian(mut records: &mut [u8], events: &Events) {
    while !records.is_empty() {
        swap_fields(records, &[4, 2, 2]);
        let Some(header) = Record::first(records) else { return };
        let (kind, misc, size) = (header.kind(), header.misc(), header.bytes().len());
        let (record, rest) = records.split_at_mut(size);
        if kind == RecordType::SAMPLE {
            if let Some(event) = events.of_big_endian_sample(record) {
                swap_sample(record, events.layout(event));
            }
        } else if let Some(event) = events.by_trailer(record, ByteOrder::Big)
            && kind.is_from_kernel()
        {
            swap_side_band(
                kind,
                misc,
                &mut record[Record::HEADER_SIZE..],
                events.layout(event).attr(),
            );
        }
        records = rest;
    }
}

/// Reverses leading fields of these widths, and gives what follows them.
fn swap_fields<'a>(mut bytes: &'a mut [u8], widths: &[usize]) -> &'a mut [u8] {
    for &width in widths {
        bytes.split_off_mut(..width).unwrap_or_default().reverse();
    }
    bytes
}

fn swap_words(bytes: &mut [u8]) {
    bytes.chunks_exact_mut(8).for_each(<[u8]>::reverse);
}

fn swap_sample(record: &mut [u8], layout: &Layout) {
    let Ok(parts) = layout.big_endian_parts(record) else {
        // Too short for its fields. With zeros in its place it would pass for a sample.
        record[Record::HEADER_SIZE..].fill(0xff);
        return;
    };
    for (part, range) in parts {
        let bytes = &mut record[range];
        match part {
            Part::Task | Part::Cpu => _ = swap_fields(bytes, &[4, 4]),
            Part::Raw => _ = swap_fields(bytes, &[4]),
            Part::Aux => _ = swap_fields(bytes, &[8]),
            Part::UserStack => {
                let dump = swap_fields(bytes, &[8]);
                dump.last_chunk_mut::<8>().into_iter().for_each(|valid| valid.reverse());
            }
            Part::Branches => swap_branches(bytes, layout),
            _ => swap_words(bytes),
        }
    }
}

fn swap_branches(bytes: &mut [u8], layout: &Layout) {
    swap_words(bytes);
    let count = word_at(bytes, 0).unwrap_or(0) as usize;
    let entries = &mut bytes[if layout.has_branch_index() { 16 } else { 8 }..];
    for entry in entries.chunks_exact_mut(24).take(count) {
        let flags = BranchFlags::from_big_endian(word_at(entry, 16).unwrap_or(0));
        entry[16..].copy_from_slice(&flags.0.to_le_bytes());
    }
}

fn swap_side_band(kind: RecordType, misc: Misc, body: &mut [u8], attr: &Attr) {
    let Some(own_size) = body.len().checked_sub(Trailer::size(attr)) else { return };
    let (own, mut trailer) = body.split_at_mut(own_size);
    for field in Trailer::fields(attr) {
        let halves = field == SampleType::TID || field == SampleType::CPU;
        trailer = swap_fields(trailer, if halves { &[4, 4] } else { &[8] });
    }
    let (widths, rest_is_words): (&[usize], bool) = match kind {
        RecordType::MMAP => (&[4, 4, 8, 8, 8], false),
        RecordType::MMAP2 => {
            let identity = swap_fields(own, &[4, 4, 8, 8, 8]);
            if !misc.has(Misc::MMAP_BUILD_ID) {
                swap_fields(identity, &[4, 4, 8, 8]);
            }
            swap_fields(identity.get_mut(24..).unwrap_or_default(), &[4, 4]);
            return;
        }
        RecordType::COMM | RecordType::ITRACE_START | RecordType::SWITCH_CPU_WIDE => {
            (&[4, 4], false)
        }
        RecordType::FORK | RecordType::EXIT => (&[4, 4, 4, 4], true),
        RecordType::READ | RecordType::NAMESPACES => (&[4, 4], true),
        RecordType::KSYMBOL => (&[8, 4, 2, 2], false),
        RecordType::BPF_EVENT => (&[2, 2, 4], false),
        RecordType::CGROUP => (&[8], false),
        RecordType::TEXT_POKE => (&[8, 2, 2], false),
        _ => (&[], kind.name().is_some()),
    };
    let rest = swap_fields(own, widths);
    if rest_is_words {
        swap_words(rest);
    }
}
