//! A register set that remembers where each value came from.

use super::Record;
use crate::words::word;

/// An x86 register. Its value as an integer is its bit in Linux's register masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
#[rustfmt::skip]
pub enum Register {
    Ax, Bx, Cx, Dx, Si, Di, Bp, Sp, Ip, Flags, Cs, Ss, Ds, Es, Fs, Gs,
    R8, R9, R10, R11, R12, R13, R14, R15,
}

use Register::*;

const SEGMENTS: [Register; 6] = [Cs, Ss, Ds, Es, Fs, Gs];
const FIXED_ORDER: [Register; 10] = [Flags, Ip, Ax, Bx, Cx, Dx, Si, Di, Bp, Sp];
const ADAPTIVE_ORDER: [Register; 10] = [Flags, Ip, Ax, Cx, Dx, Bx, Sp, Bp, Si, Di];
const NUMBERED: [Register; 8] = [R8, R9, R10, R11, R12, R13, R14, R15];
const COUNT: usize = FIXED_ORDER.len() + SEGMENTS.len() + NUMBERED.len();

/// The mode that the sampled code ran in. A record is 64-bit either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Abi {
    /// Registers have 32 bits, and there are no `r8` to `r15`.
    Bits32,
    /// Long mode.
    Bits64,
}

/// When a register was captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// By PEBS, just after the sampled instruction.
    Record,
    /// At the interrupt, any number of instructions later.
    Interrupt,
}

/// The registers that are known for a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    abi: Abi,
    values: [u64; COUNT],
    origins: [Option<Origin>; COUNT],
}

impl Registers {
    /// A set in which nothing is known.
    pub const fn new(abi: Abi) -> Self {
        Self { abi, values: [0; COUNT], origins: [None; COUNT] }
    }

    /// The mode that it was made for.
    pub fn abi(&self) -> Abi {
        self.abi
    }

    /// Notes a register's value at the interrupt. What the ABI has no room for is left out.
    pub fn set(&mut self, register: Register, value: u64) {
        self.put(register, value, Origin::Interrupt);
    }

    /// A register's value.
    pub fn get(&self, register: Register) -> Option<u64> {
        self.origin(register).map(|_| self.values[register as usize])
    }

    /// When a register was captured.
    pub fn origin(&self, register: Register) -> Option<Origin> {
        self.origins[register as usize]
    }

    /// The known registers as a Linux sample has them: a mask, and a value for each of its bits.
    pub fn to_sample(&self) -> (u64, impl Iterator<Item = u64> + use<'_>) {
        let known = (0..COUNT).filter(|&bit| self.origins[bit].is_some());
        (known.clone().map(|bit| 1 << bit).sum(), known.map(|bit| self.values[bit]))
    }

    fn put(&mut self, register: Register, value: u64, origin: Origin) {
        self.values[register as usize] = match self.abi {
            Abi::Bits32 if NUMBERED.contains(&register) => return,
            Abi::Bits32 => u64::from(value as u32),
            Abi::Bits64 => value,
        };
        self.origins[register as usize] = Some(origin);
    }
}

impl Record<'_> {
    /// Lays the record's registers over the interrupt's, which stay where the record has none:
    /// always the segment registers, and all but the IP if it lacks the register group.
    ///
    /// The IP becomes the [`eventing_ip`](Self::eventing_ip), or before format 2 the
    /// [`next_ip`](Self::next_ip). The others show the state after the instruction, so a load may
    /// have overwritten its own address. Do not unwind the interrupt's stack from them.
    pub fn overlay(&self, interrupt: &Registers) -> Registers {
        let mut registers = *interrupt;
        let order = if self.is_adaptive() { ADAPTIVE_ORDER } else { FIXED_ORDER };
        let words = self.register_words().unwrap_or_default();
        let values = (0..).map_while(|index| word(words, index));
        let captured = order.into_iter().chain(NUMBERED).zip(values);
        for (register, value) in captured.chain(self.eventing_ip().map(|ip| (Ip, ip))) {
            registers.put(register, value, Origin::Record);
        }
        registers
    }
}
