//! Which CPU a worker runs on.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub(super) struct Seat {
    own: CpuSet,
    others: CpuSet,
    load: Option<File>,
}

/// Dropping it takes the worker back to its CPU.
pub(super) struct Aside<'a>(&'a Seat);

impl Seat {
    /// Binds this thread to `cpu`. `None` if it may not run there.
    pub fn take(cpu: usize) -> Option<Self> {
        let (mut own, mut others) = (CpuSet::new(), sched_getaffinity(None).ok()?);
        (cpu < CpuSet::MAX_CPU).then(|| (own.set(cpu), others.unset(cpu)))?;
        sched_setaffinity(None, &own).ok()?;
        Some(Self { own, others, load: File::open("/proc/loadavg").ok() })
    }

    /// A thread that is let go while we hold its CPU wakes on an idle one, and loses its caches.
    /// So we go there instead, if there is one.
    pub fn step_aside(&self) -> Option<Aside<'_>> {
        let has_idle_cpu = self.running_threads()? <= self.others.count();
        (has_idle_cpu && sched_setaffinity(None, &self.others).is_ok()).then(|| Aside(self))
    }

    /// On the whole machine, with this one.
    fn running_threads(&self) -> Option<u32> {
        let mut text = [0; 128];
        let size = self.load.as_ref()?.read_at(&mut text, 0).ok()?;
        let before_slash = str::from_utf8(&text[..size]).ok()?.split('/').next()?;
        before_slash.rsplit(' ').next()?.parse().ok()
    }
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.0.own);
    }
}
