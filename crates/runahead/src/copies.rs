//! Room for copies of pages.

use crate::{PAGE_SIZE, Page};

/// The copies are aligned like the originals. The kernel copies with `rep movsb`, which AMD's
/// processors run several times more slowly if the destination is a few bytes off the source.
#[derive(Default)]
pub struct Copies {
    bytes: Vec<u8>,
    /// Where the first page starts.
    padding: usize,
}

impl Copies {
    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// Where a page starts in [`Self::bytes`], until the next [`Self::grow`].
    pub fn start_of(&self, index: usize) -> usize {
        self.padding + index * PAGE_SIZE
    }

    pub fn pages(&mut self) -> &mut [Page] {
        self.bytes[self.padding..].as_chunks_mut().0
    }

    pub fn grow(&mut self) {
        let old = self.pages().as_flattened();
        let mut bytes = vec![0; (2 * old.len()).max(16 * PAGE_SIZE) + PAGE_SIZE - 1];
        let padding = bytes.as_ptr().addr().wrapping_neg() % PAGE_SIZE;
        bytes[padding..][..old.len()].copy_from_slice(old);
        *self = Self { bytes, padding };
    }
}
