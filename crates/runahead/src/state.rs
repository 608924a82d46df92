//! The emulated registers, and which of them are known.

use iced_x86::Mnemonic;

use crate::bounds::Bounded;
use crate::extension::Extension;
use crate::flags::Flags;
use crate::partial::Bytes;
use crate::parts::{self, HIGH_HALVES, LOW_HALVES, NEVER_KNOWN, Parts, VECTORS};
use crate::{Culprit, Registers, slot};

pub type Vector = [u8; 32];

pub const INITIAL_X87_CONTROL: u16 = 0x37f;

/// What a burst has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub instructions: u32,
    /// What repeated string instructions have written.
    pub bytes: u32,
    pub pages: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Mxcsr(pub u16);

impl Mxcsr {
    pub const INITIAL: Self = Self(0x1f80);

    /// Rounds to nearest, and masks all exceptions.
    pub fn is_modelled(self) -> bool {
        self.0 & 0x7f80 == 0x1f80
    }

    /// Treats subnormal inputs or results as zero.
    pub fn flushes(self) -> bool {
        self.0 & 0x8040 != 0
    }

    /// Some earlier result was rounded.
    pub fn is_inexact(self) -> bool {
        self.0 & 0x20 != 0
    }
}

/// The registers at one point of a burst. What is unknown there is `None`.
#[derive(Clone, Debug)]
pub struct State {
    /// The general registers, and the rest of [`slot`].
    pub(crate) slots: [u64; 32],
    pub(crate) rip: u64,
    pub(crate) flags: Flags,
    pub(crate) unknown: Parts,
    pub(crate) mxcsr: Mxcsr,
    /// No exception can have been raised that `mxcsr` lacks.
    pub(crate) knows_float_status: bool,
    /// No sample holds the floating-point modes, so a burst starts with those of the ABI. Since
    /// `-ffast-math` flushes subnormals, results that this would change are unknown.
    pub(crate) is_mode_assumed: bool,
    pub(crate) x87_control: u16,
    /// Without it, the clock is unknown.
    pub(crate) bounded: Option<Bounded>,
    pub(crate) work: Work,
    /// The YMM registers, and the slots from [`slot::STAGED`].
    pub(crate) vectors: [Vector; 32],
    pub(crate) extension: Extension,
    /// For each vector register, the bytes that are right although it is unknown as a whole.
    pub(crate) partly_known: [Bytes; 32],
    /// For each unknown part, the instruction that is to blame.
    pub(crate) culprits: [Mnemonic; 64],
}

impl State {
    pub(crate) fn new(registers: &Registers) -> Self {
        let mut slots = [0; 32];
        slots[..16].copy_from_slice(&registers.general);
        slots[usize::from(slot::FS)] = registers.fs_base;
        slots[usize::from(slot::GS)] = registers.gs_base;
        Self {
            slots,
            rip: registers.rip,
            flags: Flags::from_rflags(registers.rflags),
            unknown: VECTORS | NEVER_KNOWN,
            mxcsr: Mxcsr::INITIAL,
            knows_float_status: false,
            is_mode_assumed: true,
            x87_control: INITIAL_X87_CONTROL,
            bounded: None,
            work: Work::default(),
            vectors: [[0; 32]; 32],
            extension: Extension::default(),
            partly_known: [0; 32],
            culprits: [Culprit::VECTOR_REGISTER.0; 64],
        }
    }

    /// The next instruction's address.
    pub fn rip(&self) -> u64 {
        self.rip
    }

    /// A general register, numbered as in [`Registers::general`].
    pub fn general(&self, number: usize) -> Option<u64> {
        (number < 16 && self.unknown & 1 << number == 0).then(|| self.slots[number])
    }

    /// The System V integer arguments: rdi, rsi, rdx, rcx, r8, r9.
    pub fn arguments(&self) -> [Option<u64>; 6] {
        [7, 6, 2, 1, 8, 9].map(|number| self.general(number))
    }

    /// The low and high halves of a YMM register. They are unknown until the burst writes them.
    pub fn vector(&self, number: usize) -> [Option<u128>; 2] {
        [(0, LOW_HALVES), (1, HIGH_HALVES)].map(|(half, first)| {
            let bytes = self.vectors[..16].get(number)?.as_chunks().0[half];
            (self.unknown >> first & 1 << number == 0).then_some(u128::from_le_bytes(bytes))
        })
    }

    pub(crate) fn make_unknown(&mut self, parts: Parts, culprit: Mnemonic) {
        self.unknown |= parts;
        parts::each(parts).for_each(|part| self.culprits[part] = culprit);
    }

    /// Who is to blame if any of these parts is unknown. An undefined flag is its reader's fault.
    pub(crate) fn culprit(&self, parts: Parts) -> Option<Mnemonic> {
        parts::each(parts & self.unknown & !parts::UNDEFINED).next().map(|part| self.culprits[part])
    }
}
