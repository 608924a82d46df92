//! Building the timeline from the side-band records, in their order of time.

use foldhash::HashMap;
use skidless_perfdata::{CpuMode, Events, Misc, Mmap, SideBand, Task};

use super::space::{Space, Version};
use super::{KERNEL_SPACE, Mapping, Process, Thread, Timeline};
use crate::binaries::{Registered, Registrar, is_executable};
use crate::index::Changes;
use crate::{Moment, Texts};

const KSYMBOL_UNREGISTERED: u16 = 1;
/// Bounds the search for the file under a mapping.
const MOST_LIBRARIES: usize = 1000;

struct Replay<'a, 'r> {
    timeline: &'a mut Timeline,
    registrar: Registrar<'r>,
    texts: &'a Texts,
}

impl Timeline {
    /// The ids of its views count up from `first_view`.
    pub fn new(first_view: u32, texts: &Texts) -> Self {
        let idle = Thread { comm: Some(texts.intern("swapper")), exited: false };
        Self {
            threads: HashMap::from_iter([(0, vec![(Moment::default(), idle)])]),
            processes: HashMap::default(),
            lineage: HashMap::default(),
            spaces: vec![Space::new(None, false, first_view + 1)],
            cgroups: HashMap::default(),
            pids: HashMap::from_iter([(0, 0)]),
            now: Moment::default(),
            empty_view: first_view,
            next_view: first_view + 2,
        }
    }

    /// A change that is older than one of an earlier call takes effect together with that one.
    pub fn append(
        &mut self,
        mut changes: Changes,
        events: &Events,
        registrar: Registrar<'_>,
        texts: &Texts,
    ) {
        let mut replay = Replay { timeline: self, registrar, texts };
        for (at, record) in changes.in_order() {
            let attr = events.of_side_band(record).map(|event| events.layout(event).attr());
            if let Some(Ok((change, _))) = attr.map(|attr| SideBand::parse(record, attr)) {
                replay.timeline.now = replay.timeline.now.max(at);
                replay.apply(change, record.misc());
            }
        }
    }

    fn new_view(&mut self) -> u32 {
        self.next_view += 1;
        self.next_view - 1
    }
}

impl Replay<'_, '_> {
    fn apply(&mut self, change: SideBand<'_>, misc: Misc) {
        match change {
            SideBand::Comm { pid, tid, name } => {
                self.name(pid, tid, name);
                if misc.has(Misc::COMM_EXEC) {
                    self.start_space(pid, self.current_version(pid), true);
                    let parent = self.timeline.process(pid, Moment::END).and_then(|it| it.parent);
                    self.set_process(pid, Process { parent, exec: (pid, self.timeline.now.time) });
                }
            }
            SideBand::Fork(task) => self.fork(task, misc.has(Misc::FORK_SYNTHESIZED)),
            SideBand::Exit(task) => {
                self.set_thread(
                    task.pid,
                    task.tid,
                    Thread { exited: true, ..self.thread(task.tid) },
                );
            }
            SideBand::Mmap(mmap) => self.mmap(&mmap, misc),
            SideBand::Ksymbol { address, len, flags, name, .. } => {
                let code = self.registrar.kernel_symbol(name, address, len);
                self.map(KERNEL_SPACE, code, flags & KSYMBOL_UNREGISTERED != 0);
            }
            SideBand::Cgroup { id, path } => {
                self.timeline.cgroups.insert(id, self.texts.intern(path));
            }
            _ => {}
        }
    }

    fn thread(&self, tid: i32) -> Thread {
        let history = self.timeline.threads.get(&tid);
        history.and_then(|states| states.last()).map(|state| state.1).unwrap_or_default()
    }

    fn set_thread(&mut self, pid: i32, tid: i32, thread: Thread) {
        self.timeline.pids.insert(tid, pid);
        self.timeline.threads.entry(tid).or_default().push((self.timeline.now, thread));
    }

    fn name(&mut self, pid: i32, tid: i32, name: &[u8]) {
        self.set_thread(pid, tid, Thread { comm: Some(self.texts.intern(name)), exited: false });
    }

    fn fork(&mut self, task: Task, synthesized: bool) {
        // A parent in another process than the record says is an earlier user of that thread id.
        let is_parent = self.timeline.pids.get(&task.parent_tid) == Some(&task.parent_pid);
        let comm = self.thread(task.parent_tid).comm.filter(|_| is_parent);
        self.set_thread(task.pid, task.tid, Thread { comm, exited: false });
        if task.pid == task.tid && task.pid != task.parent_pid {
            // A process that already existed has had its own mappings described.
            let inherited = self.current_version(task.parent_pid).filter(|_| !synthesized);
            self.start_space(task.pid, inherited, false);
            if !synthesized {
                self.registrar.fork(task.parent_pid as u32, task.pid as u32);
            }
            let parent =
                self.timeline.process(task.parent_pid, Moment::END).filter(|_| !synthesized);
            let exec = parent.map_or((task.pid, 0), |it| it.exec);
            self.set_process(task.pid, Process { parent: Some(task.parent_pid), exec });
        }
    }

    fn set_process(&mut self, pid: i32, process: Process) {
        self.timeline.lineage.entry(pid).or_default().push((self.timeline.now, process));
    }

    fn current_space(&self, pid: i32) -> Option<u32> {
        Some(self.timeline.processes.get(&pid)?.last()?.1)
    }

    fn current_version(&self, pid: i32) -> Option<Version> {
        let number = self.current_space(pid)?;
        let space = &self.timeline.spaces[number as usize];
        match space.mappings().len() as u32 {
            // Skipping a space that adds nothing keeps a long line of forks short.
            0 if !space.began_with_exec => space.parent,
            count => Some(Version { space: number, count }),
        }
    }

    fn start_space(&mut self, pid: i32, parent: Option<Version>, began_with_exec: bool) -> u32 {
        let space = Space::new(parent, began_with_exec, self.timeline.new_view());
        let number = self.timeline.spaces.len() as u32;
        self.timeline.spaces.push(space);
        self.timeline.processes.entry(pid).or_default().push((self.timeline.now, number));
        number
    }

    fn mmap(&mut self, mmap: &Mmap<'_>, misc: Misc) {
        match misc.cpu_mode() {
            CpuMode::Kernel => {
                if let Some(code) = self.registrar.kernel(mmap) {
                    self.map(KERNEL_SPACE, code, false);
                }
            }
            CpuMode::GuestKernel | CpuMode::GuestUser => {}
            _ => {
                let space = self.current_space(mmap.pid);
                let space = space.unwrap_or_else(|| self.start_space(mmap.pid, None, false));
                let is_code = is_executable(mmap, misc);
                let moved = (is_code && mmap.has_no_file()).then(|| self.moved_code(space, mmap));
                let what = moved.flatten().unwrap_or_else(|| self.registrar.user(mmap, misc));
                self.map(space, what, false);
                if is_code && !mmap.may_be_generated() {
                    self.timeline.spaces[space as usize].mark_newest_as_file_code();
                }
            }
        }
    }

    /// A program may copy its code to huge pages at the same address, and it is still its file's code.
    /// A library may have been unloaded, which leaves no record, so it must look like huge pages.
    fn moved_code(&self, space: u32, mmap: &Mmap<'_>) -> Option<Registered> {
        const HUGE_PAGE: u64 = 2 << 20;
        let addresses = mmap.start..mmap.start.checked_add(mmap.len)?;
        let is_huge = (mmap.start | mmap.len).is_multiple_of(HUGE_PAGE);
        let files = self.timeline.spaces[space as usize].file_code();
        // The program is mapped first.
        let program = files.clone().next()?.binary;
        let candidates =
            files.take(MOST_LIBRARIES).take_while(|it| is_huge || it.binary == program);
        let under = candidates
            .filter(|it| it.start <= addresses.start && addresses.end <= it.end)
            .last()?;
        let first_position = under.position_of(addresses.start).0;
        Some(Registered { binary: under.binary, addresses, first_position, is_shared: false })
    }

    fn map(&mut self, space: u32, what: Registered, is_gap: bool) {
        let Registered { binary, addresses, first_position, is_shared } = what;
        let (start, end, since) = (addresses.start, addresses.end, self.timeline.now);
        let view = self.timeline.new_view();
        let mapping =
            Mapping { start, end, binary, is_shared, first_position, since, view, is_gap };
        self.timeline.spaces[space as usize].push(mapping);
    }
}
