//! The registers that AVX-512 adds. Few instructions touch them, so they are not among the
//! [`Parts`](crate::parts::Parts) that every block checks.

use iced_x86::{InstructionInfo, Mnemonic, OpAccess, Register};

use crate::{Culprit, parts};

pub type Zmm = [u64; 8];

/// A bit for the upper half of each of zmm0 to zmm15, for each later one, and for each mask.
pub type Added = u64;

pub const MASKS: usize = 32;
pub const ALL: Added = (1 << (MASKS + 8)) - 1;

#[derive(Clone, Debug)]
pub struct Extension {
    /// One for each bit of [`Added`]. A mask is its first word.
    pub registers: [Zmm; MASKS + 8],
    pub unknown: Added,
    /// The registers whose upper half a VEX instruction has cleared since [`Self::settle`].
    pub cleared: u32,
    pub culprits: [Mnemonic; MASKS + 8],
}

impl Default for Extension {
    fn default() -> Self {
        Self {
            registers: [[0; 8]; _],
            unknown: ALL,
            cleared: 0,
            culprits: [Culprit::VECTOR_REGISTER.0; _],
        }
    }
}

impl Extension {
    /// Comes before any use of the registers, or of what is known of them.
    pub fn settle(&mut self) {
        let cleared = Added::from(std::mem::take(&mut self.cleared) as u16);
        parts::each(cleared).for_each(|part| self.registers[part] = [0; 8]);
        self.unknown &= !cleared;
    }

    pub fn culprit(&self, added: Added) -> Option<Mnemonic> {
        parts::each(added & self.unknown).next().map(|part| self.culprits[part])
    }

    pub fn make_unknown(&mut self, added: Added, culprit: Mnemonic) {
        self.settle();
        self.unknown |= added;
        parts::each(added).for_each(|part| self.culprits[part] = culprit);
    }
}

pub fn of_register(register: Register) -> Added {
    if register.is_k() {
        1 << (MASKS + register.number())
    } else {
        let is_added =
            register.is_zmm() || register.is_vector_register() && register.number() >= 16;
        if is_added { 1 << register.number() } else { 0 }
    }
}

/// What an instruction reads, and what it writes. What a write may leave in place counts as read.
pub fn flow(info: &InstructionInfo) -> (Added, Added) {
    let unless = |ignored: &[OpAccess]| {
        let used = info.used_registers().iter().filter(|used| !ignored.contains(&used.access()));
        used.fold(0, |added, used| added | of_register(used.register()))
    };
    (unless(&[OpAccess::Write]), unless(&[OpAccess::Read, OpAccess::CondRead]))
}
