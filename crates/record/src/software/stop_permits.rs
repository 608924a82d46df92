//! Keeps the workers from stopping threads while the recorder is suspended, or finishes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A thread in an uninterruptible sleep keeps its worker's permit for as long as that lasts.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct StopPermits {
    is_closed: AtomicBool,
    held: AtomicUsize,
}

pub(super) struct Permit<'a>(&'a StopPermits);

impl StopPermits {
    pub fn acquire(&self) -> Option<Permit<'_>> {
        self.held.fetch_add(1, SeqCst);
        Some(Permit(self)).filter(|_| !self.is_closed.load(SeqCst))
    }

    /// Gives out no more permits, and waits until all have been returned.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        let began = Instant::now();
        while self.held.load(SeqCst) > 0 && began.elapsed() < TIMEOUT {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    pub fn open(&self) {
        self.is_closed.store(false, SeqCst);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.held.fetch_sub(1, SeqCst);
    }
}
