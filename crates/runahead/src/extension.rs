//! The registers that AVX-512 adds. Few instructions touch them, so they are not among the
//! [`Parts`](crate::parts::Parts) that every block checks.

use std::sync::LazyLock;

use iced_x86::{InstructionInfo, Mnemonic, OpAccess, Register};

use crate::parts;

pub type Zmm = [u64; 8];

/// A bit for the upper half of each of zmm0 to zmm15, for each later one, and for each mask.
pub type Added = u64;

pub const MASKS: usize = 32;
pub const ALL: Added = (1 << (MASKS + 8)) - 1;

/// Where each added register lies in XSAVE's standard format, which differs between vendors.
pub struct Saved {
    pub offset: usize,
    /// Its component's bit in the header.
    pub component: u8,
    /// The words of [`Extension::registers`] that it fills.
    pub words: std::ops::Range<usize>,
}

impl Saved {
    pub fn of(part: usize) -> Option<Self> {
        static STARTS: LazyLock<[usize; 3]> = LazyLock::new(|| [5, 6, 7].map(component_start));
        let (component, offset, words) = match part {
            0..16 => (6, 32 * part, 4..8),
            16..MASKS => (7, 64 * (part - 16), 0..8),
            _ => (5, 8 * (part - MASKS), 0..1),
        };
        let start = STARTS[component - 5];
        (start != 0).then_some(Self { offset: start + offset, component: 1 << component, words })
    }
}

/// Zero if this processor lacks the component.
fn component_start(_component: u32) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return std::arch::x86_64::__cpuid_count(0xd, _component).ebx as usize;
    }
    0
}

#[derive(Clone, Debug)]
pub struct Extension {
    /// One for each bit of [`Added`]. A mask is its first word.
    pub registers: [Zmm; MASKS + 8],
    pub unknown: Added,
    /// Those that, if unknown, still hold what the thread had when it stopped.
    unfetched: Added,
    /// The registers whose upper half a VEX instruction has cleared since [`Self::settle`].
    pub cleared: u32,
    pub culprits: [Mnemonic; MASKS + 8],
}

impl Default for Extension {
    fn default() -> Self {
        Self {
            registers: [[0; 8]; _],
            unknown: ALL,
            unfetched: ALL,
            cleared: 0,
            culprits: [Mnemonic::Xsave; _],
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

    pub fn lacks_fetch(&self, added: Added) -> bool {
        added & self.unknown & self.unfetched != 0
    }

    pub fn culprit(&self, added: Added) -> Option<Mnemonic> {
        parts::each(added & self.unknown).next().map(|part| self.culprits[part])
    }

    pub fn make_unknown(&mut self, added: Added, culprit: Mnemonic) {
        self.settle();
        self.unknown |= added;
        self.unfetched &= !added;
        parts::each(added).for_each(|part| self.culprits[part] = culprit);
    }

    /// Fills in the registers that the burst has not yet written. `present` is the header's first byte.
    pub fn restore(&mut self, xsave: &[u8], present: u8) {
        self.settle();
        for part in parts::each(std::mem::take(&mut self.unfetched) & self.unknown) {
            let Some(Saved { offset, component, words }) = Saved::of(part) else { continue };
            let Some(bytes) = xsave.get(offset..offset + 8 * words.len()) else { continue };
            for (word, &bytes) in self.registers[part][words].iter_mut().zip(bytes.as_chunks().0) {
                *word = if present & component == 0 { 0 } else { u64::from_le_bytes(bytes) };
            }
            self.unknown &= !(1 << part);
        }
    }
}

fn of_register(register: Register) -> Added {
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
