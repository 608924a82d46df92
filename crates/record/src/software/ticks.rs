//! What the timers' rings say: where ticks found threads, whether those have run since, and how
//! address spaces have changed.
//!
//! Any worker reads all the rings, since a thread may resume or map something on any CPU. The kernel
//! writes the record of either before the thread runs on.

use std::io;

use skidless_perfdata::{Events, Misc, Record, RecordType, Records, RegisterAbi, Sample, SideBand};
use skidless_runahead::{Registers, UNKNOWN_BASE};

use super::holds::Holds;
use super::spaces::Spaces;
use crate::ring::Ring;
use crate::system::event::EventFd;

/// The bits of perf's register masks, in the order of the registers' encodings.
pub(super) const GENERAL_BITS: [u8; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];
pub(super) const IP_BIT: u8 = 8;
const FLAGS_BIT: u8 = 9;
/// The bytes at the top of the stack that a worker can compare with the tick's.
const COMPARED: usize = 128;

/// A timer has expired while a thread ran in user mode.
pub(super) struct Tick {
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub period: u64,
    /// The taken branches that its burst is to keep.
    pub branches: u32,
    /// `None` in a 32-bit thread.
    pub registers: Option<Registers>,
    pub top_of_stack: Vec<u8>,
    pub record: Vec<u8>,
}

struct Cpu {
    number: u32,
    ring: Ring,
    /// Its last tick, until a worker takes it.
    tick: Option<Tick>,
    /// One of the recorded threads runs there.
    is_busy: bool,
}

pub(super) struct TickRings {
    cpus: Vec<Cpu>,
    events: Events,
    /// For each event after the first.
    branches: Vec<u32>,
    /// If false, another thread may change a mapping or memory unseen.
    pub sees_all_threads: bool,
    pub holds: Holds,
    pub spaces: Spaces,
    /// Ticks that another followed before a worker came.
    pub superseded: u64,
    /// How often threads have given up their CPU.
    pub blocks: u64,
    records: Vec<u8>,
}

impl TickRings {
    pub fn new(
        rings: Vec<(u32, Ring)>,
        events: Events,
        branches: Vec<u32>,
        sees_all_threads: bool,
    ) -> Self {
        let cpu = |(number, ring)| Cpu { number, ring, tick: None, is_busy: false };
        let cpus = rings.into_iter().map(cpu).collect();
        let (holds, spaces, superseded, blocks, records) = Default::default();
        Self {
            cpus,
            events,
            branches,
            sees_all_threads,
            holds,
            spaces,
            superseded,
            blocks,
            records,
        }
    }

    /// For each CPU, what is readable after a tick there.
    pub fn wakeups(&self) -> io::Result<Vec<(u32, EventFd)>> {
        self.cpus.iter().map(|cpu| Ok((cpu.number, cpu.ring.owner.try_clone()?))).collect()
    }

    pub fn take_tick(&mut self, cpu: u32) -> Option<Tick> {
        self.cpus.iter_mut().find(|it| it.number == cpu)?.tick.take()
    }

    pub fn may_others_run(&self) -> bool {
        !self.sees_all_threads || self.cpus.iter().any(|cpu| cpu.is_busy)
    }

    /// For when records may be missing.
    pub fn forget_all(&mut self) {
        self.spaces.forget_all();
        self.holds = Holds::default();
    }

    pub fn read(&mut self) {
        let (mut records, mut has_gap) = (std::mem::take(&mut self.records), false);
        records.clear();
        for index in 0..self.cpus.len() {
            let (ring, start) = (&mut self.cpus[index].ring, records.len());
            has_gap |= ring.read(Some(&self.events), &mut records).is_err() || ring.was_full;
            Records(&records[start..]).for_each(|record| self.follow_cpu(index, record));
        }
        let mut changes = Vec::new();
        for record in Records(&records).filter(|it| it.kind() != RecordType::SAMPLE) {
            let (attr, misc) = (self.events.layout(0).attr(), record.misc());
            let Ok((change, trailer)) = SideBand::parse(record, attr) else { continue };
            match (change, trailer.task, trailer.time) {
                (SideBand::Switch, Some((_, tid)), Some(time)) if misc.has(Misc::SWITCH_OUT) => {
                    let is_preempted = misc.has(Misc::SWITCH_PREEMPTED);
                    self.blocks += u64::from(!is_preempted);
                    self.holds.switch_out(tid, time, is_preempted)
                }
                (SideBand::Switch, Some((_, tid)), Some(time)) => self.holds.switch_in(tid, time),
                (change, _, time) => changes.push((time, change, misc)),
            }
        }
        changes.sort_by_key(|(time, ..)| *time);
        changes.iter().for_each(|(_, change, misc)| self.apply(change, *misc));
        if has_gap {
            self.forget_all();
        }
        self.records = records;
    }

    fn follow_cpu(&mut self, index: usize, record: Record<'_>) {
        self.cpus[index].is_busy = match record.kind() {
            RecordType::SWITCH => !record.misc().has(Misc::SWITCH_OUT),
            kind => kind != RecordType::EXIT,
        };
        if record.kind() == RecordType::SAMPLE
            && let Some(tick) = self.parse_tick(self.cpus[index].number, record)
        {
            self.holds.tick(tick.tid, tick.time);
            self.superseded += u64::from(self.cpus[index].tick.replace(tick).is_some());
        }
    }

    fn parse_tick(&self, cpu: u32, record: Record<'_>) -> Option<Tick> {
        let event = self.events.of_sample(record).ok()??;
        let sample = Sample::parse(record, self.events.layout(event)).ok()?;
        let ((pid, tid), sampled) = (sample.task()?, sample.user_registers()?);
        let registers = Registers {
            general: GENERAL_BITS.map(|bit| sampled.get(bit).unwrap_or(0)),
            rip: sampled.get(IP_BIT)?,
            rflags: sampled.get(FLAGS_BIT)?,
            fs_base: UNKNOWN_BASE,
            gs_base: UNKNOWN_BASE,
        };
        let stack = sample.user_stack().unwrap_or_default();
        Some(Tick {
            pid,
            tid,
            cpu,
            time: sample.time()?,
            period: sample.attr().sample_period,
            branches: *self.branches.get(event.checked_sub(1)?)?,
            registers: (sampled.abi == RegisterAbi::Bits64).then_some(registers),
            top_of_stack: stack[..stack.len().min(COMPARED)].to_vec(),
            record: record.bytes().to_vec(),
        })
    }

    fn apply(&mut self, change: &SideBand<'_>, misc: Misc) {
        match change {
            SideBand::Mmap(mmap) => self.spaces.map(mmap),
            SideBand::Comm { pid, .. } if misc.has(Misc::COMM_EXEC) => self.spaces.forget(*pid),
            SideBand::Fork(task) => self.spaces.forget_thread(task.pid, task.tid),
            SideBand::Exit(task) => {
                self.spaces.forget_thread(task.pid, task.tid);
                self.holds.forget(task.tid);
            }
            SideBand::Lost { .. } => self.forget_all(),
            _ => {}
        }
    }
}
