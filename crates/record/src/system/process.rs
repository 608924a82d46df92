//! The recorder's own limits, priority and clocks.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::checked;

/// Raises a soft limit to the hard one. False if that changes nothing.
pub fn raise_limit(resource: Resource) -> bool {
    let Rlimit { current, maximum } = getrlimit(resource);
    current != maximum && setrlimit(resource, Rlimit { current: maximum, maximum }).is_ok()
}

/// Lets the calling thread run as soon as it wakes, as far as the user's rights allow.
pub fn raise_priority() {
    const KEEP_POLICY: u64 = 0x08;
    // From Linux 6.12 on, a short slice preempts a long one, and needs no privilege.
    let sched_runtime = 100_000;
    let present = rustix::process::getpriority_process(None).unwrap_or(0);
    let _ = [-20, present].into_iter().any(|sched_nice| {
        schedule(libc::sched_attr {
            sched_flags: KEEP_POLICY,
            sched_nice,
            sched_runtime,
            ..NO_SCHEDULE
        })
        .is_ok()
    });
}

/// Puts the calling thread under SCHED_FIFO.
pub fn run_in_real_time(sched_priority: u32) -> io::Result<()> {
    schedule(libc::sched_attr {
        sched_policy: libc::SCHED_FIFO as u32,
        sched_priority,
        ..NO_SCHEDULE
    })
}

const NO_SCHEDULE: libc::sched_attr = libc::sched_attr {
    size: size_of::<libc::sched_attr>() as u32,
    sched_policy: 0,
    sched_flags: 0,
    sched_nice: 0,
    sched_priority: 0,
    sched_runtime: 0,
    sched_deadline: 0,
    sched_period: 0,
};

#[allow(unsafe_code)]
fn schedule(mut attr: libc::sched_attr) -> io::Result<()> {
    // SAFETY: the struct states its own size.
    checked(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw mut attr, 0) }).map(drop)
}

/// A copy of a descriptor that our parent left open.
#[allow(unsafe_code)]
pub fn inherited(descriptor: i32) -> io::Result<File> {
    // SAFETY: the call fails for a number that is not open, and its result is a new descriptor.
    unsafe { Ok(File::from_raw_fd(checked(libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3))?)) }
}

/// The user and system time of the children that have been waited for.
#[allow(unsafe_code)]
pub fn times_of_children() -> [Duration; 2] {
    // SAFETY: zeros are a valid `rusage`, which the call fills.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
}

/// A clock's time and resolution, in nanoseconds.
#[allow(unsafe_code)]
pub fn read_clock(clock: i32) -> Option<[u64; 2]> {
    let mut values = [libc::timespec { tv_sec: 0, tv_nsec: 0 }; 2];
    // SAFETY: each call fills one `timespec`.
    let failed = unsafe {
        libc::clock_gettime(clock, &mut values[0]) | libc::clock_getres(clock, &mut values[1])
    };
    (failed == 0)
        .then(|| values.map(|value| value.tv_sec as u64 * 1_000_000_000 + value.tv_nsec as u64))
}

/// In nanoseconds, on a clock that exists.
pub fn now(clock: i32) -> u64 {
    read_clock(clock).map_or(0, |[time, _]| time)
}

/// The nanoseconds for which all threads of a process have run. `None` once it has been reaped.
pub fn cpu_time(pid: i32) -> Option<u64> {
    // This is the clock that `clock_getcpuclockid` would return.
    read_clock(!pid << 3 | 2).map(|[time, _]| time)
}

/// The local time as the digits from the year down to hundredths of a second.
#[allow(unsafe_code)]
pub fn timestamp() -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    // SAFETY: zeros are a valid `tm`, which the call fills.
    let local = unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&(now.as_secs() as libc::time_t), &mut local);
        local
    };
    let hundredths = now.subsec_millis() as i32 / 10;
    let pairs =
        [local.tm_mon + 1, local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec, hundredths];
    pairs.into_iter().fold(local.tm_year as u64 + 1900, |digits, pair| digits * 100 + pair as u64)
}

/// The places where file systems are mounted, each with its type and options.
pub fn mounts() -> Vec<[String; 3]> {
    let table = std::fs::read("/proc/mounts").unwrap_or_default();
    let entry = |line: &str| {
        let mut fields = line.split(' ').skip(1).map(|field| field.replace("\\040", " "));
        Some([fields.next()?, fields.next()?, fields.next()?])
    };
    String::from_utf8_lossy(&table).lines().filter_map(entry).collect()
}

/// The time-stamp counter, on x86-64.
#[allow(unsafe_code)]
pub fn time_stamp_counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
