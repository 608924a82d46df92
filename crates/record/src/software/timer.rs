//! What the timer's rings say: whom to stop, and how address spaces have changed.
//!
//! Any worker reads all the rings. A thread that has stopped can only have seen mappings whose
//! records were written by then, on whichever CPU.

use std::sync::Arc;

use foldhash::HashMap;
use skidless_perfdata::{
    Attr, Layout, Misc, Record, RecordType, Records, RegisterAbi, Sample, SideBand,
};
use skidless_runahead::Emulator;

use super::mappings::Mappings;
use crate::ring::Ring;

/// The most address spaces that are remembered. Each holds megabytes of decoded code.
const MOST_SPACES: usize = 128;

/// The timer has expired while a thread ran in user mode.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tick {
    /// The id of the timer's event.
    pub id: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    pub time: u64,
    pub is_32_bit: bool,
    /// Earlier ticks of the thread that no worker got to.
    pub superseded: u64,
    /// How many ticks its burst stands for.
    pub stretch: u32,
}

struct Space {
    mappings: Arc<Mappings>,
    /// Emulators that are not in use, with the code that they have decoded.
    idle: Vec<Emulator>,
    /// New whenever decoded code has become stale.
    version: u64,
    last_used: u64,
}

/// What a worker needs of an address space for one burst.
pub(super) struct Lease {
    pub emulator: Emulator,
    pub mappings: Arc<Mappings>,
    version: u64,
}

pub(super) struct TimerRings {
    rings: Vec<Ring>,
    layout: Layout,
    /// If false, an unwatched thread may change a mapping, so no decoded code is remembered.
    sees_all_threads: bool,
    records: Vec<u8>,
    /// The latest tick of each thread.
    ticks: Vec<Tick>,
    spaces: HashMap<i32, Space>,
    last_version: u64,
}

impl TimerRings {
    pub fn new(rings: Vec<Ring>, timer: &Attr, sees_all_threads: bool) -> Self {
        let (records, ticks, spaces) = Default::default();
        let layout = Layout::new(timer);
        Self { rings, layout, sees_all_threads, records, ticks, spaces, last_version: 0 }
    }

    /// The newest first, since that thread is the likeliest to be where the timer found it.
    pub fn next_tick(&mut self, cpu: u32) -> Option<Tick> {
        self.read();
        let index = self.ticks.iter().rposition(|tick| tick.cpu == cpu)?;
        Some(self.ticks.remove(index))
    }

    /// Call it once the thread has stopped, so that its mappings are up to date.
    pub fn borrow(&mut self, tick: &Tick) -> Lease {
        self.read();
        let space = self.spaces.entry(tick.pid).or_insert_with(|| {
            self.last_version += 1;
            let mappings = Arc::new(Mappings::read(tick.tid));
            Space { mappings, idle: Vec::new(), version: self.last_version, last_used: 0 }
        });
        space.last_used = tick.time;
        let (mappings, version) = (Arc::clone(&space.mappings), space.version);
        Lease { emulator: space.idle.pop().unwrap_or_default(), mappings, version }
    }

    pub fn give_back(&mut self, pid: i32, lease: Lease) {
        if self.spaces.len() > MOST_SPACES {
            let oldest = self.spaces.iter().min_by_key(|(_, space)| space.last_used);
            oldest.map(|(pid, _)| *pid).into_iter().for_each(|pid| self.forget(pid));
        }
        if !self.sees_all_threads {
            self.forget(pid);
        } else if let Some(space) = self.spaces.get_mut(&pid) {
            space.idle.extend((space.version == lease.version).then_some(lease.emulator));
        }
    }

    pub fn forget(&mut self, pid: i32) {
        self.spaces.remove(&pid);
    }

    pub fn forget_all(&mut self) {
        self.spaces.clear();
    }

    fn read(&mut self) {
        let mut records = std::mem::take(&mut self.records);
        records.clear();
        if self.rings.iter_mut().filter_map(|ring| ring.read(None, &mut records).err()).count() > 0
        {
            self.forget_all();
        }
        let mut changes = Vec::new();
        for record in Records(&records) {
            if record.kind() == RecordType::SAMPLE {
                self.add_tick(record);
            } else if let Ok((change, trailer)) = SideBand::parse(record, self.layout.attr()) {
                changes.push((trailer.time, change, record.misc()));
            }
        }
        changes.sort_by_key(|(time, ..)| *time);
        changes.iter().for_each(|(_, change, misc)| self.apply(change, *misc));
        self.records = records;
    }

    fn add_tick(&mut self, record: Record<'_>) -> Option<()> {
        let sample = Sample::parse(record, &self.layout).ok()?;
        let ((pid, tid), abi) = (sample.task()?, sample.user_registers()?.abi);
        let (id, cpu, time) = (sample.id()?, sample.cpu()?, sample.time()?);
        let earlier = self.ticks.iter().position(|tick| tick.tid == tid);
        let superseded = earlier.map_or(0, |index| self.ticks.remove(index).superseded + 1);
        let is_32_bit = abi == RegisterAbi::Bits32;
        self.ticks.push(Tick { id, pid, tid, cpu, time, is_32_bit, superseded, stretch: 1 });
        Some(())
    }

    fn apply(&mut self, change: &SideBand<'_>, misc: Misc) {
        match change {
            SideBand::Mmap(mmap) => {
                if let Some(space) = self.spaces.get_mut(&mmap.pid)
                    && Arc::make_mut(&mut space.mappings).add(mmap)
                {
                    let range = mmap.start..mmap.start.saturating_add(mmap.len);
                    space.idle.iter_mut().for_each(|emulator| emulator.forget(range.clone()));
                    self.last_version += 1;
                    space.version = self.last_version;
                }
            }
            SideBand::Comm { pid, .. } if misc.has(Misc::COMM_EXEC) => self.forget(*pid),
            SideBand::Fork(task) | SideBand::Exit(task) if task.pid == task.tid => {
                self.forget(task.pid)
            }
            SideBand::Lost { .. } => self.forget_all(),
            _ => {}
        }
    }
}
