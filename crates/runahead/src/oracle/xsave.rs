//! The vector registers of the real processor, so that the emulator can be compared on them.

use std::sync::LazyLock;

use crate::State;
use crate::extension::{ALL, MASKS};
use crate::parts::{self, FLOAT_MODE, VECTORS};
use crate::state::{INITIAL_X87_CONTROL, Mxcsr};

/// Up to the end of AVX-512's registers.
pub const XSAVE_SIZE: usize = 2688;

/// Where each added register lies in XSAVE's standard format, which differs between vendors.
pub struct Saved {
    pub offset: usize,
    /// Its component's bit in the header.
    pub component: u8,
    /// The words of `Extension::registers` that it fills.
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
fn component_start(component: u32) -> usize {
    if is_x86_feature_detected!("avx512f") {
        return std::arch::x86_64::__cpuid_count(0xd, component).ebx as usize;
    }
    0
}

/// Gives `state` the modes and registers of `xsave`.
pub fn restore(state: &mut State, xsave: &[u8]) {
    const MXCSR: usize = 24;
    const XMM: usize = 160;
    const PRESENT: usize = 512;
    const YMM: usize = 576;
    let word = |offset: usize| u16::from_le_bytes([xsave[offset], xsave[offset + 1]]);
    // A component in its initial state is all zeros, whatever its bytes say.
    let has = |component: u8| xsave[PRESENT] & component != 0;
    state.x87_control = if has(1) { word(0) } else { INITIAL_X87_CONTROL };
    (state.mxcsr, state.knows_float_status) = (Mxcsr(word(MXCSR)), true);
    state.is_mode_assumed = false;
    if !state.mxcsr.is_modelled() {
        state.make_unknown(FLOAT_MODE, iced_x86::Mnemonic::Ldmxcsr);
    }
    for (half, offset, _) in [(0, XMM, 2), (16, YMM, 4)].into_iter().filter(|it| has(it.2)) {
        for (vector, saved) in state.vectors[..16].iter_mut().zip(xsave[offset..].chunks(16)) {
            vector[half..][..16].copy_from_slice(saved);
        }
    }
    state.unknown &= !VECTORS;
    for part in parts::each(ALL) {
        let Some(Saved { offset, component, words }) = Saved::of(part) else { continue };
        let saved = xsave[offset..].as_chunks().0.iter().filter(|_| has(component));
        for (word, &bytes) in state.extension.registers[part][words].iter_mut().zip(saved) {
            *word = u64::from_le_bytes(bytes);
        }
        state.extension.unknown &= !(1 << part);
    }
}

/// Spoils all but the first `bytes` of each vector register.
pub fn hide(state: &mut State, bytes: usize) {
    state.unknown |= VECTORS;
    state.extension.unknown |= (1 << MASKS) - 1;
    state.partly_known.fill((1 << bytes) - 1);
    state.vectors.iter_mut().flat_map(|vector| &mut vector[bytes..]).for_each(|it| *it ^= 0x5a);
    let spoiled =
        |word: usize| if 8 * word < bytes { u64::MAX << (8 * bytes - 1) << 1 } else { u64::MAX };
    for register in &mut state.extension.registers[..MASKS] {
        register.iter_mut().zip(0..).for_each(|(it, word)| *it ^= spoiled(word));
    }
}
