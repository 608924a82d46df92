//! The bytes of a binary, read when they are first needed and then kept.
//!
//! `object::ReadCache` does the same, but for one thread only.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use crate::file::{StableFile, open_regular};

const PAGE: u64 = 16 << 10;

pub(crate) enum Contents {
    Memory(Vec<u8>),
    File(StableFile, OnceLock<Box<Cache>>),
}

#[derive(Default)]
pub(crate) struct Cache {
    pages: Box<[OnceLock<Option<Vec<u8>>>]>,
    /// Ranges that cross pages, by their offset and size, as indexes into `spans`.
    span_numbers: Mutex<HashMap<(u64, u64), usize>>,
    spans: boxcar::Vec<OnceLock<Option<Vec<u8>>>>,
}

impl Contents {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self::File(StableFile::new(open_regular(path)?, Some(path), false)?, OnceLock::new()))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(file, _) => file.size(),
        }
    }

    pub fn has_changed(&self) -> bool {
        matches!(self, Self::File(file, _) if file.has_failed())
    }

    /// Frees what has been read so far.
    pub fn forget(&mut self) {
        if let Self::File(_, cache) = self {
            cache.take();
        }
    }

    /// A copy, which is not kept.
    pub fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let Self::File(file, _) = self else { return self.get(offset, size).map(<[u8]>::to_vec) };
        offset.checked_add(size).filter(|&end| end <= file.size())?;
        // A sparse file can be larger than the memory.
        Vec::<u8>::new().try_reserve_exact(usize::try_from(size).ok()?).ok()?;
        let mut bytes = vec![0; size as usize];
        file.fill(&mut bytes, offset).ok().map(|()| bytes)
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        (0..self.size()).step_by(4 * PAGE as usize).try_for_each(|offset| {
            let part = self.read(offset, (self.size() - offset).min(4 * PAGE));
            out.write_all(&part.ok_or_else(|| io::Error::other("the file changed meanwhile"))?)
        })
    }

    pub fn get(&self, offset: u64, size: u64) -> Option<&[u8]> {
        let Some(cache) = self.cache().filter(|_| size > PAGE - offset % PAGE) else {
            return self.starting_at(offset)?.get(..usize::try_from(size).ok()?);
        };
        let mut numbers = cache.span_numbers.lock().unwrap_or_else(PoisonError::into_inner);
        let number =
            *numbers.entry((offset, size)).or_insert_with(|| cache.spans.push(OnceLock::new()));
        drop(numbers);
        cache.spans[number].get_or_init(|| self.read(offset, size)).as_deref()
    }

    /// As many bytes from `offset` on as lie together in memory.
    pub fn starting_at(&self, offset: u64) -> Option<&[u8]> {
        if let Self::Memory(bytes) = self {
            return bytes.get(usize::try_from(offset).ok()?..);
        }
        let start = offset - offset % PAGE;
        let page = self.cache()?.pages.get(usize::try_from(offset / PAGE).ok()?)?;
        let page = page.get_or_init(|| self.read(start, PAGE.min(self.size() - start)));
        page.as_ref()?.get((offset - start) as usize..)
    }

    /// How far into `range` the first `byte` is.
    pub fn find(&self, byte: u8, range: Range<u64>) -> Option<u64> {
        let mut offset = range.start;
        while offset < range.end {
            let bytes = self.starting_at(offset).filter(|bytes| !bytes.is_empty())?;
            if let Some(found) = memchr::memchr(byte, bytes).map(|at| offset + at as u64) {
                return (found < range.end).then_some(found - range.start);
            }
            offset += bytes.len() as u64;
        }
        None
    }

    fn cache(&self) -> Option<&Cache> {
        let Self::File(file, cache) = self else { return None };
        // The list of pages is bounded, at the cost of what lies beyond 64 GiB.
        let pages = || (0..=file.size().min(64 << 30) / PAGE).map(|_| OnceLock::new()).collect();
        Some(cache.get_or_init(|| Box::new(Cache { pages: pages(), ..Cache::default() })))
    }
}

impl<'a> object::ReadRef<'a> for &'a Contents {
    fn len(self) -> Result<u64, ()> {
        Ok(self.size())
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size == 0 { Ok(&[]) } else { self.get(offset, size).ok_or(()) }
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.read_bytes_at(range.start, self.find(delimiter, range).ok_or(())?)
    }
}
