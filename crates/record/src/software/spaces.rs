//! What is remembered of each address space between bursts.

use std::sync::Arc;

use foldhash::HashMap;
use skidless_perfdata::Mmap;
use skidless_runahead::Emulator;

use super::mappings::Mappings;
use super::ticks::Tick;

/// Each holds megabytes of decoded code.
const MOST_SPACES: usize = 128;

struct Space {
    mappings: Arc<Mappings>,
    /// Emulators that are not in use, with the code that they have decoded.
    idle: Vec<Emulator>,
    /// By thread.
    fs_bases: HashMap<i32, u64>,
    /// New whenever decoded code has become stale.
    version: u64,
    last_used: u64,
}

/// What a worker needs of an address space for one burst.
pub(super) struct Lease {
    pub emulator: Emulator,
    pub mappings: Arc<Mappings>,
    pub fs_base: Option<u64>,
    version: u64,
}

#[derive(Default)]
pub(super) struct Spaces {
    by_pid: HashMap<i32, Space>,
    last_version: u64,
}

impl Spaces {
    pub fn borrow(&mut self, tick: &Tick) -> Lease {
        let space = self.by_pid.entry(tick.pid).or_insert_with(|| {
            self.last_version += 1;
            let (mappings, version) = (Arc::new(Mappings::read(tick.tid)), self.last_version);
            Space {
                mappings,
                idle: Vec::new(),
                fs_bases: HashMap::default(),
                version,
                last_used: 0,
            }
        });
        space.last_used = tick.time;
        let (mappings, version) = (Arc::clone(&space.mappings), space.version);
        let fs_base = space.fs_bases.get(&tick.tid).copied();
        Lease { emulator: space.idle.pop().unwrap_or_default(), mappings, fs_base, version }
    }

    pub fn give_back(&mut self, tick: &Tick, lease: Lease) {
        if self.by_pid.len() > MOST_SPACES {
            let oldest = self.by_pid.iter().min_by_key(|(_, space)| space.last_used);
            oldest.map(|(pid, _)| *pid).into_iter().for_each(|pid| self.forget(pid));
        }
        if let Some(space) = self.by_pid.get_mut(&tick.pid).filter(|it| it.version == lease.version)
        {
            space.fs_bases.extend(lease.fs_base.map(|base| (tick.tid, base)));
            space.idle.push(lease.emulator);
        }
    }

    pub fn map(&mut self, mmap: &Mmap<'_>) {
        if let Some(space) = self.by_pid.get_mut(&mmap.pid)
            && Arc::make_mut(&mut space.mappings).add(mmap)
        {
            let range = mmap.start..mmap.start.saturating_add(mmap.len);
            space.idle.iter_mut().for_each(|emulator| emulator.forget(range.clone()));
            self.last_version += 1;
            space.version = self.last_version;
        }
    }

    pub fn forget(&mut self, pid: i32) {
        self.by_pid.remove(&pid);
    }

    /// For a thread that begins or ends.
    pub fn forget_thread(&mut self, pid: i32, tid: i32) {
        if pid == tid {
            self.forget(pid);
        } else if let Some(space) = self.by_pid.get_mut(&pid) {
            space.fs_bases.remove(&tid);
        }
    }

    pub fn forget_all(&mut self) {
        self.by_pid.clear();
    }
}
