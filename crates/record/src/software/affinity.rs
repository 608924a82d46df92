//! Which CPU a worker runs on.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub(super) struct Affinity {
    own: CpuSet,
    others: CpuSet,
    load: Option<File>,
}

/// Dropping it takes the worker back to its CPU.
pub(super) struct Moved<'a>(&'a Affinity);

impl Affinity {
    /// Binds this thread to `cpu`. `None` if it may not run there.
    pub fn bind(cpu: usize) -> Option<Self> {
        let (mut own, mut others) = (CpuSet::new(), sched_getaffinity(None).ok()?);
        (cpu < CpuSet::MAX_CPU).then(|| (own.set(cpu), others.unset(cpu)))?;
        sched_setaffinity(None, &own).ok()?;
        Some(Self { own, others, load: File::open("/proc/loadavg").ok() })
    }

    /// A thread that resumes while we occupy its CPU wakes on an idle one, and loses its caches.
    /// So the worker moves to the idle CPU instead, if there is one.
    pub fn move_to_idle_cpu(&self) -> Option<Moved<'_>> {
        let has_idle_cpu = self.running_threads()? <= self.others.count();
        (has_idle_cpu && sched_setaffinity(None, &self.others).is_ok()).then(|| Moved(self))
    }

    /// The number of runnable threads on the whole machine, including this one.
    fn running_threads(&self) -> Option<u32> {
        let mut text = [0; 128];
        let size = self.load.as_ref()?.read_at(&mut text, 0).ok()?;
        let before_slash = str::from_utf8(&text[..size]).ok()?.split('/').next()?;
        before_slash.rsplit(' ').next()?.parse().ok()
    }
}

impl Drop for Moved<'_> {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.0.own);
    }
}
