//! The kernel's records of the target's forks, execs, mappings and exits, as soon as they happen.
//!
//! The recording's side-band rings have the same records, but wake their reader only as they fill.

use std::io;
use std::sync::Arc;

use rustix::process::Resource;
use skidless_perfdata::{
    Attr, AttrFlags as F, EventType, Misc, Records, SampleType, SideBand, Task,
};
use skidless_pmu::{Machine, Plan, Refusal};

use super::events::on_every_thread;
use crate::ring::Ring;
use crate::system::event::{EventFd, Subject};
use crate::system::process::{raise_limit, read_clock};

const RING_SIZE: usize = 64 << 10;
const DUMMY: u64 = 9;

pub(super) enum Change {
    Fork(Task),
    Exit(Task),
    Exec {
        pid: i32,
    },
    /// A thread has mapped code from a file.
    Map {
        pid: i32,
        tid: i32,
        range: std::ops::Range<u64>,
        path: Vec<u8>,
    },
    Lost,
}

pub(crate) struct Changes {
    rings: Vec<(u32, Ring)>,
    events: Vec<EventFd>,
    /// Those that were read, but may have a predecessor that was not. Each has its time.
    held: Vec<(u64, Change)>,
}

/// The time by the clock of the changes.
pub(super) fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC).map_or(0, |[time, _]| time)
}

fn attr(flags: F) -> Attr {
    Attr {
        kind: EventType::SOFTWARE,
        config: DUMMY,
        sample_type: SampleType::TIME,
        flags: flags | F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::USE_CLOCKID | F::SAMPLE_ID_ALL,
        clockid: libc::CLOCK_MONOTONIC,
        ..Attr::default()
    }
}

impl Changes {
    /// `None` unless an event is on a symbol. Call it before the recording's rings are mapped,
    /// since they take what is left of the locked memory.
    pub fn map(plan: &Plan, machine: &Machine) -> Result<Option<Self>, Refusal> {
        if plan.events.iter().all(|event| event.symbol.is_none()) {
            return Ok(None);
        }
        raise_limit(Resource::Memlock);
        let attr = Attr { wakeup_events: 1, ..attr(F::DISABLED | F::WATERMARK) };
        let rings = machine.online_cpus.iter().map(|&cpu| {
            let owner = EventFd::open(&attr, Subject::Thread(0), Some(cpu), None)?;
            Ok((cpu, Ring::map(owner, RING_SIZE.max(rustix::param::page_size()), false)?))
        });
        let rings = rings.collect::<io::Result<_>>().map_err(|error| {
            Refusal::new(
                format!("cannot map the rings that tell of new programs: {error}"),
                "raise kernel.perf_event_mlock_kb, `ulimit -l` or `ulimit -n`",
            )
        })?;
        Ok(Some(Self { rings, events: Vec::new(), held: Vec::new() }))
    }

    /// Starts to report on a process and, with `inherit`, on its later threads and children.
    pub(super) fn follow(&mut self, pid: i32, inherit: bool) -> io::Result<()> {
        let mut attr = attr(F::MMAP | F::COMM | F::COMM_EXEC | F::TASK);
        attr.flags.set(F::INHERIT, inherit);
        let on_cpu = |tid, (cpu, ring): &(u32, Ring)| {
            let event = EventFd::open(&attr, Subject::Thread(tid), Some(*cpu), None)?;
            event.redirect(&ring.owner).map(|()| event)
        };
        let on_thread = |tid| self.rings.iter().map(|ring| on_cpu(tid, ring)).collect();
        self.events.extend(on_every_thread(pid, on_thread)?.0);
        Ok(())
    }

    /// Each becomes readable when there is a change.
    pub(super) fn owners(&self) -> Vec<Arc<EventFd>> {
        self.rings.iter().map(|(_, ring)| Arc::clone(&ring.owner)).collect()
    }

    pub(super) fn holds_some(&self) -> bool {
        !self.held.is_empty()
    }

    /// The changes from before this call, in the order of their times.
    pub(super) fn read(&mut self) -> Vec<(u64, Change)> {
        let (horizon, attr) = (now(), attr(F::TASK));
        for (_, ring) in &mut self.rings {
            let mut bytes = Vec::new();
            if ring.read(None, &mut bytes).is_err() || ring.was_full {
                self.held.push((horizon, Change::Lost));
            }
            self.held.extend(Records(&bytes).filter_map(|record| {
                let (meaning, trailer) = SideBand::parse(record, &attr).ok()?;
                Some((trailer.time?, change(meaning, record.misc())?))
            }));
        }
        self.held.sort_by_key(|(time, _)| *time);
        let ready = self.held.partition_point(|(time, _)| *time <= horizon);
        self.held.drain(..ready).collect()
    }
}

fn change(record: SideBand<'_>, misc: Misc) -> Option<Change> {
    Some(match record {
        SideBand::Fork(task) => Change::Fork(task),
        SideBand::Exit(task) => Change::Exit(task),
        SideBand::Comm { pid, .. } if misc.has(Misc::COMM_EXEC) => Change::Exec { pid },
        SideBand::Mmap(it) if !it.has_no_file() && is_on_disk(it.path) => {
            let range = it.start..it.start + it.len;
            Change::Map { pid: it.pid, tid: it.tid, range, path: it.path.to_vec() }
        }
        SideBand::Lost { .. } => Change::Lost,
        _ => return None,
    })
}

/// The vDSO is not, nor is the memory that a JIT compiler maps twice.
fn is_on_disk(path: &[u8]) -> bool {
    path.starts_with(b"/") && !path.starts_with(b"/memfd:")
}
