//! The parts of a split recording each repeat its threads and mappings.

use foldhash::HashMap;
use skidless_engine::{Input, Profile};
use skidless_perfdata::{Record, RecordType};

/// A record's process space, type, flags and own fields. Its trailer differs from part to part.
type Content = (u32, RecordType, u16, Vec<u8>);

pub(super) struct Duplicates {
    has_parts: bool,
    time: u64,
    /// How often each input has had each record at this time.
    seen: HashMap<Content, HashMap<usize, u64>>,
}

impl Duplicates {
    pub fn new(profile: &Profile) -> Self {
        let has_parts = profile.inputs.iter().any(|it| it.process_space as usize != it.number);
        Self { has_parts, time: 0, seen: HashMap::default() }
    }

    /// Whether another part has brought this record already. Records must come in order of time.
    pub fn is_repeat(&mut self, input: &Input, time: u64, record: Record<'_>, own: &[u8]) -> bool {
        if !self.has_parts {
            return false;
        }
        if std::mem::replace(&mut self.time, time) != time {
            self.seen = HashMap::default();
        }
        let content = (input.process_space, record.kind(), record.misc().0, own.to_vec());
        let counts = self.seen.entry(content).or_default();
        let most = counts.values().copied().max().unwrap_or(0);
        let count = counts.entry(input.number).or_default();
        *count += 1;
        *count <= most
    }
}
