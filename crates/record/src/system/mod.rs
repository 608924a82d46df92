//! Thin wrappers of what the operating system offers. With the ring's mapping, all `unsafe` is here.

pub mod catalogue;
pub mod event;
pub mod file_clock;
mod libpfm;
pub mod memory;
pub mod process;
pub mod procfs;
pub mod shared;
pub mod signals;
pub mod trace;
pub mod tracefs;
pub mod workload;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, Timespec};

/// Turns a C function's -1 into the error that it left.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Ignores poisoning. A thread that panics leaves nothing half done that the others rely on.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sleeps until one of `descriptors` is ready, or for `timeout`.
pub fn wait(descriptors: &mut [PollFd<'_>], timeout: Duration) -> io::Result<()> {
    match rustix::event::poll(descriptors, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
