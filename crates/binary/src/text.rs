//! Taking lists of symbols and string tables apart.

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The lines of `text`, without the blanks and carriage returns around them.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (text, mut start) = (text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), 0);
    memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line.trim_ascii()
    })
}

/// Splits a hexadecimal number and the blanks after it off the front of `text`.
#[inline]
pub(crate) fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.strip_prefix(b"0x").unwrap_or(text);
    let mut number = 0;
    for (length, &byte) in text.iter().take(17).enumerate() {
        match HEX_DIGITS[usize::from(byte)] {
            digit @ 0..16 => number = number << 4 | u64::from(digit),
            _ if length == 0 || !byte.is_ascii_whitespace() => break,
            _ => return Some((number, text[length + 1..].trim_ascii_start())),
        }
    }
    None
}

/// A table, because `from_str_radix` would be the largest cost in reading kallsyms.
const HEX_DIGITS: [u8; 256] = {
    let mut digits = [u8::MAX; 256];
    let mut byte = 0;
    while byte < digits.len() {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            digits[byte] = digit as u8;
        }
        byte += 1;
    }
    digits
};
