//! A sample, with what only the whole recording can say about it.

use crate::filter::Accumulator;
use crate::{Capabilities, EventId, Input, Moment};

/// Dereferences to the record's own fields. A record that reads a group of counters gives one of
/// these for each member.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub(crate) fields: skidless_perfdata::Sample<'a>,
    /// The index in its file of the event that made the record.
    pub(crate) owner: u32,
    pub input: &'a Input,
    /// A recorded event, or one that is derived from it.
    pub event: EventId,
    /// How many events the sample stands for; times its latency, for an event that sums one.
    pub period: Option<u64>,
    pub at: Moment,
    /// `None` if the scan drops nothing.
    pub(crate) accumulator: Option<&'a Accumulator<'a>>,
}

impl Sample<'_> {
    /// Those of the event that made the record.
    #[inline]
    pub fn capabilities(&self) -> &Capabilities {
        &self.input.capabilities[self.owner as usize]
    }
}

impl<'a> std::ops::Deref for Sample<'a> {
    type Target = skidless_perfdata::Sample<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.fields
    }
}
