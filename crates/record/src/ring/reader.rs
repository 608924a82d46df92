//! Taking records out of a ring, whoever writes it.
//!
//! ```text
//! kernel:  load tail -> write records -> store head (release)
//! reader:  load head (acquire) -> copy records -> store tail (release)
//! ```
//!
//! Head and tail never wrap at the ring's size; they are reduced only to index it.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering;

use skidless_perfdata::{Events, Record, Records};

use super::dumps::append_trimmed;

/// The memory that the reader shares with the writer.
pub(super) trait Shared {
    /// Of the data, in bytes: a power of two.
    fn size(&self) -> usize;
    fn load_head(&self, ordering: Ordering) -> u64;
    fn store_tail(&self, tail: u64, ordering: Ordering);
    fn append(&self, range: Range<usize>, out: &mut Vec<u8>);
}

fn impossible(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn copy(ring: &impl Shared, position: u64, length: usize, out: &mut Vec<u8>) {
    let start = (position % ring.size() as u64) as usize;
    let before_wrap = length.min(ring.size() - start);
    out.reserve(length);
    ring.append(start..start + before_wrap, out);
    ring.append(0..length - before_wrap, out);
}

fn aligned_records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    Records(bytes).map(|record| record.bytes()).take_while(|record| record.len().is_multiple_of(8))
}

/// The head, and how many bytes lie between `tail` and it.
fn unread(ring: &impl Shared, tail: u64) -> io::Result<(u64, u64)> {
    let head = ring.load_head(Ordering::Acquire);
    let length = head.wrapping_sub(tail);
    if length > ring.size() as u64 || !length.is_multiple_of(8) {
        return Err(impossible(format!("its head, {head:#x}, cannot follow its tail, {tail:#x}")));
    }
    Ok((head, length))
}

/// Appends the records from `tail` on, in the order of their reservation, which need not be that of
/// their times. After an error, `out` has the records that came before it.
pub(super) fn read_forward(
    ring: &impl Shared,
    tail: &mut u64,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let (head, length) = unread(ring, *tail)?;
    if length == 0 {
        return Ok(());
    }
    let start = out.len();
    copy(ring, *tail, length as usize, out);
    *tail = head;
    ring.store_tail(head, Ordering::Release);
    let whole: usize = aligned_records(&out[start..]).map(<[u8]>::len).sum();
    out.truncate(start + whole);
    if whole as u64 == length {
        Ok(())
    } else {
        Err(impossible("a record has an impossible size".into()))
    }
}

/// As [`read_forward`], one record at a time, and without the unused parts of stack dumps.
pub(super) fn read_trimming(
    ring: &impl Shared,
    tail: &mut u64,
    events: &Events,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let (head, _) = unread(ring, *tail)?;
    while *tail != head {
        let (position, start) = (*tail, out.len());
        copy(ring, position, Record::HEADER_SIZE, out);
        let size = u16::from_le_bytes([out[start + 6], out[start + 7]]);
        out.truncate(start);
        let is_sound =
            size > 0 && size.is_multiple_of(8) && u64::from(size) <= head.wrapping_sub(position);
        if is_sound {
            let part = |part: Range<usize>, out: &mut _| {
                copy(ring, position.wrapping_add(part.start as u64), part.len(), out)
            };
            append_trimmed(size.into(), part, events, out);
        }
        *tail = if is_sound { position.wrapping_add(size.into()) } else { head };
        ring.store_tail(*tail, Ordering::Release);
        is_sound
            .then_some(())
            .ok_or_else(|| impossible("a record has an impossible size".into()))?;
    }
    Ok(())
}

/// Appends, oldest first, what a paused backward ring has gained since its head was `previous`.
/// Such a head counts down from 0, and points at the newest record.
pub(super) fn read_backward(
    ring: &impl Shared,
    previous: &mut u64,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let head = ring.load_head(Ordering::Acquire);
    let gained = previous.wrapping_sub(head);
    if gained.cast_signed() < 0 || !gained.is_multiple_of(8) {
        return Err(impossible(format!("its head, {head:#x}, cannot follow {previous:#x}")));
    }
    *previous = head;
    let mut bytes = Vec::new();
    copy(ring, head, gained.min(ring.size() as u64) as usize, &mut bytes);
    let newest_first = Vec::from_iter(aligned_records(&bytes));
    let rest = &bytes[newest_first.iter().map(|record| record.len()).sum()..];
    newest_first.into_iter().rev().for_each(|record| out.extend_from_slice(record));
    // After a whole lap, the oldest record may have lost its end to the newest.
    let is_cut = |header: &[u8; 8]| {
        let size = (u64::from_le_bytes(*header) >> 48) as usize;
        gained > ring.size() as u64 && size > rest.len() && size.is_multiple_of(8)
    };
    if rest.first_chunk().is_none_or(is_cut) {
        Ok(())
    } else {
        Err(impossible("a record has an impossible size".into()))
    }
}
