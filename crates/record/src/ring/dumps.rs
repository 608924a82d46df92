//! Samples with stack dumps. Each takes the whole size of its dump in the ring, but most stacks fill
//! little of it, and copying the rest would be most of the recorder's work.

use std::ops::Range;

use skidless_perfdata::{Events, Record, RecordType};

/// Smaller records are copied whole. It is also enough for what comes before nearly any dump.
const HEAD: usize = 2048;

pub(crate) fn has_large_dumps(events: &Events) -> bool {
    let mut from_kernel = events.list().iter().filter(|it| !skidless_waits::is_own(&it.attr));
    from_kernel.any(|event| event.attr.sample_stack_user as usize > HEAD)
}

/// One word stays unused, so that readers still see that the stack ended before the dump did.
pub(crate) fn kept_size(valid: usize) -> usize {
    valid.next_multiple_of(8) + 8
}

/// Appends a record of `size` bytes, without the unused part of its dump. `copy` appends a part of it.
pub(super) fn append_trimmed(
    size: usize,
    copy: impl Fn(Range<usize>, &mut Vec<u8>),
    events: &Events,
    out: &mut Vec<u8>,
) {
    let (start, head) = (out.len(), size.min(HEAD));
    copy(0..head, out);
    let word =
        |out: &[u8], at: usize| Some(u64::from_le_bytes(*out.get(start + at..)?.first_chunk()?));
    let mut locate = || {
        let is_sample = word(out, 0)? as u32 == RecordType::SAMPLE.0 && size > HEAD;
        let layout =
            events.layout(events.with_id(word(out, Record::HEADER_SIZE)?).filter(|_| is_sample)?);
        let dump = layout.dump_offset(&out[start..])? + 8;
        let room = word(out, dump - 8)
            .filter(|&it| it == u64::from(layout.attr().sample_stack_user))?
            as usize;
        let end = Some(dump + room).filter(|end| end + 8 <= size)?;
        copy(end..end + 8, out);
        let valid = word(out, head)?.min(room as u64) as usize;
        (kept_size(valid) < room).then_some((dump, valid, end))
    };
    let Some((dump, valid, end)) = locate() else {
        out.truncate(start + head);
        return copy(head..size, out);
    };
    out.truncate(start + dump - 8);
    out.extend((kept_size(valid) as u64).to_le_bytes());
    copy(dump..dump + valid, out);
    out.resize(start + dump + kept_size(valid), 0);
    copy(end..size, out);
    let size = (out.len() - start) as u16;
    out[start + 6..start + 8].copy_from_slice(&size.to_le_bytes());
}
