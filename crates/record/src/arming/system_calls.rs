//! Which system calls do the same whether or not their caller is traced.
//!
//! A signal that a process ignores is still queued for it while it is traced, and wakes it. A call
//! is safe if it never looks for signals, or if the kernel then restarts it with nothing done.
//! Others, such as `epoll_wait` or a large write to a pipe, fail with `EINTR` or come back short.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use crate::system::memory::read_memory;
use crate::system::trace::SystemCall;

/// The calls that are safe with any arguments, without the `32` or `64` that ends some names.
const ALWAYS_SAFE: &str = "access alarm arch_prctl brk chdir chmod clock_getres clock_gettime close \
    close_range dup dup2 dup3 exit exit_group faccessat faccessat2 fadvise fchdir fchmod fchmodat \
    fcntl fstat fstatat fstatfs ftruncate futex getcwd getdents getegid geteuid getgid getgroups \
    getpeername getpgid getpgrp getpid getppid getpriority getresgid getresuid getrlimit getrusage \
    getsid gettid gettimeofday getuid kill _llseek lseek lstat madvise mkdir mkdirat mprotect mremap \
    newfstatat open openat personality pipe pipe2 prlimit readlink readlinkat rename renameat \
    renameat2 restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity \
    sched_setaffinity sched_setscheduler sched_yield set_robust_list set_thread_area \
    set_tid_address setitimer setpgid setpriority setresgid setresuid setrlimit setsid sigaltstack \
    sigreturn socket stat statfs statx sysinfo tgkill time timer_create timer_settime times \
    ugetrlimit umask uname unlink unlinkat";
const WAITS: &str =
    "clock_nanosleep nanosleep poll ppoll pselect6 rt_sigsuspend wait4 waitid waitpid";
/// `getrandom` looks for signals only beyond this many bytes.
const RANDOM_AT_ONCE: u64 = 256;
/// The kernel follows at most this many `#!` lines.
const MOST_INTERPRETERS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Tracing could change what the call does, or show in its result.
    Unsafe,
    /// It executes a file with privileges, which a traced process would not get.
    GainsPrivileges,
    /// It traces this thread, which cannot have two tracers.
    Traces(i32),
    Safe,
    /// It is safe, but may take long.
    Waits,
    Forks,
    Maps,
    Unmaps(Range<u64>),
    /// It makes this address read-only, as a loader does when it has relocated a file.
    Protects(u64),
}

impl Effect {
    pub fn is_safe(&self) -> bool {
        !matches!(self, Self::Unsafe | Self::GainsPrivileges | Self::Traces(_))
    }

    pub fn of(tid: i32, call: &SystemCall) -> Self {
        let number = call.number as usize;
        let name = match call.is_64_bit {
            true => syscalls::Sysno::new(number).map(|it| it.name()),
            false if cfg!(target_arch = "x86_64") => {
                syscalls::x86::Sysno::new(number).map(|it| it.name())
            }
            false => None,
        };
        let name = name.unwrap_or_default().trim_end_matches("64").trim_end_matches("32");
        let is_among = |names: &str| names.split(' ').any(|it| it == name);
        let safe_if = |condition| if condition { Self::Safe } else { Self::Unsafe };
        let [first, second, third, ..] = call.arguments;
        match name {
            "mmap" | "mmap2" => Self::Maps,
            "munmap" => Self::Unmaps(first..first.saturating_add(second)),
            "mprotect" if third == libc::PROT_READ as u64 => Self::Protects(first),
            "fork" | "vfork" => Self::Forks,
            "clone" => of_clone(first),
            "clone3" => {
                bytes_at(tid, first).map_or(Self::Unsafe, |it| of_clone(u64::from_ne_bytes(it)))
            }
            "execve" => of_exec(tid, first).unwrap_or(Self::Unsafe),
            "ptrace" => Self::Traces(second as i32),
            "read" | "pread" | "readv" => of_transfer(tid, first, Self::Waits),
            // A pipe takes this much whole, or not at all.
            "write" if third <= libc::PIPE_BUF as u64 => of_transfer(tid, first, Self::Safe),
            "write" | "pwrite" | "writev" => of_transfer(tid, first, Self::Unsafe),
            "getrandom" => safe_if(second <= RANDOM_AT_ONCE),
            "ioctl" => {
                let queries = [libc::TCGETS, libc::TCGETS2, libc::TIOCGPGRP, libc::TIOCGWINSZ];
                safe_if(queries.contains(&(second as _)))
            }
            "prctl" => safe_if([libc::PR_CAPBSET_READ, libc::PR_SET_NAME].contains(&(first as _))),
            // A shell's look-up of its user tries the socket of nscd.
            "connect" => {
                safe_if(bytes_at(tid, second) == Some((libc::AF_UNIX as u16).to_ne_bytes()))
            }
            _ if is_among(WAITS) => Self::Waits,
            _ => safe_if(is_among(ALWAYS_SAFE)),
        }
    }
}

fn bytes_at<const N: usize>(tid: i32, address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (read_memory(tid, address, &mut bytes).ok()? == N).then_some(bytes)
}

/// A traced thread's signals could wake its siblings, so only a plain fork or vfork is safe.
fn of_clone(flags: u64) -> Effect {
    const CLEAR_SIGHAND: u64 = 1 << 32;
    let ids = libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID | libc::CLONE_PARENT_SETTID;
    let rest = flags & !((libc::CSIGNAL | libc::CLONE_PIDFD | ids) as u64 | CLEAR_SIGHAND);
    match [0, (libc::CLONE_VM | libc::CLONE_VFORK) as u64].contains(&rest) {
        true => Effect::Forks,
        false => Effect::Unsafe,
    }
}

fn of_transfer(tid: i32, descriptor: u64, on_pipe: Effect) -> Effect {
    let link = format!("/proc/{tid}/fd/{}", descriptor as i32);
    let Ok(file) = fs::metadata(&link) else { return Effect::Unsafe };
    // A process's status names its tracer.
    let is_status =
        || fs::read_link(&link).is_ok_and(|it| it.starts_with("/proc") && it.ends_with("status"));
    let is_null = file.file_type().is_char_device() && file.rdev() == libc::makedev(1, 3);
    match file.file_type() {
        kind if kind.is_fifo() => on_pipe,
        kind if is_null || (kind.is_file() && !is_status()) => Effect::Safe,
        _ => Effect::Unsafe,
    }
}

/// `None` if it cannot be told what the call would run.
fn of_exec(tid: i32, address: u64) -> Option<Effect> {
    let mut name = vec![0; libc::PATH_MAX as usize];
    read_memory(tid, address, &mut name).ok()?;
    name.truncate(name.iter().position(|&byte| byte == 0)?);
    // A process's folder belongs to its effective user and group.
    let caller = fs::metadata(format!("/proc/{tid}")).ok()?;
    for _ in 0..=MOST_INTERPRETERS {
        let path = as_seen_by(tid, &name);
        let file = match fs::metadata(&path) {
            Ok(file) if file.is_file() => file,
            // The call will fail, as it does for most folders in PATH.
            _ => return Some(Effect::Safe),
        };
        let has_capabilities =
            rustix::fs::getxattr(&path, "security.capability", &mut [0u8; 64]).is_ok();
        if (file.mode() & libc::S_ISUID != 0 && file.uid() != caller.uid())
            || (file.mode() & libc::S_ISGID != 0 && file.gid() != caller.gid())
            || (has_capabilities && caller.uid() != 0)
        {
            return Some(Effect::GainsPrivileges);
        }
        let mut start = Vec::new();
        File::open(&path).ok()?.take(256).read_to_end(&mut start).ok()?;
        let Some(line) = start.strip_prefix(b"#!") else { return Some(Effect::Safe) };
        name = line.trim_ascii_start().split(u8::is_ascii_whitespace).next()?.to_vec();
    }
    None
}

fn as_seen_by(tid: i32, name: &[u8]) -> PathBuf {
    let own = [("/proc/self/", ""), ("/dev/fd/", "fd/"), ("/", "root/"), ("", "cwd/")];
    let found =
        own.iter().find_map(|(prefix, to)| Some((to, name.strip_prefix(prefix.as_bytes())?)));
    let (folder, rest) = found.unwrap_or((&"", name));
    OsStr::from_bytes(&[format!("/proc/{tid}/{folder}").as_bytes(), rest].concat()).into()
}
