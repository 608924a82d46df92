//! When a record happened.

use skidless_perfdata::{AttrFlags, Events, Part, Record, RecordType, Trailer};

/// A place in the order of all records: by time, and then as they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// Nanoseconds; 0 for what describes the state at the start, and in a recording without times.
    pub time: u64,
    /// Bytes of records before this one, through all inputs.
    pub order: u64,
}

impl Moment {
    pub const END: Self = Self { time: u64::MAX, order: u64::MAX };
}

/// Gives a record without a time that of the record before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock(u64);

impl Clock {
    /// `sample_event` is the event of a sample.
    #[inline]
    pub fn time_of(
        &mut self,
        record: Record<'_>,
        sample_event: Option<usize>,
        events: &Events,
    ) -> u64 {
        let time = match sample_event {
            // Where only samples have times, the order of the file is all that relates them to
            // the side-band.
            Some(_) if !events.layout(0).attr().flags.contains(AttrFlags::SAMPLE_ID_ALL) => None,
            Some(event) => events.layout(event).peek(record, Part::Time),
            None => match trailer_time(record, events) {
                Some(0) => return 0,
                time => time,
            },
        };
        if let Some(time) = time.filter(|&time| time != 0 && time != u64::MAX) {
            self.0 = time;
        }
        self.0
    }
}

fn trailer_time(record: Record<'_>, events: &Events) -> Option<u64> {
    if !record.kind().is_from_kernel() || record.kind() == RecordType::SAMPLE {
        return None;
    }
    Trailer::split(record, events.layout(events.of_side_band(record)?).attr()).ok()?.1.time
}
