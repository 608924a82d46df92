//! The rings of a recording, and their sizes.
//!
//! Each CPU has one ring for samples and one for side-band records, so that a flood of samples
//! cannot push out a mapping. A ring belongs to an idle event on our own thread, which outlives
//! the target's threads. With `--per-thread`, read "thread" for "CPU".

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use skidless_perfdata::{Attr, AttrFlags as F, EventType, IdIndexEntry, SampleType as S};
use skidless_pmu::{Plan, Refusal};

use super::Ring;
use crate::attach::Instance;
use crate::error::Context;
use crate::system::event::{EventFd, Subject};
use crate::system::process::raise_limit;
use crate::{Error, Options};

const SMALLEST_DEFAULT: u64 = 512 << 10;
const LARGEST_DEFAULT: u64 = 32 << 20;
const LARGEST_TOTAL: u64 = 512 << 20;
const SIDE_BAND: usize = 256 << 10;
/// Room for the largest stack dump, beside a quarter for other records.
const FOR_TICKS: usize = 128 << 10;
/// A server can switch half a million times a second on each CPU, which takes 32 MB.
const LARGEST_FOR_SWITCHES: usize = 4 << 20;
const FOR_SWITCHES_IN_ALL: usize = 128 << 20;
/// What is copied at once stays in the CPU's cache.
const LARGEST_WATERMARK: usize = 512 << 10;

pub(crate) struct Rings {
    pub samples: Vec<Ring>,
    pub side_band: Vec<Ring>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Cpu(u32),
    Thread(i32),
}

/// Whether a ring is for side-band records, and where it is.
type Key = (bool, Scope);

impl Rings {
    /// Maps rings as large as the locked-memory limit allows, and sends the events' records there.
    pub fn connect(
        plan: &Plan,
        instances: &[Instance],
        options: &Options,
    ) -> Result<(Self, Vec<IdIndexEntry>), Error> {
        let key = |instance: &Instance| {
            let scope = instance.cpu.map_or(Scope::Thread(instance.tid.unwrap_or(0)), Scope::Cpu);
            (plan.events[instance.event].is_side_band, scope)
        };
        let keys = BTreeSet::from_iter(instances.iter().map(key));
        let rings = map_within_limit(plan, &keys, options)?;
        let numbers = BTreeMap::from_iter(rings.keys().zip(0..));
        let mut index = Vec::new();
        for instance in instances {
            let key = key(instance);
            let Some(ring) = rings.get(&key) else { continue };
            match instance.descriptor.redirect(&ring.owner) {
                // Its thread has ended.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                result => result.context("connect an event to its ring")?,
            }
            let (cpu, tid) =
                (instance.cpu.map_or(-1, i64::from), instance.tid.map_or(-1, i64::from));
            index.push(IdIndexEntry { id: instance.id, ring: numbers[&key], cpu, tid });
        }
        let mut sorted = Self { samples: Vec::new(), side_band: Vec::new() };
        for ((is_side_band, _), ring) in rings {
            if is_side_band { &mut sorted.side_band } else { &mut sorted.samples }.push(ring);
        }
        Ok((sorted, index))
    }
}

/// How large each CPU's ring for samples can be within the locked-memory limit.
pub(crate) fn largest_ring(cpus: usize) -> u64 {
    let setting = |name| {
        std::fs::read_to_string(format!("/proc/sys/kernel/perf_event_{name}"))
            .ok()?
            .trim()
            .parse::<i64>()
            .ok()
    };
    let may_lock =
        capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::IPC_LOCK));
    let is_limited = !may_lock && setting("paranoid") != Some(-1);
    let Some(limit) = getrlimit(Resource::Memlock).maximum.filter(|_| is_limited) else {
        return u64::MAX;
    };
    let each = 1024 * setting("mlock_kb").unwrap_or(0).unsigned_abs() + limit / cpus.max(1) as u64;
    1 << each.saturating_sub(SIDE_BAND as u64 / 2).max(1).ilog2()
}

fn largest_dump(plan: &Plan) -> usize {
    let from_kernel = plan.events.iter().filter(|event| !event.is_made());
    from_kernel.map(|event| event.attr.sample_stack_user as usize).max().unwrap_or(0)
}

fn map_within_limit(
    plan: &Plan,
    keys: &BTreeSet<Key>,
    options: &Options,
) -> Result<BTreeMap<Key, Ring>, Error> {
    raise_limit(Resource::Memlock);
    raise_limit(Resource::Nofile);
    let page = rustix::param::page_size();
    let count = keys.iter().filter(|(is_side_band, _)| !is_side_band).count();
    let dump = largest_dump(plan);
    if options.ring_size.is_some_and(|size| size.max(page) <= dump) {
        let pages = (dump + 1).next_power_of_two() / page;
        let cause =
            format!("a ring of that size cannot hold one sample with a stack dump of {dump} bytes");
        return Err(Refusal::new(cause, format!("give -m {pages} or more")).into());
    }
    let mut samples = options.ring_size.unwrap_or_else(|| default_size(plan, count)).max(page);
    let has_switches = options.request.switch_events;
    let for_switches = (FOR_SWITCHES_IN_ALL / count.max(1))
        .next_power_of_two()
        .clamp(SIDE_BAND, LARGEST_FOR_SWITCHES);
    let mut side_band = match options.ring_size {
        _ if !has_switches => SIDE_BAND,
        Some(size) => 2 * size.max(SIDE_BAND),
        None => for_switches,
    };
    loop {
        let rings = keys.iter().filter_map(|&key| {
            match map(key, if key.0 { side_band } else { samples }, plan, options) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => None,
                result => Some(result.map(|ring| (key, ring))),
            }
        });
        let rings: io::Result<BTreeMap<_, _>> = rings.collect();
        let error = match rings {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => error,
            other => return other.context("map a ring"),
        };
        // Room for stack dumps matters more than the last quarter of a megabyte for side-band records.
        // A lost switch is worse than a lost sample, though.
        let least = if dump > SIDE_BAND / 8 && side_band > SIDE_BAND / 4 && !has_switches {
            SMALLEST_DEFAULT as usize
        } else {
            side_band.max(2 * dump)
        };
        if options.ring_size.is_none() && samples > least {
            samples /= 2;
        } else if side_band > page {
            side_band /= 2;
        } else {
            let limit = match error.raw_os_error() {
                Some(libc::EPERM) => "exceed the locked-memory limit",
                _ => "are more memory than the kernel will give",
            };
            return Err(Error::Refused(Refusal::new(
                format!("{count} rings of {} KiB {limit}", samples >> 10),
                "use a smaller -m, or raise kernel.perf_event_mlock_kb or `ulimit -l`",
            )));
        }
    }
}

fn map(
    (is_side_band, scope): Key,
    size: usize,
    plan: &Plan,
    options: &Options,
) -> io::Result<Ring> {
    let has_large_dumps = largest_dump(plan) > 32 << 10;
    let is_backward = options.request.overwrite && !is_side_band;
    // Little of a large dump is copied.
    let largest = if has_large_dumps { 8 * LARGEST_WATERMARK } else { LARGEST_WATERMARK };
    let watermark = if options.unbuffered { 1 } else { (size / 4).min(largest) };
    open(scope, (size, watermark), plan.clock(), is_backward)
}

/// The ring that wakes the software PMU's worker on a CPU. Between ticks it fills with switch records.
pub(crate) fn ring_for_ticks(cpu: u32, clock: Option<i32>) -> io::Result<Ring> {
    raise_limit(Resource::Memlock);
    open(Scope::Cpu(cpu), (FOR_TICKS, FOR_TICKS / 4), clock, false)
}

fn open(
    scope: Scope,
    (size, watermark): (usize, usize),
    clock: Option<i32>,
    is_backward: bool,
) -> io::Result<Ring> {
    let mut attr = Attr {
        kind: EventType::SOFTWARE,
        config: 9,
        flags: F::DISABLED | F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::WATERMARK,
        wakeup_events: watermark as u32,
        clockid: clock.unwrap_or(0),
        ..Attr::default()
    };
    attr.flags.set(F::USE_CLOCKID, clock.is_some());
    attr.flags.set(F::WRITE_BACKWARD, is_backward);
    let owner = match scope {
        Scope::Cpu(cpu) => EventFd::open(&attr, Subject::Thread(0), Some(cpu), None),
        Scope::Thread(tid) => EventFd::open(&attr, Subject::Thread(tid), None, None),
    };
    Ring::map(owner?, size, is_backward)
}

/// Room for a tenth of a second, which outlasts the pauses that a busy scheduler imposes on us.
fn default_size(plan: &Plan, rings: usize) -> usize {
    let sampled =
        plan.events.iter().filter(|event| !event.is_side_band && event.attr.sample_period > 0);
    let wanted: u64 = sampled.map(|event| bytes_per_second(&event.attr) / 10).sum();
    let share = 1 << (LARGEST_TOTAL / rings.max(1) as u64).max(1).ilog2();
    wanted.next_power_of_two().min(share).clamp(SMALLEST_DEFAULT, LARGEST_DEFAULT) as usize
}

/// A rough figure for one CPU.
fn bytes_per_second(attr: &Attr) -> u64 {
    let rate = match (attr.flags.contains(F::FREQ), attr.sample_period) {
        (true, frequency) => frequency,
        // As if the event came once a nanosecond.
        (false, period) => 1_000_000_000 / period,
    };
    let sizes = [
        (S::CALLCHAIN, 160),
        (S::BRANCH_STACK, 776),
        (S::RAW, 96),
        (S::REGS_USER | S::REGS_INTR, 168),
    ];
    let extras: u64 =
        sizes.iter().filter(|(field, _)| attr.sample_type.intersects(*field)).map(|s| s.1).sum();
    rate.min(100_000) * (48 + extras + u64::from(attr.sample_stack_user))
}
