//! A sliding buffer over stored bytes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Bytes that can be read at any offset. Files are read and not mapped, so one that shrinks gives
/// an error and not SIGBUS.
pub trait Storage: Send + Sync {
    fn size(&self) -> io::Result<u64>;

    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// `None`, before anything is allocated, if the section is not all there.
    fn read_section(&self, offset: u64, size: u64) -> io::Result<Option<Vec<u8>>> {
        if offset.saturating_add(size) > self.size()? {
            return Ok(None);
        }
        let mut section = vec![0; size as usize];
        self.fill(&mut section, offset)?;
        Ok(Some(section))
    }
}

impl Storage for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }
}

impl Storage for &[u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut rest = self.get(offset as usize..).unwrap_or_default();
        io::Read::read_exact(&mut rest, buffer)
    }
}

/// Reads a [`Storage`] from front to back.
pub struct Sequential<'s> {
    storage: &'s dyn Storage,
    offset: u64,
}

impl<'s> Sequential<'s> {
    pub fn new(storage: &'s dyn Storage) -> Self {
        Self { storage, offset: 0 }
    }
}

impl io::Read for Sequential<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.storage.size()?.saturating_sub(self.offset).min(buffer.len() as u64);
        self.storage.fill(&mut buffer[..count as usize], self.offset)?;
        self.offset += count;
        Ok(count as usize)
    }
}

/// Small enough to stay in the second-level cache, and several times the largest record.
const CAPACITY: usize = 256 << 10;
const LARGEST_RECORD: usize = u16::MAX as usize;

#[derive(Default)]
pub(super) struct Window {
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// The part of the storage that has not been buffered yet.
    ahead: Range<u64>,
}

impl Window {
    pub fn over(ahead: Range<u64>) -> Self {
        Self { ahead, ..Self::default() }
    }

    pub fn position(&self) -> u64 {
        self.ahead.start - self.unread.len() as u64
    }

    pub fn remaining(&self) -> u64 {
        self.ahead.end - self.position()
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Bytes that were consumed since the last refill.
    pub fn held(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }

    pub fn consume(&mut self, size: usize) -> Range<usize> {
        self.unread.start += size;
        self.unread.start - size..self.unread.start
    }

    pub fn skip(&mut self, size: u64) {
        let buffered = size.min(self.unread.len() as u64);
        self.consume(buffered as usize);
        self.ahead.start += size - buffered;
    }

    /// Afterwards the next record is all in the buffer, unless the storage ends within it.
    pub fn refill(&mut self, storage: &dyn Storage) -> io::Result<()> {
        if self.unread.len() < LARGEST_RECORD && !self.ahead.is_empty() {
            let ahead = self.ahead.clone();
            let added = self.append(|space| {
                let size = (ahead.end - ahead.start).min(space.len() as u64) as usize;
                storage.fill(&mut space[..size], ahead.start).map(|()| size)
            })?;
            self.ahead.start += added as u64;
        }
        Ok(())
    }

    /// Lets `produce` write after the unread bytes, and say how much it wrote.
    pub fn append(
        &mut self,
        produce: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.buffer.is_empty() {
            self.buffer = vec![0; CAPACITY];
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let added = produce(&mut self.buffer[self.unread.end..])?;
        self.unread.end += added;
        Ok(added)
    }
}
