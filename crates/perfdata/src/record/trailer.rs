//! The sample fields that end a side-band record when its event has `sample_id_all`.

use crate::cursor::Cursor;
use crate::{Attr, AttrFlags, Malformed, Record, SampleType};

/// When encoding, a field that the event needs and that is absent here is written as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trailer {
    /// The process and thread id.
    pub task: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub id: Option<u64>,
    pub stream_id: Option<u64>,
    pub cpu: Option<u32>,
}

const ORDER: [SampleType; 6] = [
    SampleType::TID,
    SampleType::TIME,
    SampleType::ID,
    SampleType::STREAM_ID,
    SampleType::CPU,
    SampleType::IDENTIFIER,
];

impl Trailer {
    pub(crate) fn fields(attr: &Attr) -> impl DoubleEndedIterator<Item = SampleType> {
        let present = attr.flags.contains(AttrFlags::SAMPLE_ID_ALL);
        ORDER.into_iter().filter(move |&field| present && attr.sample_type.contains(field))
    }

    /// Bytes that the trailer takes in this event's records.
    pub fn size(attr: &Attr) -> usize {
        8 * Self::fields(attr).count()
    }

    /// Bytes from the event id to the end of the record.
    pub(crate) fn id_from_end(attr: &Attr) -> Option<usize> {
        let is_id = |field| field == SampleType::IDENTIFIER || field == SampleType::ID;
        Self::fields(attr).rev().position(is_id).map(|words| 8 * (words + 1))
    }

    /// Splits a kernel record's body into its own fields and the trailer.
    pub fn split<'a>(record: Record<'a>, attr: &Attr) -> Result<(&'a [u8], Self), Malformed> {
        let own_size = record.body().len().checked_sub(Self::size(attr)).ok_or(Malformed)?;
        let (own, end) = record.body().split_at(own_size);
        let (mut words, mut trailer) = (Cursor::little(end), Self::default());
        for field in Self::fields(attr) {
            let word = words.u64()?;
            match field {
                SampleType::TID => trailer.task = Some((word as i32, (word >> 32) as i32)),
                SampleType::TIME => trailer.time = Some(word),
                SampleType::STREAM_ID => trailer.stream_id = Some(word),
                SampleType::CPU => trailer.cpu = Some(word as u32),
                _ => trailer.id = Some(word),
            }
        }
        Ok((own, trailer))
    }

    /// Appends the fields that `attr` asks for.
    pub fn encode(&self, attr: &Attr, out: &mut Vec<u8>) {
        for field in Self::fields(attr) {
            let word = match field {
                SampleType::TID => self.task.map(crate::write::task_word),
                SampleType::TIME => self.time,
                SampleType::STREAM_ID => self.stream_id,
                SampleType::CPU => self.cpu.map(u64::from),
                _ => self.id,
            };
            out.extend(word.unwrap_or(0).to_le_bytes());
        }
    }
}
