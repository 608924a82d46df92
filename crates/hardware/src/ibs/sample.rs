//! The registers of one sample.

use core::fmt;

use super::cpu::{self, Caps, Cpu, Traits};
use crate::words::{bits, word};

/// The two halves of IBS, which sample independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Tags a macro-op as it is dispatched.
    Op,
    /// Tags an instruction fetch.
    Fetch,
}

impl Unit {
    /// Linux's name for the PMU: `ibs_op` or `ibs_fetch`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Op => "ibs_op",
            Self::Fetch => "ibs_fetch",
        }
    }
}

/// Why registers are not a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// Registers that every CPU has are missing.
    TooShort,
    /// The control register's enable or valid bit is clear.
    NotValid,
    /// A fetch at address 0, which erratum 1197 makes up.
    Spurious,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::TooShort => "the raw data is too short to hold the IBS registers",
            Self::NotValid => "the IBS control register does not mark the sample as valid",
            Self::Spurious => "the IBS fetch sample is one that this CPU makes up (erratum 1197)",
        })
    }
}

impl core::error::Error for Error {}

const MOST_REGISTERS: usize = 9;

/// One tagged op or fetch.
///
/// Each [`Field`](super::Field) is also a method. It gives `None` if it belongs to the other unit,
/// if the CPU cannot report it, or if it is not valid in this sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Zero from `count` on.
    pub(super) registers: [u64; MOST_REGISTERS],
    count: usize,
    traits: Traits,
}

impl Sample {
    /// Reads what Linux delivers as `PERF_SAMPLE_RAW`, after the size: the caps word, then the
    /// registers as for [`from_registers`](Self::from_registers).
    #[inline]
    pub fn parse(unit: Unit, cpu: Cpu, raw: &[u8]) -> Result<Self, Error> {
        let (caps, bytes) = raw.split_first_chunk().ok_or(Error::TooShort)?;
        let traits = cpu.traits(Caps(u32::from_le_bytes(*caps)), unit);
        Self::new(traits, bytes.len() / 8, |index| word(bytes, index))
    }

    /// Takes the values of the model-specific registers, in Linux's order.
    ///
    /// - Op: control, RIP, data, data 2, data 3, linear address, physical address; then branch
    ///   target and data 4, each only if `caps` has it.
    /// - Fetch: control, linear address, physical address; then extended control if `caps` has it.
    ///
    /// The optional ones may be left off the end, as older kernels do.
    #[inline]
    pub fn from_registers(
        unit: Unit,
        cpu: Cpu,
        caps: Caps,
        registers: &[u64],
    ) -> Result<Self, Error> {
        Self::new(cpu.traits(caps, unit), registers.len(), |index| registers.get(index).copied())
    }

    #[inline]
    fn new(
        traits: Traits,
        count: usize,
        register: impl Fn(usize) -> Option<u64>,
    ) -> Result<Self, Error> {
        let registers = core::array::from_fn(|index| register(index).unwrap_or(0));
        let sample = Self { registers, count: count.min(MOST_REGISTERS), traits };
        let (least, enable_bit) = if sample.has(cpu::OP) { (7, 17) } else { (3, 48) };
        if count < least {
            Err(Error::TooShort)
        } else if bits(registers[0], enable_bit, enable_bit + 1) != 0b11 {
            Err(Error::NotValid)
        } else if sample.has(cpu::FETCH | cpu::MILAN_ERRATA) && registers[1] == 0 {
            Err(Error::Spurious)
        } else {
            Ok(sample)
        }
    }

    /// The unit that took the sample.
    #[inline]
    pub fn unit(&self) -> Unit {
        if self.has(cpu::OP) { Unit::Op } else { Unit::Fetch }
    }

    /// The caps word that came with the sample.
    #[inline]
    pub fn caps(&self) -> Caps {
        Caps(self.traits as u32)
    }

    /// The registers as they were given, invalid bits included.
    #[inline]
    pub fn registers(&self) -> &[u64] {
        &self.registers[..self.count]
    }

    /// The classic "match" rule: whether byte `index` of the [`registers`](Self::registers),
    /// masked, equals `value`. An index past the end fails.
    #[inline]
    pub fn masked_match(&self, index: usize, mask: u8, value: u8) -> bool {
        self.byte(index).is_some_and(|byte| byte & mask == value)
    }

    /// The classic "any set" rule: whether the 16 bits from byte `index` of the
    /// [`registers`](Self::registers) share a set bit with `mask`. An index past the end fails.
    #[inline]
    pub fn any_set(&self, index: usize, mask: u16) -> bool {
        let pair = || Some([self.byte(index)?, self.byte(index + 1)?]);
        pair().is_some_and(|pair| u16::from_le_bytes(pair) & mask != 0)
    }

    #[inline]
    fn byte(&self, index: usize) -> Option<u8> {
        self.registers().get(index / 8).map(|register| register.to_le_bytes()[index % 8])
    }

    #[inline]
    pub(super) fn has(&self, traits: Traits) -> bool {
        self.traits & traits == traits
    }
}
