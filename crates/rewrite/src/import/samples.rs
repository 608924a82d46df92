//! From a PEBS record to the sample that Linux would have made of it.

use std::num::NonZeroU64;

use skidless_hardware::pebs::{Abi, Memory, Record, Registers};
use skidless_perfdata::{
    Attr, AttrFlags, Branch, BranchFilter, BranchFlags, EventType, Misc, RegisterAbi, SampleFields,
    SampleType as S,
};

/// Each XMM register has two bits of a mask, from this one.
const FIRST_XMM: u32 = 32;
/// Every part of a data source marked as not available, and the same for a store.
const UNKNOWN_SOURCE: u64 = 0x1e_0508_0021;
const STORE_SOURCE: u64 = UNKNOWN_SOURCE & !1 | 1 << 2;

/// What the memory words are of, which a record does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accesses {
    /// The load latency event of a big core from Sandy Bridge to Golden Cove.
    Loads,
    Stores,
    /// Only the address and the latency are used.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Decoding {
    pub abi: Abi,
    pub period: u64,
    pub tsc_khz: Option<NonZeroU64>,
    /// If it is not given, a record with a latency is taken for a load.
    pub accesses: Option<Accesses>,
}

impl Decoding {
    /// With the fields that all records have.
    pub(super) fn attr(&self, record: &Record<'_>) -> Attr {
        let mut sample_type = S::IDENTIFIER | S::IP | S::TID | S::PERIOD;
        sample_type.set(S::TIME, record.tsc().is_some());
        Attr {
            kind: EventType::RAW,
            sample_period: self.period,
            sample_type,
            flags: AttrFlags::SAMPLE_ID_ALL,
            precise_ip: if record.eventing_ip().is_some() { 2 } else { 1 },
            ..Attr::default()
        }
    }

    /// Adds the fields that this record fills.
    pub(super) fn widen(&self, attr: &mut Attr, record: &Record<'_>) {
        let memory = record.memory();
        let mask: u64 = self.registers(record).iter().map(|(bit, _)| 1 << bit).sum();
        let has_branches = record.branches().next().is_some();
        let fields = [
            (S::ADDR, memory.is_some_and(|it| it.address.is_some())),
            (S::DATA_SRC, memory.is_some_and(|it| self.source(&it).is_some())),
            (S::WEIGHT_STRUCT, weight(record) != 0),
            (S::TRANSACTION, record.transaction().is_some()),
            (S::BRANCH_STACK, has_branches),
            (S::REGS_INTR, mask != 0),
        ];
        attr.sample_type.extend(fields.into_iter().filter_map(|(field, has)| has.then_some(field)));
        if has_branches {
            attr.branch_sample_type = BranchFilter::ANY;
        }
        // A sample has all of its event's registers or none, so keep those that all records have.
        attr.sample_regs_intr = match (attr.sample_regs_intr, mask) {
            (0, only) | (only, 0) => only,
            (known, mask) => known & mask,
        };
    }

    pub(super) fn sample(&self, record: &Record<'_>, attr: &Attr) -> SampleFields {
        let memory = record.memory();
        let mut registers = self.registers(record);
        registers.retain(|(bit, _)| attr.sample_regs_intr >> bit & 1 == 1);
        let abi = if self.abi == Abi::Bits32 { RegisterAbi::Bits32 } else { RegisterAbi::Bits64 };
        let values = Vec::from_iter(registers.into_iter().map(|(_, value)| value));
        SampleFields {
            misc: if record.eventing_ip().is_some() { Misc::EXACT_IP } else { Misc::default() },
            ip: record.eventing_ip().or(record.next_ip()).unwrap_or(0),
            time: record.tsc().map_or(0, |ticks| self.time(ticks)),
            period: self.period,
            address: memory.and_then(|it| it.address).unwrap_or(0),
            data_source: memory.and_then(|it| self.source(&it)).unwrap_or(UNKNOWN_SOURCE),
            weight: weight(record),
            transaction: record.transaction().map_or(0, |it| it.flags.into()),
            branches: record.branches().map(branch).collect(),
            interrupt_registers: (!values.is_empty()).then_some((abi, values)),
            ..SampleFields::default()
        }
    }

    fn time(&self, ticks: u64) -> u64 {
        let scaled = |khz: NonZeroU64| u128::from(ticks) * 1_000_000 / u128::from(khz.get());
        self.tsc_khz.map_or(ticks, |khz| scaled(khz).try_into().unwrap_or(u64::MAX))
    }

    fn source(&self, memory: &Memory) -> Option<u64> {
        match self.accesses.or(memory.latency.map(|_| Accesses::Loads))? {
            Accesses::Loads => Some(memory.load_data_source()),
            Accesses::Stores => Some(STORE_SOURCE),
            Accesses::Other => None,
        }
    }

    /// Each with its bit in a mask. There was no interrupt to fill the gaps.
    fn registers(&self, record: &Record<'_>) -> Vec<(u32, u64)> {
        if record.next_ip().is_none() && record.xmm(0).is_none() {
            return Vec::new();
        }
        let general = record.overlay(&Registers::new(self.abi));
        let (mask, values) = general.to_sample();
        let bits = (0..FIRST_XMM).filter(|bit| mask >> bit & 1 == 1);
        let xmm = (0..).map_while(|number| record.xmm(number));
        let halves = xmm.flat_map(|value| [value as u64, (value >> 64) as u64]);
        bits.zip(values).chain((FIRST_XMM..).zip(halves)).collect()
    }
}

/// As `PERF_SAMPLE_WEIGHT_STRUCT` packs the three latencies.
fn weight(record: &Record<'_>) -> u64 {
    let memory = record.memory();
    u64::from(memory.and_then(|it| it.latency).unwrap_or(0))
        | u64::from(memory.and_then(|it| it.instruction_latency).unwrap_or(0)) << 32
        | u64::from(record.retire_latency().unwrap_or(0)) << 48
}

fn branch(entry: skidless_hardware::pebs::Branch) -> Branch {
    let prediction = if entry.mispredicted { 0b01 } else { 0b10 };
    let flags = BranchFlags(prediction | u64::from(entry.cycles.unwrap_or(0)) << 4);
    Branch { from: entry.from, to: entry.to, flags }
}
