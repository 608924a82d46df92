//! Stopping a thread with ptrace for one burst. Before and after, the thread is not traced, so it
//! can ignore signals, execute a set-uid program or be attached to by a debugger, as usual.
//!
//! A stop is peeked at with `WNOWAIT` and never reaped. Reaping it would take its signal, which would then
//! be lost if we were killed.

use std::io;

use libc::c_long;
use skidless_runahead::{PAGE_SIZE, Page, Registers};

use super::trace::{Stop, Tracee, wait};

const NT_X86_XSTATE: libc::c_int = 0x202;
const LONG_MODE: u64 = 0x33;
/// Restart the call, unless a signal's handler runs first.
const RESTART_WITHOUT_HANDLER: c_long = -514;
/// `ERESTARTSYS` to `ERESTART_RESTARTBLOCK`.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// x86-64's system calls.
mod call {
    pub const WRITE: i64 = 1;
    /// It has done its work even when it fails with `EINTR`.
    pub const CLOSE: i64 = 3;
    pub const WRITEV: i64 = 20;
    pub const SENDTO: i64 = 44;
    pub const RECVFROM: i64 = 45;
    pub const SENDMSG: i64 = 46;
    pub const RECVMSG: i64 = 47;
    pub const GETRANDOM: i64 = 318;
}

/// Words of x86-64's `user_regs_struct`.
mod word {
    pub const COUNT: usize = 27;
    /// In the order of their encodings.
    pub const GENERAL: [usize; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
    /// The first four of a system call.
    pub const ARGUMENTS: [usize; 4] = [14, 13, 12, 7];
    pub const RESULT: usize = 10;
    pub const SYSTEM_CALL: usize = 15;
    pub const IP: usize = 16;
    pub const CODE_SEGMENT: usize = 17;
    pub const FLAGS: usize = 18;
    pub const FS_BASE: usize = 21;
    pub const GS_BASE: usize = 22;
}

/// A thread that has been asked to stop.
pub struct Pausing(());

/// Dropping it lets the thread go on, untraced.
pub struct Pause {
    tracee: Tracee,
    stop: Stop,
    /// Our own child, whose end another thread reaps.
    child: Option<i32>,
}

/// Where a thread has stopped.
pub struct StopPoint {
    /// `None` unless it will go on with the instruction that they point to, in 64-bit mode.
    pub registers: Option<Registers>,
    pub is_in_system_call: bool,
    /// That call has moved only a part of its bytes, perhaps because of the stop.
    pub is_cut_short: bool,
}

impl Pausing {
    /// The calling thread must have no other tracee, and no child.
    pub fn begin(tid: i32) -> io::Result<Self> {
        // Without a stop at its exit, a process's first thread is silent until the last has ended.
        let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT;
        Tracee(tid).request(libc::PTRACE_SEIZE as _, 0, options.into())?;
        // If this fails, the thread has ended or has a new id, and reports that.
        let _ = Tracee(tid).interrupt();
        Ok(Self(()))
    }

    /// `None` if the thread has ended.
    pub fn wait(self, child: Option<i32>) -> Option<Pause> {
        next_stop(child).map(|(tracee, stop)| Pause { tracee, stop, child })
    }
}

/// Of the calling thread's one tracee, whose id an exec may have changed.
fn next_stop(child: Option<i32>) -> Option<(Tracee, Stop)> {
    let (tracee, stop) = wait(None, libc::WEXITED | libc::WNOWAIT)?;
    match stop {
        Stop::Ended if Some(tracee.0) == child => return None,
        // Only now does its parent hear of it.
        Stop::Ended => return wait(Some(tracee), libc::WEXITED).and(None),
        // It takes no request under its new id before this.
        Stop::Executed => _ = wait(Some(tracee), libc::WSTOPPED | libc::WNOHANG),
        _ => {}
    }
    Some((tracee, stop))
}

impl Pause {
    /// It has executed a program while it was traced.
    pub fn has_executed(&self) -> bool {
        self.stop == Stop::Executed
    }

    /// False once the thread has been killed. After an exec, its id may name another's memory.
    pub fn still_holds(&self) -> bool {
        self.registers(libc::NT_PRSTATUS, &mut [0; 8]).is_some()
    }

    /// Also has the kernel restart a system call that our stop has made fail.
    pub fn point(&self) -> Option<StopPoint> {
        let mut bytes = [0; 8 * word::COUNT];
        let size = self.registers(libc::NT_PRSTATUS, &mut bytes)?;
        let get = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        if size != bytes.len() || get(word::CODE_SEGMENT) != LONG_MODE {
            return None;
        }
        let (call, result) = (get(word::SYSTEM_CALL) as i64, get(word::RESULT) as i64);
        let is_in_system_call = call >= 0;
        // A signal counts too, since only a traced thread wakes for one that it ignores.
        let is_our_doing = matches!(self.stop, Stop::Paused | Stop::Signal(_));
        let has_failed = is_in_system_call && result == -i64::from(libc::EINTR);
        if has_failed && is_our_doing && call != call::CLOSE {
            let place = 8 * word::RESULT as u64;
            let _ = self.tracee.request(libc::PTRACE_POKEUSER as _, place, RESTART_WITHOUT_HANDLER);
        }
        let is_unfinished = has_failed || (is_in_system_call && RESTARTS.contains(&result));
        let registers = (self.stop == Stop::Paused && !is_unfinished).then(|| Registers {
            general: word::GENERAL.map(get),
            rip: get(word::IP),
            rflags: get(word::FLAGS),
            fs_base: get(word::FS_BASE),
            gs_base: get(word::GS_BASE),
        });
        let is_cut_short = result > 0
            && self
                .bytes_asked(call, word::ARGUMENTS.map(get))
                .is_some_and(|it| it > result as u64);
        Some(StopPoint { registers, is_in_system_call, is_cut_short })
    }

    /// For a system call that goes on until it has moved them all, unless a signal comes.
    fn bytes_asked(&self, call: i64, [_, second, third, fourth]: [u64; 4]) -> Option<u64> {
        let word =
            |address: u64, index: u64| self.tracee.read_word(address.wrapping_add(8 * index)).ok();
        let sum = |vector: u64, count: u64| {
            (0..count.min(1024))
                .try_fold(0u64, |sum, at| sum.checked_add(word(vector, 2 * at + 1)?))
        };
        let waits_for_all = |flags: u64| flags & libc::MSG_WAITALL as u64 != 0;
        match call {
            call::WRITE | call::SENDTO => Some(third),
            call::RECVFROM if waits_for_all(fourth) => Some(third),
            call::GETRANDOM => Some(second),
            call::WRITEV => sum(second, third),
            call::RECVMSG if !waits_for_all(third) => None,
            call::SENDMSG | call::RECVMSG => sum(word(second, 2)?, word(second, 3)?),
            _ => None,
        }
    }

    /// Reads the start of the XSAVE area, and gives the size of what was read.
    pub fn vector_registers(&self, bytes: &mut [u8]) -> Option<usize> {
        self.registers(NT_X86_XSTATE, bytes)
    }

    fn registers(&self, set: libc::c_int, bytes: &mut [u8]) -> Option<usize> {
        self.tracee.register_set(libc::PTRACE_GETREGSET as _, set, bytes).ok()
    }

    pub fn read_page(&self, page: u64, into: &mut Page) -> bool {
        read_page(self.tracee.0, page, into).is_ok()
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let mut stopped = Some((self.tracee, self.stop));
        while let Some((tracee, stop)) = stopped {
            let signal = if let Stop::Signal(signal) = stop { signal } else { 0 };
            // A thread that was killed meanwhile has left its stop, and reports again.
            stopped = match tracee.request(libc::PTRACE_DETACH as _, 0, signal.into()) {
                Ok(()) => None,
                Err(_) => next_stop(self.child),
            };
        }
    }
}

/// It respects the page's protection. A single page is copied whole or not at all.
fn read_page(tid: i32, page: u64, into: &mut Page) -> io::Result<()> {
    super::procfs::read_memory(tid, page, into).map(drop)
}

/// Whether we would be allowed to stop a thread. It does not notice the question.
pub fn may_pause(tid: i32) -> io::Result<()> {
    let expecting = |usual, result: io::Result<()>| match result {
        Err(error) if ![usual, libc::ESRCH].contains(&error.raw_os_error().unwrap_or(0)) => {
            Err(error)
        }
        _ => Ok(()),
    };
    // Only a seccomp filter gives another answer for a thread that we do not trace.
    expecting(libc::ESRCH, Tracee(tid).interrupt())?;
    // Reading takes the same permission as tracing, from Yama too.
    expecting(libc::EFAULT, read_page(tid, 0, &mut [0; PAGE_SIZE]))
}

/// Whether the calling thread still traces one that has ended.
pub fn has_tracee() -> bool {
    wait(None, libc::WEXITED | libc::WNOWAIT | libc::WNOHANG).is_some()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
