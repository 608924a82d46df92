//! A thread that is born while we attach may get its events twice: from its parent, and from us.
//! Which threads those are cannot be known, so each thread's samples are taken from one copy only.

use foldhash::HashMap;
use skidless_perfdata::{Record, RecordType, Sample};

use crate::attach::Instance;

/// An event and a CPU. A thread needs one instance for each.
type Slot = (usize, Option<u32>);

/// Samples trail a thread's end, so it is forgotten only after this many others have ended.
const REMEMBERED_THREADS: usize = 4096;

pub(crate) struct Duplicates {
    slots: HashMap<u64, Slot>,
    /// For each thread, the id of the instance that first sampled it in each slot.
    chosen: HashMap<i32, Vec<(Slot, u64)>>,
    /// Threads to forget, oldest first.
    ended: Vec<i32>,
}

impl Duplicates {
    pub fn new(instances: &[Instance]) -> Self {
        let slots = instances.iter().map(|instance| (instance.id, (instance.event, instance.cpu)));
        Self { slots: slots.collect(), chosen: HashMap::default(), ended: Vec::new() }
    }

    /// Call it for each side-band record, before the samples that were drained with it.
    pub fn observe(&mut self, record: Record<'_>) {
        // Both records have the process, its parent, and then the thread.
        let tid = record.body().as_chunks().0.get(2).copied().map(i32::from_le_bytes);
        match (record.kind(), tid) {
            (RecordType::FORK, Some(tid)) => drop(self.chosen.remove(&tid)),
            (RecordType::EXIT, Some(tid)) => self.ended.push(tid),
            _ => {}
        }
        if self.ended.len() > 2 * REMEMBERED_THREADS {
            self.ended.drain(..REMEMBERED_THREADS).for_each(|tid| drop(self.chosen.remove(&tid)));
        }
    }

    pub fn keeps(&mut self, sample: &Sample<'_>) -> bool {
        let Some((id, (_, tid))) = sample.id().zip(sample.task()) else { return true };
        let Some(&slot) = self.slots.get(&id) else { return true };
        let chosen = self.chosen.entry(tid).or_default();
        match chosen.iter().find(|(known, _)| *known == slot) {
            Some(&(_, first)) => first == id,
            None => {
                chosen.push((slot, id));
                true
            }
        }
    }
}
