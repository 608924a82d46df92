//! What is kept of a burst, and the samples that it becomes.
//!
//! A burst stands for its ticks of the timer however long it is, or code that ends bursts early
//! would lose its share.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use skidless_perfdata::{self as perfdata, BranchFilter as B, BranchFlags, Misc, RegisterAbi};
use skidless_pmu::software::{MOST_ACCESSES, MOST_CALLS, Product, UNKNOWN_REGISTER};
use skidless_runahead::{Access, Branch, BranchKind as Kind, Burst, Observer, State};

use super::samples::Samples;

pub(super) trait Sampler: Observer {
    fn clear(&mut self);

    /// Writes the samples of the burst that began at `start`. Returns the number of branch entries.
    fn write(&mut self, start: u64, burst: &Burst, samples: &mut Samples<'_>) -> u64;
}

pub(super) struct Branches {
    filter: B,
    taken: Vec<Branch>,
}

impl Branches {
    /// The first are the likeliest to be in slow code, since a timer chose where to start.
    pub const DROPPED: u32 = 32;
    /// They fill 33 stacks, each of which begins with the last entry of the one before.
    pub const KEPT: u32 = 1024;
    const DEPTH: usize = 32;

    pub fn new(filter: B) -> Self {
        Self { filter, taken: Vec::new() }
    }
}

/// The filters that choose a kind of branch, and perf's number for it.
fn classify(kind: Kind) -> (B, u64) {
    match kind {
        Kind::Conditional => (B::COND, 1),
        Kind::Jump => (B::empty(), 2),
        Kind::IndirectJump => (B::IND_JUMP, 3),
        Kind::Call => (B::ANY_CALL | B::CALL, 4),
        Kind::IndirectCall => (B::ANY_CALL | B::IND_CALL, 5),
        Kind::Return => (B::ANY_RETURN, 6),
    }
}

impl Observer for Branches {
    const ACCESSES: bool = false;

    #[inline]
    fn branch(&mut self, branch: Branch, _: &State) {
        self.taken.push(branch);
    }
}

impl Sampler for Branches {
    fn clear(&mut self) {
        self.taken.clear();
    }

    fn write(&mut self, start: u64, _: &Burst, samples: &mut Samples<'_>) -> u64 {
        const IN_USER_MODE: u64 = 1 << 30;
        let (filter, is_complete) = (self.filter, self.filter.contains(B::ANY));
        self.taken.drain(..(self.taken.len() / 2).min(Self::DROPPED as usize));
        self.taken.retain(|branch| is_complete || filter.intersects(classify(branch.kind).0));
        // Without the overlap, the code between two stacks would be in neither.
        let overlap = usize::from(is_complete && self.taken.len() > 1);
        let firsts = (0..self.taken.len() - overlap).step_by(Self::DEPTH - overlap);
        let level = if filter.contains(B::PRIV_SAVE) { IN_USER_MODE } else { 0 };
        let entry = |&Branch { from, to, kind, .. }: &Branch| {
            let flags = BranchFlags(classify(kind).1 << 20 | level);
            perfdata::Branch { from, to, flags }
        };
        let (period, mut entries) = (samples.period, 0);
        if self.taken.is_empty() {
            samples.push(start, period);
        }
        for first in firsts {
            let stack = &self.taken[first..self.taken.len().min(first + Self::DEPTH)];
            samples.fields.branches.clear();
            samples.fields.branches.extend(stack.iter().rev().map(entry));
            let share = scale(period, stack.len() - overlap, self.taken.len() - overlap);
            samples.push(stack[stack.len() - 1].to, share);
            entries += stack.len() as u64;
        }
        entries
    }
}

fn scale(value: u64, times: usize, over: usize) -> u64 {
    (u128::from(value) * times as u128 / over.max(1) as u128).try_into().unwrap_or(u64::MAX)
}

/// Takes one event at random from each of `most` equal stretches, so that no loop stays in step.
/// Each comes with the number that it stands for, had an instruction taken a nanosecond.
fn subsample<'a, T>(
    events: &'a [T],
    most: usize,
    burst: &Burst,
    period: u64,
) -> impl Iterator<Item = (&'a T, u64)> + use<'a, T> {
    let (stretches, random) = (events.len().min(most), RandomState::default());
    let instructions = burst.instructions as usize;
    (0..stretches).map(move |index| {
        let stretch =
            &events[index * events.len() / stretches..(index + 1) * events.len() / stretches];
        let chosen = &stretch[random.hash_one(index) as usize % stretch.len()];
        (chosen, scale(period, stretch.len(), instructions))
    })
}

pub(super) struct Accesses {
    /// Whether loads are wanted, and whether stores are.
    wanted: [bool; 2],
    accesses: Vec<Access>,
}

impl Accesses {
    pub fn new(product: Product) -> Self {
        Self {
            wanted: [product != Product::Stores, product != Product::Loads],
            accesses: Vec::new(),
        }
    }
}

impl Observer for Accesses {
    #[inline]
    fn access(&mut self, access: Access) {
        if self.wanted[usize::from(access.store)] {
            self.accesses.push(access);
        }
    }
}

/// A `perf_mem_data_src` in which the level, the snoop and the TLB are "not available".
fn data_source(access: &Access) -> u64 {
    const NOT_AVAILABLE: u64 = 1 << 5 | 1 << 19 | 1 << 26 | 15 << 33 | 1 << 40;
    NOT_AVAILABLE | 2 << u64::from(access.store) | u64::from(access.locked) << 25
}

impl Sampler for Accesses {
    fn clear(&mut self) {
        self.accesses.clear();
    }

    fn write(&mut self, _: u64, burst: &Burst, samples: &mut Samples<'_>) -> u64 {
        samples.fields.misc = Misc::USER | Misc::EXACT_IP;
        for (access, period) in subsample(&self.accesses, MOST_ACCESSES, burst, samples.period) {
            samples.fields.address = access.address;
            samples.fields.data_source = data_source(access);
            samples.push(access.instruction, period);
        }
        0
    }
}

/// The state at a function's first instruction.
struct Call {
    entry: u64,
    return_address: u64,
    general: [Option<u64>; 16],
    vectors: [Option<u128>; 8],
}

#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

impl Call {
    /// By its bit in perf's masks.
    fn register(&self, bit: usize) -> Option<u64> {
        const ENCODINGS: [usize; 8] = [0, 3, 1, 2, 6, 7, 5, 4];
        match bit {
            0..8 => self.general[ENCODINGS[bit]],
            8 => Some(self.entry),
            16..24 => self.general[bit - 8],
            32..48 => self.vectors[(bit - 32) / 2].map(|both| (both >> (64 * (bit % 2))) as u64),
            _ => None,
        }
    }

    fn registers(&self, mask: u64) -> Option<(RegisterAbi, Vec<u64>)> {
        let bits = (0..64).filter(|bit| mask >> bit & 1 != 0);
        let values = bits.map(|bit| self.register(bit).unwrap_or(UNKNOWN_REGISTER));
        Some((RegisterAbi::Bits64, values.collect()))
    }
}

impl Observer for Calls {
    const ACCESSES: bool = false;

    #[inline]
    fn branch(&mut self, branch: Branch, state: &State) {
        if matches!(branch.kind, Kind::Call | Kind::IndirectCall) {
            self.0.push(Call {
                entry: branch.to,
                return_address: branch.next,
                general: std::array::from_fn(|number| state.general(number)),
                vectors: std::array::from_fn(|number| state.vector(number)[0]),
            });
        }
    }
}

impl Sampler for Calls {
    fn clear(&mut self) {
        self.0.clear();
    }

    fn write(&mut self, _: u64, burst: &Burst, samples: &mut Samples<'_>) -> u64 {
        let attr = samples.attr;
        samples.fields.misc = Misc::USER | Misc::EXACT_IP;
        for (call, period) in subsample(&self.0, MOST_CALLS, burst, samples.period) {
            samples.fields.interrupt_registers = call.registers(attr.sample_regs_intr);
            samples.fields.user_registers = call.registers(attr.sample_regs_user);
            samples.fields.user_stack = call.return_address.to_le_bytes().into();
            samples.push(call.entry, period);
        }
        0
    }
}
