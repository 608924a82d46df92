//! When the fast ticks at the start of a run have cost enough, so that the next timer takes over.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rustix::event::{EventfdFlags, eventfd};

/// The totals of bursts at which the early paces end.
const BURSTS: [u64; 2] = [128, 256];
/// So many blocks cost a program about as much as those bursts. The kernel stops and starts a timer
/// around each block, and the faster the timer, the more often that reprograms the hardware.
const BLOCKS: [u64; 2] = [2048, 10_240];

/// It becomes readable when a pace ends.
pub(super) struct Pace {
    ended: AtomicUsize,
    signal: OwnedFd,
}

impl Pace {
    pub fn new() -> io::Result<Self> {
        let signal = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { ended: AtomicUsize::new(0), signal })
    }

    pub fn after_bursts(&self, total: u64) {
        self.end(BURSTS.partition_point(|&end| end <= total));
    }

    pub fn after_blocks(&self, total: u64) {
        self.end(BLOCKS.partition_point(|&end| end <= total));
    }

    fn end(&self, paces: usize) {
        if self.ended.fetch_max(paces, SeqCst) < paces {
            // It can only fail if it is readable already.
            let _ = rustix::io::write(&self.signal, &1u64.to_ne_bytes());
        }
    }

    /// How many paces have ended. `None` if none has since the last call.
    pub fn take_ended(&self) -> Option<usize> {
        rustix::io::read(&self.signal, &mut [0; 8]).ok().map(|_| self.ended.load(SeqCst))
    }
}

impl AsFd for Pace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pace_ends_once_by_whichever_total_comes_first() {
        let pace = Pace::new().unwrap();
        let ended =
            [(127, 2047), (0, 2048), (128, 10_239), (255, 10_240), (256, 0)].map(|totals| {
                pace.after_bursts(totals.0);
                pace.after_blocks(totals.1);
                pace.take_ended()
            });
        assert_eq!(ended, [None, Some(1), None, Some(2), None]);
    }
}
