//! Counter values, as a sample or `read` on an event gives them.

use crate::cursor::Cursor;
use crate::{Malformed, ReadFormat, Words};

/// One event's running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub value: u64,
    pub id: Option<u64>,
    pub lost: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Counters<'a> {
    pub time_enabled: Option<u64>,
    pub time_running: Option<u64>,
    format: ReadFormat,
    /// A lone counter's value, which comes before the times.
    lone_value: Option<u64>,
    members: Words<'a>,
}

fn count_of(format: ReadFormat, fields: ReadFormat) -> u64 {
    (format & fields).bits().count_ones().into()
}

fn extras(format: ReadFormat) -> u64 {
    count_of(format, ReadFormat::ID | ReadFormat::LOST)
}

impl<'a> Counters<'a> {
    /// Bytes that a read takes. `members` matters only for a group.
    pub fn size(format: ReadFormat, members: u64) -> u64 {
        let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        8 * (1 + count_of(format, times) + Self::member_words(format, members))
    }

    fn member_words(format: ReadFormat, members: u64) -> u64 {
        if format.contains(ReadFormat::GROUP) {
            members.saturating_mul(1 + extras(format))
        } else {
            extras(format)
        }
    }

    pub fn parse(bytes: &'a [u8], format: ReadFormat) -> Result<Self, Malformed> {
        let mut words = Cursor::little(bytes);
        let first = words.u64()?;
        let mut optional = |field| format.contains(field).then(|| words.u64()).transpose();
        Ok(Self {
            time_enabled: optional(ReadFormat::TOTAL_TIME_ENABLED)?,
            time_running: optional(ReadFormat::TOTAL_TIME_RUNNING)?,
            format,
            lone_value: (!format.contains(ReadFormat::GROUP)).then_some(first),
            members: words.words(Self::member_words(format, first))?,
        })
    }

    /// The leader first.
    pub fn iter(&self) -> impl Iterator<Item = Counter> + use<'a> {
        let format = self.format;
        let mut words = self.lone_value.into_iter().chain(self.members.iter());
        std::iter::from_fn(move || {
            let value = words.next()?;
            let mut optional = |field| format.contains(field).then(|| words.next()).flatten();
            Some(Counter { value, id: optional(ReadFormat::ID), lost: optional(ReadFormat::LOST) })
        })
    }
}
