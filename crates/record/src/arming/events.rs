//! Opening the real events on an address in a process.

use std::io;
use std::sync::Arc;

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags as F, EventType};
use skidless_pmu::{Machine, Refusal};

use super::changes::now;
use super::images::{Definition, Image};
use super::probes::Probes;
use super::request::{CpuRing, SymbolRequest};
use crate::error::out_of_descriptors;
use crate::symbol_events::{SymbolEvent, SymbolEvents};
use crate::system::event::{EventFd, Subject};
use crate::system::procfs::threads_of;

/// The events on one address. Dropping it closes them, also for the forks that inherited them.
pub(super) struct Armed {
    /// A child that was forked before this time has not inherited them.
    pub since: u64,
    key: u64,
    symbol_events: Arc<SymbolEvents>,
}

impl Drop for Armed {
    fn drop(&mut self) {
        self.symbol_events.close(self.key);
    }
}

pub(super) struct Opener {
    pub wanted: Vec<SymbolRequest>,
    pub symbol_events: Arc<SymbolEvents>,
    machine: Machine,
    probes: Option<Probes>,
}

impl Opener {
    pub fn new(
        wanted: Vec<SymbolRequest>,
        symbol_events: Arc<SymbolEvents>,
        machine: Machine,
    ) -> Result<Self, Refusal> {
        let probes = wanted.iter().any(SymbolRequest::is_probe).then(Probes::open).transpose()?;
        Ok(Self { wanted, symbol_events, machine, probes })
    }

    /// Whether the events are for later threads and children too.
    pub fn inherits(&self) -> bool {
        self.wanted.iter().any(|wanted| wanted.attr.flags.contains(F::INHERIT))
    }

    /// Opens the wanted event at `index` on `place`. A failure becomes a finding.
    pub fn open(
        &mut self,
        pid: i32,
        index: usize,
        place: Definition,
        images: &[Image],
    ) -> Option<Armed> {
        let opened = self.try_open(pid, index, place, images);
        opened.map_err(|error| self.note_failure(index, self.explain(index, &error))).ok()
    }

    fn try_open(
        &mut self,
        pid: i32,
        index: usize,
        place: Definition,
        images: &[Image],
    ) -> io::Result<Armed> {
        let wanted = &self.wanted[index];
        let address = place.address.wrapping_add(wanted.symbol.offset);
        let mut attr = wanted.attr;
        attr.flags = (attr.flags - F::ENABLE_ON_EXEC) | F::DISABLED | F::REMOVE_ON_EXEC;
        if let Some(probes) = self.probes.as_mut().filter(|_| wanted.is_probe()) {
            let mut files = images.iter().filter_map(|it| Some((it, it.file_offset(address)?)));
            let (image, offset) = files.next().ok_or(io::ErrorKind::InvalidInput)?;
            (attr.kind, attr.config) = (EventType::TRACEPOINT, probes.at(&image.path, offset)?);
        } else {
            (attr.config1, attr.config2) = (address, wanted.length_at(place));
        }
        let on_cpu = |tid, &(cpu, placeholder, ref ring): &CpuRing| {
            let descriptor = EventFd::open(&attr, Subject::Thread(tid), Some(cpu), None)?;
            descriptor.redirect(ring)?;
            let (id, read_format) = (descriptor.id()?, attr.read_format);
            Ok(SymbolEvent { id, descriptor, placeholder, read_format })
        };
        let on_thread = |tid| wanted.rings.iter().map(|ring| on_cpu(tid, ring)).collect();
        let since = now();
        let (events, is_complete) = on_every_thread(pid, on_thread)?;
        let symbol_events = Arc::clone(&self.symbol_events);
        if !is_complete {
            symbol_events.note_late(pid);
        }
        Ok(Armed { since, key: symbol_events.insert(wanted.event, events), symbol_events })
    }

    pub fn explain(&self, index: usize, error: &io::Error) -> Refusal {
        match error.raw_os_error() {
            Some(libc::EMFILE) => out_of_descriptors(),
            _ => self.machine.explain(&self.wanted[index].attr, error),
        }
    }

    pub fn note_failure(&self, index: usize, Refusal { cause, remedy, .. }: Refusal) {
        let name = &self.wanted[index].name;
        let message = format!("{name} could not be set, so samples are missing: {cause}");
        self.symbol_events.note(Finding::new(Kind::NotArmed, message).remedy(remedy));
    }
}

/// Opens something on each thread of a process, and says whether no thread can have been missed.
///
/// A thread that is born meanwhile may or may not inherit it, so then all is done again.
pub(super) fn on_every_thread<T>(
    pid: i32,
    open: impl Fn(i32) -> io::Result<Vec<T>>,
) -> io::Result<(Vec<T>, bool)> {
    const ATTEMPTS: usize = 16;
    let mut opened = Vec::new();
    for _ in 0..ATTEMPTS {
        opened.clear();
        let threads = threads_of(pid);
        for &tid in &threads {
            match open(tid) {
                // The thread has ended.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)) => {}
                result => opened.extend(result?),
            }
        }
        if threads_of(pid).iter().all(|tid| threads.contains(tid)) {
            return Ok((opened, true));
        }
    }
    Ok((opened, false))
}
