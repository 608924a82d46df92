//! The side-band records that the next file needs, when a recording goes to several.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use skidless_perfdata::{Record, SideBand};

/// Owns what belongs to no thread, such as the kernel's mappings.
const KERNEL: i32 = -1;

#[derive(Default)]
pub(super) struct History {
    /// Each with the thread or process that it describes.
    records: Vec<(i32, Box<[u8]>)>,
    /// The threads from which a thread has its name and its mappings.
    sources: HashMap<i32, [i32; 2]>,
    /// Those that had ended at the last replay.
    ended: HashSet<i32>,
}

impl History {
    pub fn remember(&mut self, record: Record<'_>, meaning: &SideBand<'_>) {
        let owner = match *meaning {
            SideBand::Mmap(mmap) => mmap.pid,
            SideBand::Comm { tid, .. } | SideBand::Namespaces { tid, .. } => tid,
            SideBand::Fork(task) => {
                self.sources.insert(task.tid, [task.parent_tid, task.pid]);
                task.tid
            }
            SideBand::Ksymbol { .. } => KERNEL,
            _ => return,
        };
        self.keep(owner, record.bytes());
    }

    /// Keeps a record for as long as the thread or process `owner` is needed.
    pub fn keep(&mut self, owner: i32, record: &[u8]) {
        self.records.push((owner, record.into()));
    }

    /// The records of the threads that samples can still come from, and of their ancestors.
    /// A thread that has just ended may have samples in the rings, so it goes only the next time.
    pub fn replay(&mut self) -> Vec<u8> {
        let owners = HashSet::from_iter(self.records.iter().map(|(owner, _)| *owner));
        let is_gone = |&tid: &i32| tid != KERNEL && !Path::new(&format!("/proc/{tid}")).exists();
        let ended = HashSet::from_iter(owners.iter().copied().filter(is_gone));
        let is_needed = |tid: &i32| !(ended.contains(tid) && self.ended.contains(tid));
        let (mut waiting, mut needed) =
            (Vec::from_iter(owners.into_iter().filter(is_needed)), HashSet::default());
        while let Some(tid) = waiting.pop() {
            if needed.insert(tid) {
                waiting.extend(self.sources.get(&tid).into_iter().flatten());
            }
        }
        self.ended = ended;
        self.sources.retain(|tid, _| needed.contains(tid));
        self.records.retain(|(owner, _)| needed.contains(owner));
        self.records.iter().flat_map(|(_, bytes)| bytes.iter().copied()).collect()
    }
}
