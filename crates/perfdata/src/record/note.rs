//! What skidless stores in a recording beyond perf's own format.

/// A key and a text, stored as an EVENT_UPDATE record of a kind that other readers step over.
/// Being a record, it survives in pipes and in files that were never finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// An id of the event that it is about; of any event, if it is about the whole recording.
    /// perf refuses an id that it does not know.
    pub event_id: u64,
    pub key: String,
    pub value: String,
}

impl Note {
    /// The update kind, far from the small numbers that perf assigns.
    pub(crate) const UPDATE_KIND: u64 = u64::from_le_bytes(*b"skidless");

    /// The value is a finding's kind, a space, and its message.
    pub const FINDING: &str = "finding";
    /// The value names the recording that this file's processes belong to.
    pub const ORIGIN: &str = "origin";
    /// The value is the period that a filter took out of the event. Several of these add up.
    pub const DROPPED_PERIOD: &str = "dropped-period";
    /// Each sample of the event holds its accumulated period in the place of its stream id.
    pub const ACCUMULATED_IN_STREAM_ID: &str = "accumulated-in-stream-id";
    /// The value lists, with commas, the pseudo events that the event was recorded for.
    pub const PSEUDO_EVENTS: &str = "pseudo-events";

    /// A limit on how far the recording can be trusted, for readers to repeat.
    pub fn finding(event_id: u64, kind: &str, message: &str) -> Self {
        Self { event_id, key: Self::FINDING.into(), value: format!("{kind} {message}") }
    }

    /// The kind and message, if this note is a finding.
    pub fn as_finding(&self) -> Option<(&str, &str)> {
        self.value.split_once(' ').filter(|_| self.key == Self::FINDING)
    }
}
