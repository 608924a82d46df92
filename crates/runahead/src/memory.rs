//! A burst's private copy of the pages that it touches. Stores go to the copy.

use std::ops::Range;

use hashbrown::HashMap;
use iced_x86::Mnemonic;

use crate::copies::Copies;
use crate::{Culprit, End, PAGE_SIZE, Page, Source, UNKNOWN_BASE};

const MOST_PAGES: usize = 512;
const TLB_ENTRIES: usize = 256;
const KNOWN: Mnemonic = Mnemonic::INVALID;

pub fn page_of(address: u64) -> u64 {
    address & !(PAGE_SIZE as u64 - 1)
}

/// Whether this is an offset from [`UNKNOWN_BASE`].
pub fn has_unknown_base(address: u64) -> bool {
    address.abs_diff(UNKNOWN_BASE) < 1 << 48
}

/// Leads to a page without unknown bytes.
#[derive(Clone, Copy)]
struct TlbEntry {
    /// The page, for reading and for writing.
    pages: [u64; 2],
    /// From an address to its byte in `Memory::copies`.
    distance: u64,
}

/// No page starts at an odd address.
const NO_PAGE: u64 = 1;
const NO_ENTRY: TlbEntry = TlbEntry { pages: [NO_PAGE; 2], distance: 0 };

struct Frame {
    page: u64,
    /// Which of `Memory::originals` is the page as it was read, once it may have been stored to.
    original: Option<usize>,
    /// Which of `Memory::culprits` describes this page, if it has held unknown bytes.
    culprits: Option<usize>,
}

pub struct Memory {
    tlb: [TlbEntry; TLB_ENTRIES],
    /// One for each frame. Those beyond are left from earlier bursts, to be used again.
    copies: Copies,
    most_pages: usize,
    originals: Vec<Page>,
    frames: Vec<Frame>,
    frame_of_page: HashMap<u64, usize>,
    /// For each byte, who made it unknown.
    culprits: Vec<[Mnemonic; PAGE_SIZE]>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            tlb: [NO_ENTRY; TLB_ENTRIES],
            most_pages: MOST_PAGES,
            copies: Copies::default(),
            originals: Vec::new(),
            frames: Vec::new(),
            frame_of_page: HashMap::new(),
            culprits: Vec::new(),
        }
    }
}

fn tlb_index(address: u64) -> usize {
    (address / PAGE_SIZE as u64) as usize % TLB_ENTRIES
}

/// Cuts an access at page boundaries: each page, the range in it, and the range in the access.
fn pieces(address: u64, size: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (start, at) = (done, address.wrapping_add(done as u64));
        let offset = at as usize % PAGE_SIZE;
        let length = (size - start).min(PAGE_SIZE - offset);
        done += length;
        (length != 0).then_some((page_of(at), offset..offset + length, start..done))
    })
}

impl Memory {
    pub fn start_burst(&mut self, most_pages: usize) {
        self.most_pages = most_pages.min(MOST_PAGES);
        for frame in self.frames.drain(..) {
            self.tlb[tlb_index(frame.page)] = NO_ENTRY;
        }
        self.frame_of_page.clear();
        self.culprits.clear();
        self.originals.clear();
    }

    /// Undoes the burst's stores, and keeps the pages that it has read.
    pub fn rewind(&mut self) {
        for (frame, copy) in self.frames.iter_mut().zip(self.copies.pages()) {
            frame.original.inspect(|&index| *copy = self.originals[index]);
            frame.culprits = None;
        }
        self.culprits.clear();
    }

    pub fn pages_read(&self) -> u16 {
        self.frames.len() as u16
    }

    /// The page as the thread had it, if the burst has read it.
    pub fn original(&mut self, page: u64) -> Option<&Page> {
        let index = *self.frame_of_page.get(&page)?;
        Some(match self.frames[index].original {
            Some(original) => &self.originals[original],
            None => &self.copies.pages()[index],
        })
    }

    /// The fast path: known bytes within one recently used page.
    #[inline(always)]
    pub fn cached<const SIZE: usize>(
        &mut self,
        address: u64,
        to_write: bool,
    ) -> Option<&mut [u8; SIZE]> {
        let entry = &self.tlb[tlb_index(address)];
        // The next page has another entry, so this also refuses an access that reaches into it.
        if page_of(address.wrapping_add(SIZE as u64 - 1)) != entry.pages[usize::from(to_write)] {
            return None;
        }
        let start = address.wrapping_add(entry.distance) as u32 as usize;
        self.copies.bytes().get_mut(start..start + SIZE)?.first_chunk_mut()
    }

    /// Returns who is to blame if any of the bytes is unknown.
    pub fn read(
        &mut self,
        source: &mut dyn Source,
        address: u64,
        into: &mut [u8],
    ) -> Result<Option<Mnemonic>, End> {
        if has_unknown_base(address) {
            return Ok(Some(Culprit::SEGMENT_BASE.0));
        }
        let mut culprit = None;
        for (page, in_page, in_access) in pieces(address, into.len()) {
            let frame = self.frame(source, page, false)?;
            into[in_access].copy_from_slice(&self.copies.pages()[frame][in_page.clone()]);
            if let Some(index) = self.frames[frame].culprits {
                culprit = culprit
                    .or(self.culprits[index][in_page].iter().copied().find(|&byte| byte != KNOWN));
            }
        }
        Ok(culprit)
    }

    pub fn write(
        &mut self,
        source: &mut dyn Source,
        address: u64,
        bytes: &[u8],
    ) -> Result<(), End> {
        for (page, in_page, in_access) in pieces(address, bytes.len()) {
            let frame = self.frame(source, page, true)?;
            self.copies.pages()[frame][in_page.clone()].copy_from_slice(&bytes[in_access]);
            if let Some(index) = self.frames[frame].culprits {
                self.culprits[index][in_page].fill(KNOWN);
            }
        }
        Ok(())
    }

    pub fn write_unknown(
        &mut self,
        source: &mut dyn Source,
        address: u64,
        size: usize,
        culprit: Mnemonic,
    ) -> Result<(), End> {
        for (page, in_page, _) in pieces(address, size) {
            let frame = self.frame(source, page, true)?;
            let index = *self.frames[frame].culprits.get_or_insert_with(|| {
                self.culprits.push([KNOWN; PAGE_SIZE]);
                self.culprits.len() - 1
            });
            self.culprits[index][in_page].fill(culprit);
            self.tlb[tlb_index(page)] = NO_ENTRY;
        }
        Ok(())
    }

    fn frame(&mut self, source: &mut dyn Source, page: u64, to_write: bool) -> Result<usize, End> {
        let index = match self.frame_of_page.get(&page) {
            Some(&index) => index,
            None if has_unknown_base(page) => {
                return Err(End::UnknownStoreAddress(Culprit::SEGMENT_BASE));
            }
            None => self.fetch(source, page)?,
        };
        let frame = &mut self.frames[index];
        if to_write && frame.original.is_none() {
            if !source.is_writable(page) {
                return Err(End::ReadOnlyPage);
            }
            frame.original = Some(self.originals.len());
            self.originals.extend_from_slice(&self.copies.pages()[index..=index]);
        }
        if frame.culprits.is_none() {
            let pages = [page, if frame.original.is_some() { page } else { NO_PAGE }];
            self.tlb[tlb_index(page)] = TlbEntry {
                pages,
                distance: (self.copies.start_of(index) as u64).wrapping_sub(page),
            };
        }
        Ok(index)
    }

    fn fetch(&mut self, source: &mut dyn Source, page: u64) -> Result<usize, End> {
        let index = self.frames.len();
        if index == self.most_pages {
            return Err(End::TooMuchMemory);
        }
        if index == self.copies.pages().len() {
            self.copies.grow();
            self.tlb.fill(NO_ENTRY);
        }
        if !source.read_page(page, &mut self.copies.pages()[index]) {
            return Err(End::UnreadablePage);
        }
        self.frames.push(Frame { page, original: None, culprits: None });
        self.frame_of_page.insert(page, index);
        Ok(index)
    }
}
