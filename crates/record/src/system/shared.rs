//! Memory that is shared with another process.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// A part of a memfd that cannot shrink, as words that the other process may change at any time.
pub struct SharedWords {
    start: *mut c_void,
    bytes: usize,
}

#[allow(unsafe_code)]
// SAFETY: the mapping belongs to the process, and is used only through atomics.
unsafe impl Send for SharedWords {}
#[allow(unsafe_code)]
// SAFETY: as above.
unsafe impl Sync for SharedWords {}

#[allow(unsafe_code)]
impl SharedWords {
    pub fn map(file: &File, offset: usize, bytes: usize) -> io::Result<Self> {
        let (anywhere, protection) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses an address that nothing uses.
        let start =
            unsafe { mmap(anywhere, bytes, protection, MapFlags::SHARED, file, offset as u64)? };
        Ok(Self { start, bytes })
    }
}

#[allow(unsafe_code)]
impl std::ops::Deref for SharedWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned to a page and lives as long as `self`, and any bits are valid.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes / 8) }
    }
}

#[allow(unsafe_code)]
impl Drop for SharedWords {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the words any more.
        let _ = unsafe { munmap(self.start, self.bytes) };
    }
}
