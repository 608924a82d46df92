//! Finding the wanted symbols in each process, and opening events on them.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use skidless_binary::SymbolKind;
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, AttrFlags as F, EventType};
use skidless_pmu::{Machine, Refusal};

use super::images::{Definition, Image, Images, LoaderHook, MAIN};
use crate::symbol_events::{EventAddress, SymbolEvent, SymbolEvents};

use super::probes::Probes;
use super::request::{CpuRing, EXECUTE, SymbolRequest};
use crate::error::out_of_descriptors;
use crate::system::event::{EventFd, Subject};
use crate::system::procfs::{status_number, threads_of};
use crate::system::trace::Tracee;

/// Marks the SIGTRAPs that are ours.
pub(super) const TRAP_DATA: u64 = u64::from_le_bytes(*b"skidless");
const INSTRUCTION_LENGTH: u64 = if cfg!(target_arch = "aarch64") { 4 } else { 8 };
/// x86 has no more, and Arm seldom fewer.
const BREAKPOINTS: usize = 4;

/// An index into [`Programs::wanted`], and a definition of that symbol.
type Resolved = (usize, Definition);

#[derive(Default)]
struct Process {
    /// A breakpoint that stops it for the tracer. It ends with us, and leaves the code unchanged.
    trap: Vec<EventFd>,
    /// The loader's hook, while the trap is set on it.
    hook: Option<LoaderHook>,
    /// A symbol was missing at first, so it is in a library that comes and goes.
    has_waited: bool,
    /// What each IFUNC's resolver has chosen.
    chosen: HashMap<u64, u64>,
}

pub(super) struct Programs {
    pub wanted: Vec<SymbolRequest>,
    pub symbol_events: Arc<SymbolEvents>,
    machine: Machine,
    images: Images,
    probes: Option<Probes>,
    processes: HashMap<i32, Process>,
}

impl Programs {
    pub fn new(
        wanted: Vec<SymbolRequest>,
        symbol_events: Arc<SymbolEvents>,
        machine: Machine,
    ) -> Result<Self, Refusal> {
        let images = Images::new(wanted.iter().map(|wanted| wanted.symbol.name.clone()));
        let probes = wanted.iter().any(SymbolRequest::is_probe).then(Probes::open).transpose()?;
        Ok(Self { wanted, symbol_events, machine, images, probes, processes: HashMap::default() })
    }

    pub fn follows_descendants(&self) -> bool {
        self.wanted.iter().any(|wanted| wanted.attr.flags.contains(F::INHERIT))
    }

    pub fn pids(&self) -> Vec<i32> {
        self.processes.keys().copied().collect()
    }

    pub fn knows(&self, pid: i32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn forget(&mut self, pid: i32) {
        if self.processes.remove(&pid).is_some() {
            self.symbol_events.close(pid, &[]);
        }
    }

    /// The process has a new program, and has run none of it.
    pub fn after_exec(&mut self, pid: i32) {
        self.forget(pid);
        let images = self.images.of(pid, pid);
        let hook = images.iter().find_map(Image::loader_hook);
        match hook.map(|hook| hook.function).or_else(|| self.first_stop(pid, &images)) {
            Some(address) => {
                let trap = self.set_trap(pid, address);
                self.processes.insert(pid, Process { trap, hook, ..Process::default() });
            }
            None => self.arm(pid, None),
        }
    }

    /// Where a program without glibc's loader is ready. `None` if it is ready now.
    fn first_stop(&self, pid: i32, images: &[Image]) -> Option<u64> {
        let program = images.iter().find(|image| image.is_program)?;
        if images.len() > 1 {
            return entry_point(pid, program.word_size() as usize);
        }
        // A static program's resolvers need what its start-up code finds out about the CPU.
        let mut definitions = self.wanted.iter().flat_map(|wanted| wanted.definitions(images));
        definitions.find(|it| it.kind == SymbolKind::IndirectFunction)?;
        Some(program.definitions(MAIN).next()?.address)
    }

    /// Arms a process that was just forked, or that ran before we came.
    pub fn adopt(&mut self, pid: i32, stopped: Tracee, parent: Option<i32>) {
        let parent = parent.and_then(|pid| self.processes.get(&pid));
        let has_waited = parent.is_some_and(|parent| parent.has_waited);
        self.processes.insert(pid, Process { has_waited, ..Process::default() });
        self.arm(pid, Some(stopped));
    }

    pub fn at_trap(&mut self, pid: i32, thread: Tracee) {
        let Some(process) = self.processes.get(&pid) else { return };
        let is_changing =
            |hook: LoaderHook| thread.read_word(hook.state).is_ok_and(|it| it as u32 != 0);
        if !process.hook.is_some_and(is_changing) {
            self.arm(pid, Some(thread));
        }
    }

    /// Makes the process's events fit what it has mapped. IFUNCs need a `stopped` thread.
    pub fn arm(&mut self, pid: i32, stopped: Option<Tracee>) {
        let images = self.images.of(pid, stopped.map_or(pid, |thread| thread.0));
        let mut process = self.processes.remove(&pid).unwrap_or_default();
        let (places, is_missing) = self.resolve(&mut process, &images, stopped);
        let point = |(index, at): &Resolved| (self.wanted[*index].event, at.address);
        let points: Vec<EventAddress> = places.iter().map(point).collect();
        self.symbol_events.close(pid, &points);
        let breakpoints = places.iter().filter(|it| !self.wanted[it.0].is_probe()).count();
        process.has_waited |= is_missing;
        let keeps_watch = is_missing || (process.has_waited && breakpoints < BREAKPOINTS);
        let hook = images.iter().find_map(Image::loader_hook);
        self.watch_loader(pid, &mut process, hook.filter(|_| keeps_watch && stopped.is_some()));
        self.processes.insert(pid, process);
        for ((index, place), point) in places.into_iter().zip(points) {
            if !self.symbol_events.is_armed(pid, point) {
                match self.open(pid, index, place, &images) {
                    Ok(symbol_events) => self.symbol_events.insert(pid, point, symbol_events),
                    Err(error) => self.note_error(&self.wanted[index], &error),
                }
            }
        }
    }

    /// Finds the definitions of all wanted symbols. Also returns whether any symbol has none.
    fn resolve(
        &self,
        process: &mut Process,
        images: &[Image],
        stopped: Option<Tracee>,
    ) -> (Vec<Resolved>, bool) {
        let is_code = |address| images.iter().any(|image| image.file_offset(address).is_some());
        process.chosen.retain(|&resolver, _| is_code(resolver));
        let (mut places, mut is_missing) = (Vec::new(), false);
        for (index, wanted) in self.wanted.iter().enumerate() {
            let definitions = wanted.definitions(images);
            is_missing |= definitions.is_empty();
            self.note_definitions(wanted, &definitions);
            for definition in definitions {
                match process.address_of(definition, stopped, is_code) {
                    Ok(address) => places.push((index, Definition { address, ..definition })),
                    Err(why) => self.note_failure(wanted, why),
                }
            }
        }
        (places, is_missing)
    }

    /// Without a hook, the trap's breakpoint register becomes free.
    fn watch_loader(&self, pid: i32, process: &mut Process, hook: Option<LoaderHook>) {
        if hook.is_none() || process.hook.is_none() {
            process.trap.clear();
            process.trap.extend(hook.into_iter().flat_map(|it| self.set_trap(pid, it.function)));
        }
        process.hook = hook;
    }

    fn set_trap(&self, pid: i32, address: u64) -> Vec<EventFd> {
        let mut flags = F::SIGTRAP | F::REMOVE_ON_EXEC | F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        // A thread that is not traced would die of the signal.
        flags.set(F::INHERIT | F::INHERIT_THREAD, self.follows_descendants());
        let attr = Attr {
            kind: EventType::BREAKPOINT,
            bp_type: EXECUTE,
            config1: address,
            config2: INSTRUCTION_LENGTH,
            sample_period: 1,
            sig_data: TRAP_DATA,
            flags,
            ..Attr::default()
        };
        let open = |tid| EventFd::open(&attr, Subject::Thread(tid), None, None);
        let opened = match self.follows_descendants() {
            true => on_every_thread(pid, open),
            false => open(pid).map(|trap| vec![trap]),
        };
        opened.unwrap_or_else(|error| {
            let Refusal { cause, remedy, .. } = self.explain(&attr, &error);
            let message = format!("symbols in a program's libraries could not be looked up, so samples are missing: {cause}");
            self.symbol_events.note(Finding::new(Kind::NotArmed, message).remedy(remedy));
            Vec::new()
        })
    }

    fn open(
        &mut self,
        pid: i32,
        index: usize,
        place: Definition,
        images: &[Image],
    ) -> io::Result<Vec<SymbolEvent>> {
        let wanted = &self.wanted[index];
        let address = place.address.wrapping_add(wanted.symbol.offset);
        let mut attr = wanted.attr;
        attr.flags = (attr.flags - F::ENABLE_ON_EXEC) | F::DISABLED | F::REMOVE_ON_EXEC;
        // A traced child gets events of its own, which outlast its parent's program.
        attr.flags.set(F::INHERIT_THREAD, is_traced(pid) && attr.flags.contains(F::INHERIT));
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
            Ok(SymbolEvent {
                id: descriptor.id()?,
                descriptor,
                placeholder,
                read_format: attr.read_format,
            })
        };
        let on_thread = |tid| wanted.rings.iter().map(|ring| on_cpu(tid, ring)).collect();
        Ok(on_every_thread::<Vec<_>>(pid, on_thread)?.into_iter().flatten().collect())
    }

    fn note_definitions(&self, wanted: &SymbolRequest, definitions: &[Definition]) {
        if !definitions.is_empty() {
            self.symbol_events.note_found(wanted.event);
        }
        wanted
            .findings(definitions)
            .into_iter()
            .for_each(|finding| self.symbol_events.note(finding));
    }

    fn explain(&self, attr: &Attr, error: &io::Error) -> Refusal {
        match error.raw_os_error() {
            Some(libc::EMFILE) => out_of_descriptors(),
            _ => self.machine.explain(attr, error),
        }
    }

    fn note_error(&self, wanted: &SymbolRequest, error: &io::Error) {
        self.note_failure(wanted, self.explain(&wanted.attr, error));
    }

    fn note_failure(&self, wanted: &SymbolRequest, Refusal { cause, remedy, .. }: Refusal) {
        let message = format!("{} could not be set, so samples are missing: {cause}", wanted.name);
        self.symbol_events.note(Finding::new(Kind::NotArmed, message).remedy(remedy));
    }
}

impl Drop for Programs {
    /// Closes the events first, because a uprobe that is in use cannot be removed.
    fn drop(&mut self) {
        self.pids().into_iter().for_each(|pid| self.forget(pid));
    }
}

impl Process {
    /// An IFUNC's symbol is a resolver, and only running it tells which function is called.
    fn address_of(
        &mut self,
        Definition { address, kind, .. }: Definition,
        stopped: Option<Tracee>,
        is_code: impl Fn(u64) -> bool,
    ) -> Result<u64, Refusal> {
        if kind != SymbolKind::IndirectFunction {
            return Ok(address);
        }
        let known = self.chosen.get(&address).copied();
        let chosen = known.or_else(|| stopped?.call(address).ok().filter(|&it| is_code(it)));
        chosen.inspect(|&chosen| _ = self.chosen.insert(address, chosen)).ok_or_else(|| {
            let cause = "it is an IFUNC, and its resolver could not be run or chose no file's code";
            Refusal::new(cause, "name the implementation that `skidless report` shows for it")
        })
    }
}

/// Whether the calling thread traces this one.
pub(super) fn is_traced(tid: i32) -> bool {
    status_number(tid, "TracerPid") == Some(rustix::thread::gettid().as_raw_pid())
}

fn entry_point(pid: i32, word_size: usize) -> Option<u64> {
    let vector = std::fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let mut pairs = vector.chunks_exact(2 * word_size).map(|pair| pair.split_at(word_size));
    pairs.find(|(key, _)| number(key) == libc::AT_ENTRY).map(|(_, value)| number(value))
}

/// Opens something on each thread of a process.
///
/// A thread that is born meanwhile may or may not inherit it, so then all is done again. That ends
/// soon, since a traced thread that makes another waits for the tracer, which is this thread.
fn on_every_thread<T>(pid: i32, open: impl Fn(i32) -> io::Result<T>) -> io::Result<Vec<T>> {
    const ATTEMPTS: usize = 16;
    let mut opened = Vec::new();
    for _ in 0..ATTEMPTS {
        opened.clear();
        let threads = threads_of(pid);
        for &tid in &threads {
            match open(tid) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                result => opened.push(result?),
            }
        }
        if threads_of(pid).iter().all(|tid| threads.contains(tid)) {
            break;
        }
    }
    Ok(opened)
}
