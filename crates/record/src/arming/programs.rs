//! Which events each process has, and which it needs for what it has mapped.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use skidless_binary::SymbolKind;
use skidless_findings::{Finding, Kind};
use skidless_perfdata::Task;
use skidless_pmu::Refusal;

use super::changes::{Change, Changes};
use super::events::{Armed, Opener};
use super::images::{Definition, Image, Images};
use crate::symbol_events::{NOT_FOUND_REMEDY, TRACE_REMEDY};
use crate::system::procfs::threads_of;
use crate::system::trace::Tracee;

/// How often an untraced process is looked at while its IFUNC is not relocated.
const MOST_RETRIES: u32 = 2000;

/// What a process's symbols were like when it was last armed.
#[derive(Clone, Copy, Default)]
pub(super) struct Lookup {
    /// Some symbol has no definition.
    pub is_missing: bool,
    /// Some symbol is defined by the program, and not by a library.
    pub is_in_program: bool,
    /// The wanted event at this index is on an IFUNC whose choice is not known yet.
    pub unresolved: Option<usize>,
    /// The same, for an IFUNC whose choice will never be known.
    unresolvable: Option<usize>,
    pub is_static: bool,
}

#[derive(Default)]
pub(super) struct Process {
    threads: HashSet<i32>,
    /// By the index of the wanted event and the address. Forks share their parent's.
    armed: HashMap<(usize, u64), Arc<Armed>>,
    /// What each IFUNC's resolver has chosen.
    chosen: HashMap<u64, u64>,
    pub lookup: Lookup,
    /// A traced thread has changed the mappings, and its next stop must arm the process.
    pub is_stale: bool,
    /// A symbol was missing after start-up, so it is in a library that comes and goes.
    pub has_waited: bool,
}

impl Process {
    pub fn is_armed_in(&self, range: &Range<u64>) -> bool {
        self.armed.keys().any(|(_, address)| range.contains(address))
    }
}

/// A stopped thread that may be made to run the resolvers of IFUNCs.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub thread: Tracee,
    /// An address in the one file that is known to be relocated. `None` if all are.
    pub relocated: Option<u64>,
}

pub(super) struct Programs {
    /// It is dropped before `opener`, because a uprobe that is in use cannot be removed.
    pub processes: HashMap<i32, Process>,
    pub opener: Opener,
    pub changes: Changes,
    /// The traced threads, and whether each stops at its system calls.
    pub traced: HashMap<i32, bool>,
    /// The recording has ended.
    pub is_over: bool,
    images: Images,
    /// The processes to arm without waiting for a stop, and how often that was tried.
    due: HashMap<i32, u32>,
    may_run_resolvers: bool,
}

impl Programs {
    pub fn new(opener: Opener, changes: Changes, may_run_resolvers: bool) -> Self {
        Self {
            images: Images::new(opener.wanted.iter().map(|wanted| wanted.symbol.name.clone())),
            processes: HashMap::default(),
            opener,
            changes,
            traced: HashMap::default(),
            is_over: false,
            due: HashMap::default(),
            may_run_resolvers,
        }
    }

    pub fn follow(&mut self, pid: i32) -> Result<(), Refusal> {
        let followed = self.changes.follow(pid, self.opener.inherits());
        followed.map_err(|error| self.opener.explain(0, &error))?;
        self.processes.entry(pid).or_default().threads.extend(threads_of(pid));
        Ok(())
    }

    /// Refuses if the running processes that were just armed can give some event no sample.
    pub fn check_attached(&self) -> Result<(), Refusal> {
        for (index, wanted) in self.opener.wanted.iter().enumerate() {
            let name = &wanted.symbol.name;
            if !self.opener.symbol_events.was_found(wanted.event) {
                let cause = format!("the process and its libraries have no `{name}`");
                return Err(Refusal::new(cause, NOT_FOUND_REMEDY));
            }
            let lacks = |it: Lookup| [it.unresolved, it.unresolvable].contains(&Some(index));
            if self.processes.values().any(|it| lacks(it.lookup)) {
                return Err(self.why_unresolved().of(format_args!("cannot set {}", wanted.name)));
            }
        }
        Ok(())
    }

    /// Whether [`Self::catch_up`] has something to do even without a new record.
    pub fn has_work(&self) -> bool {
        !self.due.is_empty() || self.changes.holds_some()
    }

    /// Applies the changes so far, and arms the processes that no stop will arm.
    pub fn catch_up(&mut self) {
        for (time, change) in self.changes.read() {
            match change {
                Change::Fork(task) => self.fork(task, time),
                Change::Exit(task) => self.exit(task),
                Change::Exec { pid } => {
                    self.due.remove(&pid);
                    let threads = HashSet::from_iter([pid]);
                    self.processes.insert(pid, Process { threads, ..Process::default() });
                    self.traced.entry(pid).and_modify(|stops| *stops = true);
                }
                Change::Map { pid, tid, range, path } => self.map(pid, tid, &range, &path),
                Change::Lost => self.start_over(),
            }
        }
        for (pid, tries) in std::mem::take(&mut self.due) {
            if self.arm(pid, None) {
                self.opener.symbol_events.note_late(pid);
            }
            match self.processes.get(&pid).and_then(|it| it.lookup.unresolved) {
                Some(_) if tries < MOST_RETRIES => _ = self.due.insert(pid, tries + 1),
                Some(index) => self.opener.note_failure(index, self.why_unresolved()),
                None => {}
            }
        }
    }

    fn fork(&mut self, task: Task, time: u64) {
        let Some(parent) = self.processes.get_mut(&task.parent_pid) else { return };
        if !self.opener.inherits() {
            return;
        }
        if task.pid == task.parent_pid {
            parent.threads.insert(task.tid);
            return;
        }
        let mut armed = parent.armed.clone();
        armed.retain(|_, it| it.since < time);
        if armed.len() < parent.armed.len() || self.due.contains_key(&task.parent_pid) {
            self.due.insert(task.pid, 0);
        }
        let threads = HashSet::from_iter([task.tid]);
        let child = Process { threads, armed, chosen: parent.chosen.clone(), ..*parent };
        self.processes.insert(task.pid, child);
    }

    fn exit(&mut self, task: Task) {
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        process.threads.remove(&task.tid);
        if process.threads.is_empty() {
            if let Some(index) =
                process.lookup.unresolved.filter(|_| !self.due.contains_key(&task.pid))
            {
                self.opener.note_failure(index, self.why_unresolved());
            }
            self.processes.remove(&task.pid);
        }
    }

    /// The file itself is read, since a short process may be gone before its mappings can be.
    fn map(&mut self, pid: i32, tid: i32, range: &Range<u64>, path: &[u8]) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if self.traced.get(&tid) == Some(&true) {
            process.is_stale = true;
            return;
        }
        let Opener { wanted, symbol_events, .. } = &self.opener;
        let file = self.images.mapped(tid, path);
        let mut may_define = file.is_none();
        let contents = file.flatten();
        for wanted in wanted {
            if contents.as_ref().is_some_and(|it| it.defines(&wanted.symbol.name)) {
                symbol_events.note_found(wanted.event);
                may_define = true;
            }
        }
        if may_define {
            symbol_events.note_late(pid);
        }
        if may_define || process.is_armed_in(range) || contents.is_some_and(|it| it.is_libc()) {
            self.due.insert(pid, 0);
        }
    }

    /// Without every fork and exec, it is unknown who has inherited which events.
    fn start_over(&mut self) {
        let message = "programs started faster than they could be followed, so events on symbols \
                       may be missing in some";
        let finding = Finding::new(Kind::ProgramsNotFollowed, message);
        self.opener.symbol_events.note(finding.remedy("record fewer processes"));
        for (&pid, process) in &mut self.processes {
            *process =
                Process { threads: HashSet::from_iter(threads_of(pid)), ..Process::default() };
            self.due.insert(pid, 0);
        }
        self.processes.retain(|_, process| !process.threads.is_empty());
    }

    /// No stop of this process will follow, so what one would have done is done without.
    pub fn stop_tracing(&mut self, pid: i32) {
        self.traced.remove(&pid);
        if self.processes.get(&pid).is_some_and(|it| it.is_stale) {
            self.arm(pid, None);
        }
        if self.processes.get(&pid).is_some_and(|it| it.lookup.unresolved.is_some()) {
            self.opener.symbol_events.note_late(pid);
            self.due.insert(pid, 0);
        }
    }

    /// Makes the process's events fit what it has mapped. True if that took new ones.
    pub fn arm(&mut self, pid: i32, caller: Option<Caller>) -> bool {
        let Some(mut process) = self.processes.remove(&pid) else { return false };
        // A leader that has exited shows no mappings.
        let living = process.threads.iter().copied().min_by_key(|&tid| tid != pid).unwrap_or(pid);
        let images = self.images.of(pid, living);
        let mut has_opened = false;
        if !images.is_empty() {
            let places = self.resolve(&mut process, &images, living, caller);
            // An event that a relative shares cannot be closed for this process alone.
            process.armed.retain(|key, it| places.contains_key(key) || Arc::strong_count(it) > 1);
            for (key, place) in places {
                if !process.armed.contains_key(&key)
                    && let Some(armed) = self.opener.open(pid, key.0, place, &images)
                {
                    process.armed.insert(key, Arc::new(armed));
                    has_opened = true;
                }
            }
        }
        process.is_stale = false;
        self.processes.insert(pid, process);
        has_opened
    }

    /// Finds where all wanted events belong.
    fn resolve(
        &self,
        process: &mut Process,
        images: &[Image],
        tid: i32,
        caller: Option<Caller>,
    ) -> HashMap<(usize, u64), Definition> {
        let image_of = |address| images.iter().find(|image| image.range.contains(&address));
        let is_code = |address: &u64| images.iter().any(|it| it.file_offset(*address).is_some());
        process.chosen.retain(|resolver, _| is_code(resolver));
        let mut lookup = Lookup { is_static: images.len() == 1, ..Lookup::default() };
        let (mut places, symbol_events) = (HashMap::default(), &self.opener.symbol_events);
        for (index, wanted) in self.opener.wanted.iter().enumerate() {
            let definitions = wanted.definitions(images);
            lookup.is_missing |= definitions.is_empty();
            wanted.findings(&definitions).into_iter().for_each(|it| symbol_events.note(it));
            for mut place in definitions {
                symbol_events.note_found(wanted.event);
                let image = image_of(place.address);
                lookup.is_in_program |= image.is_some_and(|it| it.is_program);
                if let Some(image) = image.filter(|_| place.kind == SymbolKind::IndirectFunction) {
                    let resolver = place.address;
                    let is_ready =
                        |it: &Caller| it.relocated.is_none_or(|at| image.range.contains(&at));
                    let chosen = (process.chosen.get(&resolver).copied())
                        .or_else(|| image.choice_of(resolver, tid).filter(is_code))
                        .or_else(|| {
                            caller.filter(is_ready)?.thread.call(resolver).ok().filter(is_code)
                        });
                    let Some(chosen) = chosen else {
                        if image.has_slot_for(resolver) || self.may_run_resolvers {
                            lookup.unresolved = Some(index);
                        } else {
                            lookup.unresolvable = Some(index);
                            self.opener.note_failure(index, self.why_unresolved());
                        }
                        continue;
                    };
                    process.chosen.insert(resolver, chosen);
                    place.address = chosen;
                }
                places.insert((index, place.address), place);
            }
        }
        process.lookup = lookup;
        places
    }

    fn why_unresolved(&self) -> Refusal {
        let by_name = "name the implementation that `skidless report` shows for it";
        if self.may_run_resolvers {
            let cause = "it is an IFUNC, and its resolver could not be run or chose no file's code";
            return Refusal::new(cause, by_name);
        }
        let cause = "it is an IFUNC, and its resolver's choice cannot be read from the process";
        Refusal::new(cause, format!("{by_name}, or {TRACE_REMEDY}"))
    }
}
