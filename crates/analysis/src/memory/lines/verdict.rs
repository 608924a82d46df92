//! Whether threads share a line's bytes, or only the line.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// What is rarer than one in this many is set-up or tear-down, such as a main thread's one look at
/// its workers' results, and decides nothing.
const NEGLIGIBLE: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// One thread writes bytes that another uses.
    True,
    /// Threads use different bytes, which only happen to lie on one line.
    False,
    Both,
    /// The samples show neither.
    Unknown,
}

impl Sharing {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::True => Some("true"),
            Self::False => Some("false"),
            Self::Both => Some("both"),
            Self::Unknown => None,
        }
    }
}

/// A process space and a thread id.
pub(super) type Thread = (u32, i32);

/// Some of one thread's accesses to a line.
pub(super) struct Touch {
    pub thread: Thread,
    /// Only the first byte, if the width is not known.
    pub bytes: Range<u64>,
    pub samples: u64,
    /// Of those, the ones that wrote or may have.
    pub writes: u64,
}

/// The bytes that accesses from one offset cover.
struct Part {
    bytes: Range<u64>,
    samples: u64,
    is_written: bool,
    users: BTreeSet<Thread>,
    rare_users: usize,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Part {
    fn new(bytes: Range<u64>, touches: &[Touch], all_writes: u64) -> Self {
        let (mut by_thread, mut writes) = (BTreeMap::<Thread, u64>::new(), 0);
        for touch in touches.iter().filter(|touch| overlap(&touch.bytes, &bytes)) {
            *by_thread.entry(touch.thread).or_default() += touch.samples;
            writes += touch.writes;
        }
        let most = by_thread.values().copied().max().unwrap_or(0);
        let regular = by_thread.iter().filter(|(_, samples)| **samples * NEGLIGIBLE >= most);
        let users: BTreeSet<Thread> = regular.map(|(thread, _)| *thread).collect();
        Self {
            bytes,
            samples: by_thread.values().sum(),
            is_written: writes > 0 && writes * NEGLIGIBLE >= all_writes,
            rare_users: by_thread.len() - users.len(),
            users,
        }
    }

    /// Whether writes to `self` take the line from a thread that wants only `other`.
    fn disturbs(&self, other: &Self) -> bool {
        self.is_written
            && !overlap(&self.bytes, &other.bytes)
            && !other.users.is_subset(&self.users)
    }
}

/// The verdict on the line, and on each offset.
pub(super) fn judge(touches: &[Touch]) -> (Sharing, BTreeMap<u64, Sharing>) {
    let parts = parts(touches);
    let all_samples: u64 = touches.iter().map(|touch| touch.samples).sum();
    let matters = |part: &&Part| part.samples * NEGLIGIBLE >= all_samples;
    let verdict = |part: &Part| {
        let mut others = parts.iter().filter(matters);
        if part.is_written && part.users.len() > 1 {
            Sharing::True
        } else if others.any(|other| other.disturbs(part) || part.disturbs(other)) {
            Sharing::False
        } else if part.is_written && part.rare_users > 0 {
            Sharing::True
        } else {
            Sharing::Unknown
        }
    };
    let offsets: BTreeMap<_, _> = parts.iter().map(|it| (it.bytes.start, verdict(it))).collect();
    let has = |sharing| parts.iter().filter(matters).any(|it| offsets[&it.bytes.start] == sharing);
    let line = match (has(Sharing::True), has(Sharing::False)) {
        (true, true) => Sharing::Both,
        (true, false) => Sharing::True,
        (false, true) => Sharing::False,
        (false, false) => Sharing::Unknown,
    };
    (line, offsets)
}

fn parts(touches: &[Touch]) -> Vec<Part> {
    let mut ends = BTreeMap::<u64, u64>::new();
    for Touch { bytes, .. } in touches {
        let end = ends.entry(bytes.start).or_default();
        *end = bytes.end.max(*end);
    }
    let all_writes = touches.iter().map(|touch| touch.writes).sum();
    let part = |(start, end)| Part::new(start..end, touches, all_writes);
    let mut parts: Vec<Part> = ends.into_iter().map(part).collect();
    // A contended line is written even if no store was sampled. Where does not matter, so long as
    // no two threads use the same bytes.
    if all_writes == 0 && parts.iter().all(|part| part.users.len() + part.rare_users == 1) {
        parts.iter_mut().for_each(|part| part.is_written = true);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From the thread, bytes, reads and writes of each touch.
    fn line(touches: &[(i32, Range<u64>, u64, u64)]) -> Sharing {
        let touch = |(tid, bytes, reads, writes)| Touch {
            thread: (0, tid),
            bytes,
            samples: reads + writes,
            writes,
        };
        judge(&Vec::from_iter(touches.iter().cloned().map(touch))).0
    }

    #[test]
    fn neighbouring_counters_are_false_sharing_even_if_someone_reads_the_results() {
        assert_eq!(line(&[(1, 0..8, 0, 500), (2, 8..16, 0, 500), (3, 0..8, 1, 0)]), Sharing::False);
    }

    #[test]
    fn a_constant_beside_a_counter_is_false_sharing() {
        let set_up = (1, 8..9, 0, 1);
        let touches = [(1, 0..1, 0, 500), set_up, (2, 8..9, 500, 0), (3, 8..9, 500, 0)];
        assert_eq!(line(&touches), Sharing::False);
    }

    #[test]
    fn fields_that_all_threads_use_together_are_true_sharing() {
        let touches = [(1, 0..1, 9, 9), (2, 0..1, 9, 9), (1, 16..17, 9, 0), (2, 16..17, 9, 0)];
        assert_eq!(line(&touches), Sharing::True);
    }

    #[test]
    fn accesses_that_overlap_share_bytes() {
        assert_eq!(line(&[(1, 0..8, 0, 50), (2, 4..8, 50, 0)]), Sharing::True);
    }

    #[test]
    fn a_rare_writer_with_one_busy_reader_is_true_sharing() {
        assert_eq!(line(&[(1, 0..8, 0, 2), (2, 0..8, 5000, 0)]), Sharing::True);
    }

    #[test]
    fn without_stores_only_separate_bytes_decide() {
        assert_eq!(line(&[(1, 0..1, 9, 0), (2, 8..9, 9, 0)]), Sharing::False);
        assert_eq!(line(&[(1, 0..1, 9, 0), (2, 0..1, 9, 0)]), Sharing::Unknown);
    }
}
