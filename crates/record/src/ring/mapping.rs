//! A ring that is shared with the kernel.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;
use skidless_perfdata::Events;

use super::reader::{Shared, read_backward, read_forward, read_trimming};
use crate::system::event::EventFd;

const HEAD: usize = 1024;
const TAIL: usize = 1032;
/// With less room than this left, a ring may have dropped a record, such as a long path's.
const LEAST_ROOM: u64 = 4200;

/// A control page, and then the data.
struct Mapping {
    start: *mut c_void,
    size: usize,
}

#[allow(unsafe_code)]
// SAFETY: the mapping belongs to the process, and only its one `Ring` uses it.
unsafe impl Send for Mapping {}

#[allow(unsafe_code)]
impl Mapping {
    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned words of the control page, which lives as long as `self`.
        // The tail is only stored to in a writable mapping.
        unsafe { AtomicU64::from_ptr(self.start.byte_add(offset).cast()) }
    }
}

#[allow(unsafe_code)]
impl Shared for Mapping {
    fn size(&self) -> usize {
        self.size
    }

    fn load_head(&self, ordering: Ordering) -> u64 {
        // Only a relaxed load is allowed on read-only memory.
        let head = self.control(HEAD).load(Ordering::Relaxed);
        std::sync::atomic::fence(ordering);
        head
    }

    fn store_tail(&self, tail: u64, ordering: Ordering) {
        self.control(TAIL).store(tail, ordering);
    }

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        assert!(range.start <= range.end && range.end <= self.size);
        // SAFETY: the range is inside the data, and the kernel leaves it alone until the tail has
        // moved past it or, in a backward ring, until the pause ends.
        out.extend_from_slice(unsafe {
            std::slice::from_raw_parts(
                self.start.byte_add(page_size() + range.start).cast(),
                range.len(),
            )
        });
    }
}

#[allow(unsafe_code)]
impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.start, page_size() + self.size) };
    }
}

pub(crate) struct Ring {
    mapping: Mapping,
    /// The event that the ring was mapped from. Polling it tells when the ring has filled.
    pub owner: Arc<EventFd>,
    /// The kernel overwrites its oldest records.
    pub is_backward: bool,
    /// The last read found it so full that it may have dropped a record.
    pub was_full: bool,
    position: u64,
}

impl Ring {
    #[allow(unsafe_code)]
    pub fn map(owner: EventFd, size: usize, is_backward: bool) -> io::Result<Self> {
        // The kernel overwrites a ring whose reader cannot store a tail.
        let protection =
            if is_backward { ProtFlags::READ } else { ProtFlags::READ | ProtFlags::WRITE };
        // SAFETY: the kernel chooses a free address.
        let start = unsafe {
            mmap(std::ptr::null_mut(), page_size() + size, protection, MapFlags::SHARED, &owner, 0)?
        };
        Ok(Self {
            mapping: Mapping { start, size },
            owner: Arc::new(owner),
            is_backward,
            was_full: false,
            position: 0,
        })
    }

    /// Appends the new records. A backward ring must be paused. Given the `events`, a forward ring
    /// leaves out the unused parts of their stack dumps.
    pub fn read(&mut self, events: Option<&Events>, out: &mut Vec<u8>) -> io::Result<()> {
        let Self { mapping, position, .. } = self;
        let start = *position;
        let read = match events {
            _ if self.is_backward => read_backward(mapping, position, out),
            Some(events) => read_trimming(mapping, position, events, out),
            None => read_forward(mapping, position, out),
        };
        self.was_full = position.wrapping_sub(start)
            > mapping.size as u64 - LEAST_ROOM.min(mapping.size as u64 / 8);
        read
    }
}
