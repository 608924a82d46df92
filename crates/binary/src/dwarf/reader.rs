//! Lets gimli read a section page by page. Debug information can be gigabytes long, and a profile
//! needs little of it.

use std::borrow::Cow;

use gimli::{Error, ReaderOffsetId, Result, RunTimeEndian};

use crate::contents::Contents;

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    /// The next bytes, as far as they are in memory.
    loaded: &'a [u8],
    /// The offset in `contents` of the bytes after those, and their number.
    ahead: (usize, usize),
    contents: &'a Contents,
    endian: RunTimeEndian,
}

impl<'a> Reader<'a> {
    /// The range must lie within `contents`.
    pub fn new(contents: &'a Contents, offset: usize, size: usize, endian: RunTimeEndian) -> Self {
        Self { loaded: &[], ahead: (offset, size), contents, endian }
    }

    pub fn bytes(&self) -> Result<&'a [u8]> {
        match self.ahead.1 {
            0 => Ok(self.loaded),
            more => self
                .contents
                .get(self.offset() as u64, (self.loaded.len() + more) as u64)
                .ok_or(Error::Io),
        }
    }

    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes().unwrap_or_default())
    }

    #[inline]
    fn offset(&self) -> usize {
        self.ahead.0 - self.loaded.len()
    }

    fn end_error(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }

    #[cold]
    fn read_across_pages(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            if self.loaded.is_empty() {
                let (offset, size) = self.ahead;
                let page = self
                    .contents
                    .starting_at(offset as u64)
                    .filter(|it| size > 0 && !it.is_empty());
                self.loaded = page.map(|it| &it[..size.min(it.len())]).ok_or(self.end_error())?;
                self.ahead = (offset + self.loaded.len(), size - self.loaded.len());
            }
            let count = std::io::Read::read(&mut self.loaded, buffer)?;
            buffer = &mut buffer[count..];
        }
        Ok(())
    }
}

impl gimli::Reader for Reader<'_> {
    type Endian = RunTimeEndian;
    type Offset = usize;

    #[inline]
    fn endian(&self) -> RunTimeEndian {
        self.endian
    }

    #[inline]
    fn len(&self) -> usize {
        self.loaded.len() + self.ahead.1
    }

    fn empty(&mut self) {
        (self.loaded, self.ahead.1) = (&[], 0);
    }

    #[inline]
    fn truncate(&mut self, len: usize) -> Result<()> {
        if len > self.len() {
            return Err(self.end_error());
        }
        let (offset, kept) = (self.offset(), len.min(self.loaded.len()));
        (self.loaded, self.ahead) = (&self.loaded[..kept], (offset + kept, len - kept));
        Ok(())
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.offset() - base.offset()
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.offset() as u64)
    }

    /// Only gimli's error messages use this.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    #[inline]
    fn find(&self, byte: u8) -> Result<usize> {
        let all = self.offset() as u64..(self.ahead.0 + self.ahead.1) as u64;
        let further = || self.contents.find(byte, all).map(|at| at as usize);
        memchr::memchr(byte, self.loaded).or_else(further).ok_or_else(|| self.end_error())
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        if let Some(rest) = self.loaded.get(len..) {
            self.loaded = rest;
        } else {
            let left = self.len().checked_sub(len).ok_or_else(|| self.end_error())?;
            (self.ahead, self.loaded) = ((self.offset() + len, left), &[]);
        }
        Ok(())
    }

    #[inline]
    fn split(&mut self, len: usize) -> Result<Self> {
        let mut front = *self;
        front.truncate(len)?;
        self.skip(len).map(|()| front)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.bytes().map(Cow::Borrowed)
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        str::from_utf8(self.bytes()?).map(Cow::Borrowed).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.loaded.split_off(..buffer.len()) {
            Some(bytes) => buffer.copy_from_slice(bytes),
            None => self.read_across_pages(buffer)?,
        }
        Ok(())
    }
}

impl std::fmt::Debug for Reader<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Reader at {:#x}", self.offset())
    }
}
