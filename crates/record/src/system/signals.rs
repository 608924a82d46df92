//! Signals as a descriptor, so that no handler runs.

use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::checked;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT, SIGTERM or SIGHUP.
    Stop,
    /// SIGUSR2.
    Dump,
    /// SIGTSTP, after [`Signals::prepare_for_pauses`].
    Suspend,
    Other,
}

/// Create it before any thread, which then inherits the mask. The signals stay blocked afterwards,
/// so that a second Ctrl-C cannot cut off the summary.
pub struct Signals {
    descriptor: OwnedFd,
    mask: libc::sigset_t,
    /// What a workload starts with.
    pub(super) earlier_mask: libc::sigset_t,
    was_interrupted: AtomicBool,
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
            Ok(Self { descriptor, mask, earlier_mask, was_interrupted: AtomicBool::new(false) })
        }
    }

    /// For a recorder that stops threads: no stop sends it a signal, and Ctrl-Z waits until it holds
    /// none. Call it before any thread is started.
    #[allow(unsafe_code)]
    pub fn prepare_for_pauses(&self) -> io::Result<()> {
        let mut mask = self.mask;
        // SAFETY: zeros are the default action, and every pointer is to a local or may be null.
        unsafe {
            let on_child = libc::sigaction { sa_flags: libc::SA_NOCLDSTOP, ..zeroed() };
            checked(libc::sigaction(libc::SIGCHLD, &on_child, null_mut()))?;
            libc::sigaddset(&mut mask, libc::SIGTSTP);
            checked(libc::sigprocmask(libc::SIG_BLOCK, &mask, null_mut()))?;
            checked(libc::signalfd(self.descriptor.as_raw_fd(), &mask, 0)).map(drop)
        }
    }

    /// Does what [`Signal::Suspend`] asked for, and returns once we are continued.
    #[allow(unsafe_code)]
    pub fn suspend(&self) {
        // SAFETY: zeros are a valid set, and every pointer is to a local or may be null.
        unsafe {
            let mut only = zeroed();
            libc::sigaddset(&mut only, libc::SIGTSTP);
            libc::raise(libc::SIGTSTP);
            libc::sigprocmask(libc::SIG_UNBLOCK, &only, null_mut());
            libc::sigprocmask(libc::SIG_BLOCK, &only, null_mut());
        }
    }

    /// Whether [`Self::pending`] has seen SIGINT, which the workload has most likely got too.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted.load(Relaxed)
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
                libc::SIGTSTP => Signal::Suspend,
                _ => Signal::Other,
            })
        };
        std::iter::from_fn(next).collect()
    }
}
