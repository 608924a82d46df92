//! Replaying the logs of all threads in the order of time, and answering for samples on the way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Range;

use foldhash::HashMap;

use crate::Bytes;
use crate::log::{Change, Chunk, Code, Entry, Log, Stack};
use crate::map::{Map, Site, UNCLEAR, Writer};

/// What happens to a process, apart from its allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Forked {
        parent: i32,
    },
    /// The name is padded with zeros.
    Exec {
        name: [u8; 16],
    },
    ThreadBegins,
    ThreadEnds,
    /// Its log lacks allocations from here on.
    Unfollowed,
}

/// When a process touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub time: u64,
    pub pid: i32,
    /// A burst reads memory until a little after its tick, and may see what other threads do meanwhile.
    pub until: u64,
    /// For a burst, its thread's ring and how many allocations that had logged at the tick.
    pub logged: Option<(usize, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    pub address: u64,
    /// A site as a log has it, if a burst has allocated the object itself. The thread may never do so.
    pub ahead: Option<u64>,
}

/// What the allocations have in common that become one sample.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allocations {
    pub event: Bytes,
    pub task: (i32, i32),
    /// A return address, or zero.
    pub site: u64,
    pub stack: Stack,
}

#[derive(Clone)]
struct Live {
    size: u64,
    bytes: u64,
    origin: Allocations,
}

#[derive(Default)]
struct Process {
    began: u64,
    threads: usize,
    /// The name of its program, until that has logged something or has said why it cannot.
    silent: Option<[u8; 16]>,
    /// `None` if it is not followed.
    map: Option<Map>,
    /// The sampled allocations, by their address.
    live: BTreeMap<u64, Live>,
}

/// Samples that have yet to be written, each with its time and its bytes.
#[derive(Default)]
struct Samples(BTreeMap<Allocations, (u64, u64)>);

#[derive(Default)]
pub struct Replay {
    /// By process and ring.
    logs: BTreeMap<(i32, usize), Log>,
    lives: BinaryHeap<Reverse<(u64, Life, i32)>>,
    processes: HashMap<i32, Process>,
    sites: Sites,
    samples: Samples,
    now: u64,
    /// The programs that have ended without the library in them.
    silent: BTreeSet<[u8; 16]>,
}

#[derive(Default)]
struct Sites {
    numbers: HashMap<u64, Site>,
    addresses: Vec<u64>,
}

impl Sites {
    #[inline]
    fn number(&mut self, address: u64) -> Site {
        *self.numbers.entry(address).or_insert_with(|| {
            self.addresses.push(address);
            self.addresses.len() as Site
        })
    }

    fn address(&self, number: Site) -> Option<u64> {
        Some(if number == UNCLEAR { 0 } else { self.addresses[number.checked_sub(1)? as usize] })
    }
}

impl Samples {
    fn add(&mut self, allocations: Allocations, time: u64, bytes: u64) {
        let sum = &mut self.0.entry(allocations).or_insert((time, 0)).1;
        *sum = sum.saturating_add(bytes);
    }

    fn add_live(&mut self, process: &Process, time: u64) {
        for Live { bytes, origin, .. } in process.live.values() {
            self.add(Allocations { event: Bytes::Live, ..origin.clone() }, time, *bytes);
        }
    }
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

impl Replay {
    /// `classify` is given a thread's id, a time and a return address, once for each ring and address.
    /// Unless the recording `is_sampling`, the allocations get sites but no samples.
    pub fn add(
        &mut self,
        chunk: &Chunk,
        is_sampling: bool,
        classify: &mut dyn FnMut(i32, u64, u64) -> Code,
    ) {
        let log = self.logs.entry((chunk.pid, chunk.ring)).or_default();
        if log.read(chunk, is_sampling, classify).is_none() {
            self.observe(chunk.time.start, chunk.pid, Life::Unfollowed);
        }
    }

    pub fn observe(&mut self, time: u64, pid: i32, life: Life) {
        self.lives.push(Reverse((time, life, pid)));
    }

    /// Replays all that is sure to have happened by `time`.
    pub fn advance(&mut self, time: u64) {
        while let Some(&Reverse((at, life, pid))) = self.lives.peek().filter(|it| it.0.0 <= time) {
            self.lives.pop();
            self.replay_logs(at);
            self.change_process(at, pid, life);
        }
        self.replay_logs(time);
        self.now = self.now.max(time);
    }

    fn replay_logs(&mut self, time: u64) {
        let is_due = |log: &Log| log.entries.front().is_some_and(|it| it.latest <= time);
        let mut due = Vec::from_iter(self.logs.iter_mut().filter(|it| is_due(it.1)));
        let fronts =
            due.iter().zip(0..).map(|(it, place)| Reverse((it.1.entries[0].latest, place)));
        let mut order = BinaryHeap::<Reverse<(u64, usize)>>::from_iter(fronts);
        while let Some(Reverse((_, place))) = order.pop() {
            let until = order.peek().map_or(time, |next| next.0.0);
            let (&(pid, ring), log) = (due[place].0, &mut *due[place].1);
            let mut process = self.processes.get_mut(&pid);
            while let Some(entry) = log.entries.pop_front_if(|it| it.latest <= until) {
                log.replayed += u64::from(matches!(entry.change, Change::Allocate { .. }));
                if let Change::Allocate { site, sample: Some(sample), .. } = &entry.change {
                    self.samples.add(
                        origin((pid, entry.tid), *site, sample),
                        entry.latest,
                        sample.0,
                    );
                }
                // The last entries before an exec may seem to come after it.
                if let Some(process) = process.as_mut().filter(|it| it.began <= entry.earliest) {
                    process.apply((pid, ring), entry, &mut self.sites);
                }
            }
            order.extend(is_due(log).then(|| Reverse((log.entries[0].latest, place))));
        }
    }

    fn change_process(&mut self, time: u64, pid: i32, life: Life) {
        let new =
            |map, silent| Process { began: time, threads: 1, silent, map, live: BTreeMap::new() };
        match (life, self.processes.get_mut(&pid)) {
            (Life::Exec { name }, _) => {
                self.processes.insert(pid, new(Some(Map::default()), Some(name)));
            }
            (Life::Forked { parent }, _) => {
                let map =
                    self.processes.get_mut(&parent).and_then(|it| it.map.as_mut().map(Map::fork));
                self.processes.insert(pid, new(map, None));
            }
            (Life::ThreadBegins, Some(process)) => process.threads += 1,
            (Life::ThreadEnds, Some(process)) if process.threads > 1 => process.threads -= 1,
            (Life::ThreadEnds, _) => {
                if let Some(process) = self.processes.remove(&pid) {
                    self.samples.add_live(&process, time);
                    self.silent.extend(process.silent);
                }
                self.logs.extract_if((pid, 0)..=(pid, usize::MAX), |_, _| true).for_each(drop);
            }
            (Life::Unfollowed, Some(process)) => {
                (process.map, process.live, process.silent) = Default::default()
            }
            (_, None) => {}
        }
    }

    /// For each touch, the return address of its allocation. It is zero if there is none, or if it is not
    /// clear which of two it was. Moments must come in order, and so must the addresses of each.
    pub fn sites(&mut self, moment: Moment, touches: &[Touch]) -> Option<Vec<u64>> {
        let Moment { time, pid, until, logged } = moment;
        if time < self.now {
            return None;
        }
        if let Some((ring, count)) = logged {
            // Without real-time priority, a thread may have run on between its tick and its burst.
            self.logs.get_mut(&(pid, ring))?.bound(count, time)?;
        }
        self.advance(time);
        let map = self.processes.get(&pid)?.map.as_ref()?;
        let mut sites =
            Vec::from_iter(touches.iter().map(|it| self.sites.address(map.site_at(it.address))));
        let logs = self.logs.range((pid, 0)..=(pid, usize::MAX));
        // These may have come before the touches, or after them.
        let rivals = logs.clone().filter(|it| logged.is_none_or(|(ring, _)| ring != it.0.1));
        for entry in rivals.flat_map(|it| it.1.entries.iter().take_while(|it| it.earliest <= until))
        {
            if let Change::Allocate { size, site, .. } = entry.change {
                let block = span(entry.address, size);
                let place = |address| touches.partition_point(|it| it.address < address);
                for known in &mut sites[place(block.start)..place(block.end)] {
                    *known = Some(if known.is_none_or(|it| it == site) { site } else { 0 });
                }
            }
        }
        let site_of = |id| logs.clone().map(|it| it.1.site(id)).find(|&it| it != 0);
        let answers = touches.iter().zip(sites).map(|(it, site)| it.ahead.map_or(site, site_of));
        Some(answers.map(Option::unwrap_or_default).collect())
    }

    /// Adds samples for what is live, as at the end of a file.
    pub fn sample_live(&mut self) {
        self.processes.values().for_each(|process| self.samples.add_live(process, self.now));
    }

    /// The names of the programs that the library has not entered, in order.
    pub fn not_entered(&self) -> Vec<String> {
        const TIME_TO_LOAD: u64 = 1_000_000_000;
        let running = self.processes.values().filter(|it| self.now - it.began > TIME_TO_LOAD);
        let names = running.filter_map(|it| it.silent).chain(self.silent.iter().copied());
        let text = |name: [u8; 16]| String::from_utf8_lossy(&name).trim_end_matches('\0').into();
        BTreeSet::from_iter(names).into_iter().map(text).collect()
    }

    /// The samples since the last call, each with its time and its bytes.
    pub fn take_samples(&mut self) -> Vec<(Allocations, (u64, u64))> {
        let mut samples = Vec::from_iter(std::mem::take(&mut self.samples.0));
        samples.sort_by_key(|it| it.1.0);
        samples
    }
}

fn origin(task: (i32, i32), site: u64, (_, stack): &(u64, Stack)) -> Allocations {
    Allocations { event: Bytes::Allocated, task, site, stack: stack.clone() }
}

impl Process {
    #[inline]
    fn apply(&mut self, (pid, ring): (i32, usize), entry: Entry, sites: &mut Sites) {
        let Entry { earliest, latest, tid, address, change } = entry;
        self.silent = None;
        let (Some(map), writer) = (&mut self.map, Writer { ring, earliest, latest }) else {
            return;
        };
        match change {
            Change::Allocate { size, site, sample } => {
                map.insert(span(address, size), sites.number(site), writer);
                if let Some(sample) = sample {
                    self.unmap_live(span(address, size));
                    let (bytes, origin) = (sample.0, origin((pid, tid), site, &sample));
                    self.live.insert(address, Live { size, bytes, origin });
                }
            }
            Change::Free => {
                map.free(address);
                self.live.remove(&address);
            }
            Change::Unmap { size } => {
                map.clear(span(address, size));
                self.unmap_live(span(address, size));
            }
            Change::Remap { size, to, new_size } => {
                let site = map.site_at(address);
                map.clear(span(address, size));
                map.insert(span(to, new_size), site, writer);
                let origin = self.live.get(&address).map(|it| it.origin.clone());
                self.unmap_live(span(address, size));
                self.unmap_live(span(to, new_size));
                let (size, bytes) = (new_size, new_size);
                self.live.extend(origin.map(|origin| (to, Live { size, bytes, origin })));
            }
        }
    }

    /// What is left of a mapping on either side stays live.
    fn unmap_live(&mut self, range: Range<u64>) {
        while let Some((&start, live)) = self.live.range(..range.end).next_back()
            && span(start, live.size).end > range.start
        {
            let (end, origin) = (span(start, live.size).end, live.origin.clone());
            self.live.remove(&start);
            for rest in [start..range.start, range.end..end].into_iter().filter(|it| !it.is_empty())
            {
                let size = rest.end - rest.start;
                self.live.insert(rest.start, Live { size, bytes: size, origin: origin.clone() });
            }
        }
    }
}
