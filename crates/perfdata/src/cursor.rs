//! Bounds-checked reading of integers and strings.

use crate::Malformed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    #[default]
    Little,
    Big,
}

#[derive(Clone, Debug)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    order: ByteOrder,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { rest: bytes, order }
    }

    #[inline]
    pub fn little(bytes: &'a [u8]) -> Self {
        Self::new(bytes, ByteOrder::Little)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8], Malformed> {
        let len = usize::try_from(len).map_err(|_| Malformed)?;
        self.rest.split_off(..len).ok_or(Malformed)
    }

    #[inline]
    fn little_endian<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk::<N>().ok_or(Malformed)?;
        self.rest = rest;
        if self.order == ByteOrder::Big {
            bytes.reverse();
        }
        Ok(bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.little_endian().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.little_endian().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.little_endian().map(i32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.little_endian().map(u64::from_le_bytes)
    }

    /// `count` little-endian words.
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Malformed> {
        self.take(count.checked_mul(8).ok_or(Malformed)?).map(Words::new)
    }

    /// Text up to a NUL, which is consumed, or up to the end.
    pub fn c_string(&mut self) -> &'a [u8] {
        let text = until_nul(self.rest);
        self.rest = self.rest.get(text.len() + 1..).unwrap_or_default();
        text
    }

    /// A header string: its padded length, then the text.
    pub fn string(&mut self) -> Result<String, Malformed> {
        let len = self.u32()?;
        self.take(len.into()).map(text)
    }

    /// A 32-bit count, then that many items. Each item consumes bytes, so a false count ends early.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub(crate) fn text(padded: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(padded)).into_owned()
}

#[inline]
pub(crate) fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes.get(offset..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
}

/// Little-endian 64-bit words inside a record, at any alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<u64> {
        self.0.get(index).map(|word| u64::from_le_bytes(*word))
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + 'a {
        self.0.iter().map(|word| u64::from_le_bytes(*word))
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0.as_flattened()
    }
}
