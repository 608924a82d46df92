//! What skidless stores in a recording beyond perf's own format.

use skidless_findings::{Finding, Severity};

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
    /// The value is a figure's kind, its count and its words, with a space between each.
    const FIGURE: &str = "figure";
    /// The value names the recording that this file's processes belong to.
    pub const ORIGIN: &str = "origin";
    /// The value is when the original recording ended, in nanoseconds since 1970.
    pub const ENDED: &str = "ended";
    /// The value is the period that a filter took out of the event. Several of these add up.
    pub const DROPPED_PERIOD: &str = "dropped-period";
    /// Each sample of the event holds its accumulated period in the place of its stream id.
    pub const ACCUMULATED_IN_STREAM_ID: &str = "accumulated-in-stream-id";
    /// The value lists, with commas, the pseudo events that the event was recorded for.
    pub const PSEUDO_EVENTS: &str = "pseudo-events";

    /// The value is a process id, the time of its exec and its command line, with spaces between.
    const COMMAND_LINE: &str = "cmdline";

    /// A pipe begins with the value [`Self::OPEN`] and ends with [`Self::CLOSED`]. Nothing else
    /// shows that its writer was killed between two records.
    pub(crate) const STREAM: &str = "stream";
    pub(crate) const OPEN: &str = "open";
    pub(crate) const CLOSED: &str = "closed";

    /// Stores a finding, for readers to repeat.
    pub fn finding(event_id: u64, finding: &Finding) -> Self {
        let key = if finding.severity == Severity::Figure { Self::FIGURE } else { Self::FINDING };
        Self { event_id, key: key.into(), value: format!("{} {finding}", finding.kind) }
    }

    /// `time` is that of the exec's COMM record, or 0 for a process that ran before the recording.
    pub fn command_line(event_id: u64, (pid, time): (i32, u64), words: &str) -> Self {
        Self { event_id, key: Self::COMMAND_LINE.into(), value: format!("{pid} {time} {words}") }
    }

    pub fn as_command_line(&self) -> Option<((i32, u64), &str)> {
        let mut parts = (self.key == Self::COMMAND_LINE).then(|| self.value.splitn(3, ' '))?;
        Some(((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?), parts.next()?))
    }

    pub fn as_finding(&self) -> Option<Finding> {
        let (kind, text) = self.value.split_once(' ')?;
        match &*self.key {
            Self::FINDING => Some(Finding::new(kind.parse().ok()?, text)),
            Self::FIGURE => {
                let (count, words) = text.split_once(' ')?;
                Some(Finding::figure(kind.parse().ok()?, count.parse().ok()?, words))
            }
            _ => None,
        }
    }
}
