//! Signals as a descriptor, so that no handler runs.

use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::checked;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT, SIGTERM or SIGHUP.
    Stop,
    /// SIGUSR2.
    Dump,
    Other,
}

/// Create it before any thread, which then inherits the mask. The signals stay blocked afterwards,
/// so that a second Ctrl-C cannot cut off the summary.
pub struct Signals {
    descriptor: OwnedFd,
    /// What a workload starts with.
    pub(super) earlier_mask: libc::sigset_t,
    was_interrupted: AtomicBool,
    was_stopped: AtomicBool,
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Signals {
    #[allow(unsafe_code)]
    pub fn take_over() -> io::Result<Self> {
        // SAFETY: zeros are valid for these C structs, every pointer is to a local or may be null,
        // and the descriptor is new.
        unsafe {
            let (mut mask, mut earlier_mask) = (zeroed(), zeroed());
            libc::sigemptyset(&mut mask);
            // With SIGXFSZ blocked, a file size limit is an error from `write`.
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR2, libc::SIGCHLD, libc::SIGXFSZ]
            {
                libc::sigaddset(&mut mask, signal);
            }
            let mut on_hangup: libc::sigaction = zeroed();
            libc::sigaction(libc::SIGHUP, null(), &mut on_hangup);
            // It is ignored under nohup.
            if on_hangup.sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(&mut mask, libc::SIGHUP);
            }
            // If it were ignored, the kernel would discard the workload's status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            checked(libc::sigprocmask(libc::SIG_BLOCK, &mask, &mut earlier_mask))?;
            let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
            let descriptor = OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &mask, flags))?);
            let (was_interrupted, was_stopped) = Default::default();
            Ok(Self { descriptor, earlier_mask, was_interrupted, was_stopped })
        }
    }

    /// Whether [`Self::pending`] has seen SIGINT, which the workload has most likely got too.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted.load(Relaxed)
    }

    /// Whether [`Self::pending`] has seen any [`Signal::Stop`].
    pub fn was_stopped(&self) -> bool {
        self.was_stopped.load(Relaxed)
    }

    /// Lets the signals reach the calling thread again.
    #[allow(unsafe_code)]
    pub fn give_back(&self) {
        // SAFETY: the mask is one that the kernel filled in, and the last pointer may be null.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.earlier_mask, std::ptr::null_mut()) };
    }

    /// The signals that have arrived.
    pub fn pending(&self) -> Vec<Signal> {
        let next = || {
            let mut info = [0; size_of::<libc::signalfd_siginfo>()];
            rustix::io::read(&self.descriptor, &mut info).ok()?;
            let number = i32::from_ne_bytes(*info.first_chunk()?);
            self.was_interrupted.fetch_or(number == libc::SIGINT, Relaxed);
            Some(match number {
                libc::SIGINT | libc::SIGTERM | libc::SIGHUP => Signal::Stop,
                libc::SIGUSR2 => Signal::Dump,
                _ => Signal::Other,
            })
        };
        let signals = Vec::from_iter(std::iter::from_fn(next));
        self.was_stopped.fetch_or(signals.contains(&Signal::Stop), Relaxed);
        signals
    }
}
