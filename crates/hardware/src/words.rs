//! Little-endian 64-bit words and their bit fields.

/// The word at `index`, counted in words. It need not be aligned.
#[inline]
pub fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).map(|word| u64::from_le_bytes(*word))
}

#[inline]
pub const fn bit(word: u64, bit: u32) -> bool {
    (word >> bit) & 1 != 0
}

/// Bits `first` to `last`, inclusive.
#[inline]
pub const fn bits(word: u64, first: u32, last: u32) -> u64 {
    (word << (63 - last)) >> (63 - last + first)
}

/// For fields in which the hardware writes 0 to say that it has nothing.
#[inline]
pub fn nonzero(value: u64) -> Option<u64> {
    (value != 0).then_some(value)
}
