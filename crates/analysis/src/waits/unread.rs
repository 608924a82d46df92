//! Which lock or condition the waits were for that ended before they could be read.

use foldhash::HashMap;
use skidless_engine::waits::Cause;
use skidless_engine::{Key, Profile};

use super::is_unsampled;
use super::rows::{Row, SHORT, Sum};

/// Some of any short waits last long enough to be read. If at least this many of a thread's were,
/// and this share of them had one cause, then so had the others.
const FEWEST_READ: u64 = 5;
const LEAST_ALIKE: f64 = 0.9;

#[derive(Default)]
struct Thread {
    unread: Sum,
    read: u64,
    read_alike: u64,
}

pub(super) struct Unread {
    cause: Cause,
    /// Those whose unread waits had that cause.
    threads: HashMap<Key, Thread>,
}

impl Unread {
    pub fn new(cause: Cause, blocked: &[&Row], profile: &Profile) -> Self {
        let mut threads = HashMap::<Key, Thread>::default();
        for row in blocked {
            let (thread, reads) = (threads.entry(row.tid).or_default(), row.sum.short_reads);
            if row.cause == Cause::Other && is_unsampled(&profile.show(row.function)) {
                thread.unread += row.sum;
            } else {
                thread.read += reads;
                thread.read_alike += if row.cause == cause { reads } else { 0 };
            }
        }
        threads.retain(|_, it| {
            it.read >= FEWEST_READ
                && it.read_alike as f64 >= LEAST_ALIKE * it.read as f64
                && it.unread.weight.period / it.unread.count.max(1) < SHORT
        });
        Self { cause, threads }
    }

    /// The nanoseconds of such waits that were like those of `rows`.
    pub fn like(&self, rows: &[&Row]) -> u64 {
        let part = |row: &&Row| {
            let thread = self.threads.get(&row.tid).filter(|_| row.cause == self.cause)?;
            let share = row.sum.short_reads as f64 / thread.read as f64;
            Some((thread.unread.weight.period as f64 * share) as u64)
        };
        rows.iter().filter_map(part).fold(0, u64::saturating_add)
    }
}
