//! The emulated registers, and which of them are known.

use iced_x86::Mnemonic;

use crate::Registers;
use crate::extension::Extension;
use crate::flags::Flags;
use crate::parts::{
    self, FLOAT_MODE, HIGH_HALVES, LOW_HALVES, NEVER_KNOWN, Parts, VECTOR_STATE, X87_MODE,
};
use crate::slot;

pub type Vector = [u8; 32];

#[derive(Clone, Copy, Debug)]
pub struct Mxcsr(pub u16);

impl Mxcsr {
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
    /// The parts that, if unknown, still hold what the thread had when it stopped.
    pub(crate) unfetched: Parts,
    pub(crate) mxcsr: Mxcsr,
    /// No exception can have been raised that `mxcsr` lacks.
    pub(crate) knows_float_status: bool,
    pub(crate) x87_control: u16,
    /// The YMM registers, and the slots from [`slot::STAGED`].
    pub(crate) vectors: [Vector; 32],
    pub(crate) extension: Extension,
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
            unknown: VECTOR_STATE | NEVER_KNOWN,
            unfetched: VECTOR_STATE,
            mxcsr: Mxcsr(0),
            knows_float_status: true,
            x87_control: 0,
            vectors: [[0; 32]; 32],
            extension: Extension::default(),
            culprits: [Mnemonic::Xsave; 64],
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

    /// The low and high halves of a YMM register. They are unknown until the burst needs them.
    pub fn vector(&self, number: usize) -> [Option<u128>; 2] {
        [(0, LOW_HALVES), (1, HIGH_HALVES)].map(|(half, first)| {
            let bytes = self.vectors[..16].get(number)?.as_chunks().0[half];
            (self.unknown >> first & 1 << number == 0).then_some(u128::from_le_bytes(bytes))
        })
    }

    pub(crate) fn make_unknown(&mut self, parts: Parts, culprit: Mnemonic) {
        self.unknown |= parts;
        self.unfetched &= !parts;
        parts::each(parts).for_each(|part| self.culprits[part] = culprit);
    }

    /// Who is to blame if any of these parts is unknown. An undefined flag is its reader's fault.
    pub(crate) fn culprit(&self, parts: Parts) -> Option<Mnemonic> {
        parts::each(parts & self.unknown & !parts::UNDEFINED).next().map(|part| self.culprits[part])
    }

    /// Fills in the vector state that the burst has not yet written.
    pub(crate) fn restore(&mut self, xsave: Option<&[u8]>) {
        const INITIAL_X87_CONTROL: u16 = 0x37f;
        const MXCSR: usize = 24;
        const XMM: usize = 160;
        const PRESENT: usize = 512;
        const YMM: usize = 576;
        let wanted = std::mem::take(&mut self.unfetched) & self.unknown;
        let Some(xsave) = xsave.filter(|xsave| xsave.len() >= YMM) else {
            return self.extension.restore(&[], 0);
        };
        self.extension.restore(xsave, xsave[PRESENT]);
        for (half, first, offset, component) in [(0, LOW_HALVES, XMM, 2), (16, HIGH_HALVES, YMM, 4)]
        {
            // A component in its initial state is all zeros, whatever its bytes say.
            let saved = if xsave[PRESENT] & component == 0 {
                Some(&[0; 256][..])
            } else {
                xsave.get(offset..offset + 256)
            };
            let Some(saved) = saved else { continue };
            for number in parts::each(wanted >> first & 0xffff) {
                self.vectors[number][half..][..16].copy_from_slice(&saved[16 * number..][..16]);
            }
            self.unknown &= !(wanted & 0xffff << first);
        }
        let word = |offset: usize| u16::from_le_bytes([xsave[offset], xsave[offset + 1]]);
        self.x87_control = if xsave[PRESENT] & 1 == 0 { INITIAL_X87_CONTROL } else { word(0) };
        self.unknown &= !(wanted & (X87_MODE | FLOAT_MODE));
        if wanted & FLOAT_MODE != 0 {
            self.mxcsr = Mxcsr(word(MXCSR));
            if !self.mxcsr.is_modelled() {
                self.make_unknown(FLOAT_MODE, Mnemonic::Ldmxcsr);
            }
        }
    }
}
