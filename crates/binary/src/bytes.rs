//! The contents of a file, or of a part of one, shared without copying.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use rustix::fs::{Mode, OFlags};

enum Storage {
    Mapped(Mmap),
    Heap(Vec<u8>),
}

#[derive(Clone)]
pub(crate) struct Bytes {
    storage: Arc<Storage>,
    range: Range<usize>,
}

/// Opens `path` unless it is a FIFO, a device or the like, where opening can block or have effects.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let irregular = || io::Error::other("not a regular file");
    if !path.metadata()?.is_file() {
        return Err(irregular());
    }
    // The file may be swapped after that check, so do not wait, and look again.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
}

impl Bytes {
    pub fn map(path: &Path) -> io::Result<Self> {
        Self::map_file(&open_regular(path)?)
    }

    pub fn map_file(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() == 0 {
            return Ok(Vec::new().into());
        }
        // SAFETY: the mapping is read-only and every access checks its bounds. Linkers and package
        // managers replace a binary rather than write into it, so the bytes stay as they are.
        #[allow(unsafe_code)]
        let mapped = unsafe { Mmap::map(file)? };
        Ok(Self { range: 0..mapped.len(), storage: Arc::new(Storage::Mapped(mapped)) })
    }

    /// Like [`Self::map`], but also for files of `/proc` and `/sys`, whose size says nothing.
    pub fn map_or_read(path: &Path) -> io::Result<Self> {
        let mut file = open_regular(path)?;
        if let Ok(mapped) = Self::map_file(&file)
            && !mapped.is_empty()
        {
            return Ok(mapped);
        }
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        Ok(contents.into())
    }

    pub fn part(&self, offset: u64, size: u64) -> Option<Self> {
        let size = slice(self, offset, size)?.len();
        let start = self.range.start + offset as usize;
        Some(Self { storage: self.storage.clone(), range: start..start + size })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(contents: Vec<u8>) -> Self {
        Self { range: 0..contents.len(), storage: Arc::new(Storage::Heap(contents)) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let whole: &[u8] = match &*self.storage {
            Storage::Mapped(mapped) => mapped,
            Storage::Heap(contents) => contents,
        };
        &whole[self.range.clone()]
    }
}

/// Slices by numbers that come from a file.
pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The lines of `text` that are whole: a writer may be in the middle of the last.
pub(crate) fn whole_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}

/// Splits a hexadecimal number and the space after it off the front of `text`.
pub(crate) fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.strip_prefix(b"0x").unwrap_or(text);
    let mut number = 0;
    for (length, &byte) in text.iter().take(17).enumerate() {
        match HEX_DIGITS[usize::from(byte)] {
            digit @ 0..16 => number = number << 4 | u64::from(digit),
            _ => return (byte == b' ' && length > 0).then(|| (number, &text[length + 1..])),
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
