//! The samples that a burst becomes. Those of each event share the time of its tick, however short
//! the burst is, or code that ends bursts early would lose its share.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;
use skidless_perfdata::{self as perfdata, BranchFilter as B, BranchFlags, RegisterAbi};
use skidless_perfdata::{
    Attr, Event, Events, Layout, Misc, Record, Sample, SampleFields, SampleType,
};
use skidless_pmu::Plan;
use skidless_pmu::software::{BURST_SPAN, Product, UNKNOWN_REGISTER};
use skidless_runahead::{Access, BranchKind as Kind, Call, Taken, Trace};

use super::call_stack::CallStack;
use super::thread::CACHE_LINE;
use super::ticks::{GENERAL_BITS, IP_BIT};
use super::{Burst, calls};
use crate::Processor;
use crate::synthesize::Synthesizer;

/// The first are the likeliest to be in slow code, since a timer chose where to start.
pub(super) const DROPPED_BRANCHES: usize = 32;
const DEPTH: usize = 32;
const STACK_POINTER_BIT: u8 = 7;

pub(crate) struct BurstEncoder {
    /// With the id of each.
    events: Vec<(Product, Attr, u64)>,
    /// Of the ticks, if they are to be unwound.
    layout: Option<Layout>,
    side_band: Event,
    /// The threads that have a branch stack in the present file.
    with_branches: HashSet<i32>,
}

/// The samples of one event and one burst.
struct Samples<'a> {
    attr: &'a Attr,
    burst: &'a Burst,
    fields: SampleFields,
    stack: Option<(CallStack<'a>, &'a dyn Processor)>,
    out: &'a mut Vec<u8>,
}

impl BurstEncoder {
    /// `None` without the software PMU.
    pub fn new(plan: &Plan, events: &Events) -> Option<Self> {
        let tick = plan.ticks.as_ref()?.events.last()?.attr;
        let layout = tick.sample_type.contains(SampleType::CALLCHAIN).then(|| Layout::new(&tick));
        let made = events.list().iter();
        let made = made.filter_map(|it| Some((Product::of(&it.attr)?, it.attr, *it.ids.first()?)));
        let (side_band, with_branches) = (events.list().last()?.clone(), HashSet::default());
        Some(Self { events: made.collect(), layout, side_band, with_branches })
    }

    pub fn close_file(&mut self) {
        self.with_branches.clear();
    }

    /// In the text of `perf script`, llvm-profgen takes a timer's sample just before the first branch
    /// stack for that one's call stack, and then fails. The line of a mapping keeps the two apart, so
    /// the vDSO's is repeated before each thread's first.
    fn separate_first_stack(&mut self, burst: &Burst, time: u64, out: &mut Vec<u8>) {
        let (product, attr, _) = &self.events[0];
        if let Some(vdso) = burst.vdso.clone().filter(|_| *product == Product::Branches)
            && stored(&burst.trace, attr.branch_sample_type).next().is_some()
            && self.with_branches.insert(burst.tick.tid)
        {
            Synthesizer { event: &self.side_band, out }.vdso(burst.tick.pid, vdso, time - 1);
        }
    }

    /// Appends the samples, and gives their number.
    pub fn encode(
        &mut self,
        burst: &Burst,
        mut processor: Option<&mut (dyn Processor + '_)>,
        out: &mut Vec<u8>,
    ) -> u64 {
        let Burst { tick, trace, .. } = burst;
        let stack = self.layout.as_ref().zip(processor.as_mut()).and_then(|(layout, processor)| {
            let sample = Sample::parse(Record::first(&tick.record)?, layout).ok()?;
            let dump = (sample.user_registers()?.get(STACK_POINTER_BIT)?, sample.user_stack());
            let dump = (dump.0, dump.1.unwrap_or_default());
            Some(CallStack::new(processor.unwind(sample), dump, &trace.branches))
        });
        let first = (tick.time + 1).next_multiple_of(BURST_SPAN);
        self.separate_first_stack(burst, first, out);
        let (pid, tid, cpu, mut time) = (tick.pid, tick.tid, tick.cpu, first);
        for &(product, ref attr, id) in &self.events {
            let misc =
                if product == Product::Branches { Misc::USER } else { Misc::USER | Misc::EXACT_IP };
            let fields =
                SampleFields { misc, id, stream_id: id, pid, tid, cpu, time, ..Default::default() };
            let has_chains = attr.sample_type.contains(SampleType::CALLCHAIN);
            let stack = stack.as_ref().filter(|_| has_chains).cloned().zip(processor.as_deref());
            let mut samples = Samples { attr, burst, fields, stack, out };
            match product {
                Product::Branches => samples.branches(),
                Product::Calls => samples.calls(),
                Product::Operands => samples.operands(),
                Product::Accesses | Product::Loads | Product::Stores => samples.accesses(),
            }
            time = samples.fields.time;
        }
        time - first
    }
}

/// The filters that choose a kind of branch, and perf's number for it.
fn classify(kind: Kind) -> (B, u8) {
    match kind {
        Kind::Conditional => (B::COND, 1),
        Kind::Jump => (B::empty(), 2),
        Kind::IndirectJump => (B::IND_JUMP, 3),
        Kind::Call => (B::ANY_CALL | B::CALL, 4),
        Kind::IndirectCall => (B::ANY_CALL | B::IND_CALL, 5),
        Kind::Return => (B::ANY_RETURN, 6),
    }
}

/// The places of the branches that are stored.
fn stored(trace: &Trace, filter: B) -> impl Iterator<Item = usize> {
    let all = (trace.branches.len() / 2).min(DROPPED_BRANCHES)..trace.branches.len();
    all.filter(move |&it| {
        filter.contains(B::ANY) || filter.intersects(classify(trace.branches[it].kind).0)
    })
}

/// The entries that a stack repeats of the one before. Otherwise the code between two stacks would
/// be in neither.
fn overlap(stored: usize, filter: B) -> usize {
    usize::from(filter.contains(B::ANY) && stored > 1)
}

/// Those in all the stacks of a burst.
pub(super) fn branch_entries(trace: &Trace, filter: B) -> u64 {
    let count = stored(trace, filter).count();
    let overlap = overlap(count, filter);
    (count + overlap * ((count - overlap).div_ceil(DEPTH - overlap).max(1) - 1)) as u64
}

/// A `perf_mem_data_src` in which the level and the TLB are "not available". So is the snoop, unless
/// another thread has just modified the line.
fn data_source(access: &Access, is_changed: bool) -> u64 {
    const NOT_AVAILABLE: u64 = 1 << 5 | 1 << 26 | 15 << 33 | 1 << 40;
    let snoop = if is_changed { 1 << 23 } else { 1 << 19 };
    NOT_AVAILABLE | snoop | 2 << u64::from(access.store) | u64::from(access.locked) << 25
}

fn registers(call: &Call, entry: u64, mask: u64) -> Option<(RegisterAbi, Vec<u64>)> {
    let register = |bit: u8| match bit {
        IP_BIT => Some(entry),
        32..48 => call.vectors[usize::from(bit - 32) / 2].map(|it| (it >> (64 * (bit % 2))) as u64),
        _ => call.general[GENERAL_BITS.iter().position(|&general| general == bit)?],
    };
    let bits = (0..64).filter(|bit| mask >> bit & 1 != 0);
    Some((RegisterAbi::Bits64, bits.map(|bit| register(bit).unwrap_or(UNKNOWN_REGISTER)).collect()))
}

impl Samples<'_> {
    /// Writes `fields`, at `ip` after this many branches. Each sample is a nanosecond later, which
    /// keeps their order in any reader.
    fn push(&mut self, (branches, ip): (usize, u64), period: u64) {
        (self.fields.ip, self.fields.period) = (ip, period.max(1));
        if let Some((stack, processor)) = &mut self.stack {
            self.fields.callchain.clear();
            let frames = stack.frames(branches, ip);
            processor.encode_chain(&frames, stack.cut, &mut self.fields.callchain);
        }
        self.fields.encode(self.attr, self.out);
        self.fields.time += 1;
    }

    fn start(&self) -> u64 {
        self.burst.tick.registers.map_or(0, |registers| registers.rip)
    }

    fn share(&self, part: usize, whole: usize) -> u64 {
        (u128::from(self.burst.tick.period) * part as u128 / whole.max(1) as u128) as u64
    }

    fn branches(&mut self) {
        const IN_USER_MODE: u64 = 1 << 30;
        let (filter, trace) = (self.attr.branch_sample_type, &self.burst.trace);
        let places = Vec::from_iter(stored(trace, filter));
        let overlap = overlap(places.len(), filter);
        let level = if filter.contains(B::PRIV_SAVE) { IN_USER_MODE } else { 0 };
        let kind = |&place: &usize| classify(trace.branches[place].kind).1;
        let entry = |place: &usize| {
            let Taken { from, to, .. } = trace.branches[*place];
            let kind = if filter.contains(B::TYPE_SAVE) { kind(place) } else { 0 };
            perfdata::Branch { from, to, flags: BranchFlags(level).with_kind(kind) }
        };
        if places.is_empty() {
            self.push((0, self.start()), self.burst.tick.period);
        }
        for first in (0..places.len() - overlap).step_by(DEPTH - overlap) {
            let stack = &places[first..places.len().min(first + DEPTH)];
            self.fields.branches = stack.iter().rev().map(entry).collect();
            self.fields.raw = stack.iter().rev().map(kind).collect();
            let (last, period) =
                (stack[stack.len() - 1], self.share(stack.len() - overlap, places.len() - overlap));
            self.push((last + 1, trace.branches[last].to), period);
        }
    }

    fn accesses(&mut self) {
        let Burst { trace, changed_lines, .. } = self.burst;
        for event in &trace.accesses {
            let line = event.value.address & !(CACHE_LINE - 1);
            self.fields.address = event.value.address;
            self.fields.data_source =
                data_source(&event.value, changed_lines.binary_search(&line).is_ok());
            self.push(
                (event.branches, event.value.instruction),
                self.share(1, trace.accesses.len()),
            );
        }
    }

    fn calls(&mut self) {
        let Burst { tick, trace, .. } = self.burst;
        let random = RandomState::default().hash_one(tick.time) as f64 / u64::MAX as f64;
        for (call, period, weights) in calls::draw(trace, (self.start(), tick.period), random) {
            let taken = &trace.branches[call.branches - 1];
            let registers = |mask| registers(&call.value, taken.to, mask);
            self.fields.interrupt_registers = registers(self.attr.sample_regs_intr);
            self.fields.user_registers = registers(self.attr.sample_regs_user);
            self.fields.user_stack = taken.next().to_le_bytes().into();
            self.fields.raw = weights.encode();
            self.push((call.branches, taken.to), period);
        }
    }

    fn operands(&mut self) {
        let operands = &self.burst.trace.operands;
        for event in operands {
            self.fields.raw = event.value.value.to_le_bytes().into();
            self.push((event.branches, event.value.instruction), self.share(1, operands.len()));
        }
    }
}
