//! Keeps the workers from stopping threads while the recorder is suspended, or finishes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A thread in an uninterruptible sleep keeps its worker inside for as long as that lasts.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Gate {
    is_closed: AtomicBool,
    inside: AtomicUsize,
}

pub(super) struct Inside<'a>(&'a Gate);

impl Gate {
    pub fn enter(&self) -> Option<Inside<'_>> {
        self.inside.fetch_add(1, SeqCst);
        Some(Inside(self)).filter(|_| !self.is_closed.load(SeqCst))
    }

    /// Waits for those who are inside.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        let began = Instant::now();
        while self.inside.load(SeqCst) > 0 && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    pub fn open(&self) {
        self.is_closed.store(false, SeqCst);
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
    }
}
