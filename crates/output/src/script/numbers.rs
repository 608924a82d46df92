//! Appending numbers and text. `write!` would cost more than all the rest of a sample.

use std::fmt;
use std::io::Write;

use crate::escape;

pub(super) trait Append {
    fn text(&mut self, text: &str);
    /// The first `len` bytes of `source`. It is quickest if they are few and more follow them.
    fn start_of(&mut self, source: &[u8], len: usize);
    /// Text from a recording.
    fn escaped(&mut self, bytes: &[u8]);
    fn blanks(&mut self, count: usize);
    fn right(&mut self, text: &str, width: usize);
    fn decimal(&mut self, number: impl itoa::Integer, width: usize);
    /// [`Self::decimal`] for what every line has.
    fn unsigned(&mut self, number: u64, width: usize);
    /// The last `digits` digits, at most 9, with leading zeros.
    fn fraction(&mut self, number: u32, digits: usize);
    fn hex(&mut self, number: u64);
    /// Right-aligned in 16 columns.
    fn wide_hex(&mut self, number: u64);
    /// For what is rare, or done once and kept.
    fn format(&mut self, arguments: fmt::Arguments<'_>);
}

const SHORT: usize = 64;

/// Text that many lines repeat, with what it was spelled from.
#[derive(Clone)]
pub(super) struct Repeated<K> {
    key: Option<K>,
    /// With spare bytes after `len`, for [`Append::start_of`].
    text: Vec<u8>,
    len: usize,
}

impl<K: PartialEq> Repeated<K> {
    pub const NONE: Self = Self { key: None, text: Vec::new(), len: 0 };

    /// Calls `spell` unless `key` is the same as the last time.
    #[inline(always)]
    pub fn append(&mut self, key: K, spell: impl FnOnce(&mut Vec<u8>), out: &mut Vec<u8>) {
        if self.key.as_ref() != Some(&key) {
            self.text.clear();
            spell(&mut self.text);
            (self.key, self.len) = (Some(key), self.text.len());
            self.text.extend_from_slice(&[0; SHORT]);
        }
        out.start_of(&self.text, self.len);
    }
}

/// A byte for each digit, the most significant first.
#[inline]
fn eight_hex_digits(number: u32) -> u64 {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let mut spread = u64::from(number);
    spread = (spread | spread << 16) & 0x0000_ffff_0000_ffff;
    spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
    spread = (spread | spread << 4) & (15 * ONES);
    let letters = ((spread + 6 * ONES) >> 4) & ONES;
    spread + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'9' - 1)
}

const EIGHT_DIGITS: u32 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A byte for each digit's value, the most significant in the lowest. Each step halves the groups
/// of digits, by a multiplication that divides all of them at once.
#[inline]
fn eight_decimal_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let upper = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = upper | (fours - 100 * upper) << 16;
    let upper = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    upper | (twos - 10 * upper) << 8
}

#[inline]
fn hex_digits(number: u64) -> u128 {
    u128::from(eight_hex_digits((number >> 32) as u32)) << 64
        | u128::from(eight_hex_digits(number as u32))
}

#[inline]
fn leading_zero_digits(number: u64) -> u32 {
    (number | 1).leading_zeros() / 4
}

impl Append for Vec<u8> {
    #[inline]
    fn text(&mut self, text: &str) {
        self.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    fn start_of(&mut self, source: &[u8], len: usize) {
        // A copy of fixed size, and a cut, are faster than a call that copies the right size.
        match source.first_chunk::<SHORT>().filter(|_| len <= SHORT) {
            Some(chunk) => {
                self.extend_from_slice(chunk);
                self.truncate(self.len() - (SHORT - len));
            }
            None => self.extend_from_slice(&source[..len]),
        }
    }

    fn escaped(&mut self, bytes: &[u8]) {
        self.text(&escape::bytes_for_terminal(bytes));
    }

    #[inline]
    fn blanks(&mut self, count: usize) {
        self.resize(self.len() + count, b' ');
    }

    #[inline]
    fn right(&mut self, text: &str, width: usize) {
        self.blanks(width.saturating_sub(text.len()));
        self.text(text);
    }

    #[inline]
    fn decimal(&mut self, number: impl itoa::Integer, width: usize) {
        self.right(itoa::Buffer::new().format(number), width);
    }

    #[inline]
    fn unsigned(&mut self, number: u64, width: usize) {
        if number >= EIGHT_DIGITS.into() || width > 16 {
            return self.decimal(number, width);
        }
        let digits = eight_decimal_digits(number as u32);
        let zeros = (digits | 1 << 56).trailing_zeros() / 8;
        let text =
            u128::from_le_bytes([b' '; 16]) | u128::from(digits | ZEROS << (8 * zeros)) << 64;
        let spare = 16 - width.max(8 - zeros as usize);
        self.extend_from_slice(&(text >> (8 * spare)).to_le_bytes());
        self.truncate(self.len() - spare);
    }

    #[inline]
    fn fraction(&mut self, number: u32, digits: usize) {
        if digits == 9 {
            self.push(b'0' + (number / EIGHT_DIGITS % 10) as u8);
        }
        let (text, spare) =
            (eight_decimal_digits(number % EIGHT_DIGITS) | ZEROS, 8 - digits.clamp(1, 8));
        self.extend_from_slice(&(text >> (8 * spare)).to_le_bytes());
        self.truncate(self.len() - spare);
    }

    #[inline]
    fn hex(&mut self, number: u64) {
        let zeros = leading_zero_digits(number);
        self.extend_from_slice(&hex_digits(number << (4 * zeros)).to_be_bytes());
        self.truncate(self.len() - zeros as usize);
    }

    #[inline]
    fn wide_hex(&mut self, number: u64) {
        let zero_to_blank = u128::from_be_bytes([b'0' ^ b' '; 16]);
        let leading = !(u128::MAX >> (8 * leading_zero_digits(number)));
        self.extend_from_slice(&(hex_digits(number) ^ (zero_to_blank & leading)).to_be_bytes());
    }

    fn format(&mut self, arguments: fmt::Arguments<'_>) {
        // Writing to a vector cannot fail.
        let _ = self.write_fmt(arguments);
    }
}

/// C's `%#x`, which gives zero no prefix.
pub(super) fn c_hex(number: u64) -> String {
    if number == 0 { "0".into() } else { format!("{number:#x}") }
}

pub fn hex_bytes(bytes: &[u8], separator: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelled_as_the_standard_library_spells_them() {
        let patterns = [u64::MAX, 0x0123_4567_89ab_cdef, 0xa09f_0000_9a00_0001, 1 << 63];
        for number in (0..64).flat_map(|shift| patterns.map(|pattern| pattern >> shift)) {
            let mut out = Vec::new();
            out.hex(number);
            out.wide_hex(number);
            out.unsigned(number, 10);
            out.unsigned(number, 0);
            out.fraction(number as u32, 6);
            out.fraction(number as u32, 9);
            let (low, nine) = (number as u32 % 1_000_000, number as u32 % 1_000_000_000);
            assert_eq!(
                out,
                format!("{number:x}{number:16x}{number:10}{number}{low:06}{nine:09}").as_bytes()
            );
        }
    }
}
