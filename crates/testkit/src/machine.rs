//! What this machine lets a test do. Each probe gives `None` after saying why not.
//!
//! The probes ask the kernel directly. One that asked skidless would turn its faults into skips.

use std::fs;
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::process::Command;

use crate::needs::{skip, tool};
use crate::process::run;

const DEVICES: &str = "/sys/bus/event_source/devices";

/// Skips with `why_not` unless the condition holds.
pub fn given(condition: bool, why_not: &str) -> Option<()> {
    if condition { Some(()) } else { skip(why_not) }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn root() -> Option<()> {
    given(is_root(), "it needs root")
}

pub fn two_cpus() -> Option<()> {
    given(std::thread::available_parallelism().is_ok_and(|it| it.get() > 1), "it needs two CPUs")
}

pub fn x86_64() -> Option<()> {
    given(cfg!(target_arch = "x86_64"), "it needs x86-64")
}

fn kernel_setting(name: &str) -> Option<i32> {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}

pub fn paranoid_level() -> Option<i32> {
    kernel_setting("perf_event_paranoid")
}

/// The test can become a user without privileges, who may still profile its own programs.
pub fn unprivileged_user() -> Option<()> {
    root()?;
    given(paranoid_level()? <= 2, "ordinary users may not open perf events")
}

/// The parts of a `perf_event_attr` that the probes vary.
#[derive(Clone, Copy, Default)]
struct Trial {
    kind: u64,
    in_kernel: bool,
    precise: bool,
    branches: bool,
}

const CYCLES: Trial = Trial { kind: 0, in_kernel: false, precise: false, branches: false };
const CPU_CLOCK: Trial = Trial { kind: 1, ..CYCLES };
const BREAKPOINT: Trial = Trial { kind: 5, ..CYCLES };

impl Trial {
    /// Whether the kernel accepts this sampling event, disabled, on the calling thread.
    #[allow(unsafe_code)]
    fn opens(self) -> bool {
        const DISABLED_WITHOUT_HYPERVISOR: u64 = 1 | 1 << 6;
        let mut attr = [0u64; 12];
        attr[0] = self.kind | (size_of_val(&attr) as u64) << 32;
        attr[2] = 1 << 20; // sample_period
        attr[5] = DISABLED_WITHOUT_HYPERVISOR
            | u64::from(!self.in_kernel) << 5
            | u64::from(self.precise) << 15;
        if self.branches {
            // PERF_SAMPLE_BRANCH_STACK, of any branch in user mode.
            (attr[3], attr[9]) = (1 << 11, 1 | 1 << 3);
        }
        if self.kind == BREAKPOINT.kind {
            // HW_BREAKPOINT_X, its address and its length.
            let length = if cfg!(target_arch = "x86_64") { 8 } else { 4 };
            (attr[6], attr[7], attr[8]) = (4 << 32, 0x1000, length);
        }
        let flags: libc::c_ulong = 8; // PERF_FLAG_FD_CLOEXEC
        // SAFETY: `attr` is as long as it says, and the new descriptor has no other owner.
        unsafe {
            let fd = libc::syscall(libc::SYS_perf_event_open, attr.as_ptr(), 0, -1, -1, flags);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32)).is_some()
        }
    }
}

/// Permission to profile programs that the test starts.
pub fn perf_events() -> Option<()> {
    given(CPU_CLOCK.opens(), "perf_event_open is not allowed here")
}

pub fn kernel_samples() -> Option<()> {
    given(Trial { in_kernel: true, ..CPU_CLOCK }.opens(), "this user may not sample the kernel")
}

pub fn breakpoints() -> Option<()> {
    given(BREAKPOINT.opens(), "this machine has no hardware breakpoints")
}

pub fn has_pmu() -> bool {
    CYCLES.opens()
}

/// A hardware performance monitoring unit that can sample.
pub fn pmu() -> Option<()> {
    given(has_pmu(), "this machine has no PMU")
}

fn has_device(name: &str) -> bool {
    Path::new(DEVICES).join(name).exists()
}

pub fn ibs() -> Option<()> {
    given(has_device("ibs_op") && is_root(), "it needs IBS, and root")
}

pub fn has_pebs() -> bool {
    let is_intel = fs::read_to_string("/proc/cpuinfo").is_ok_and(|it| it.contains("GenuineIntel"));
    is_intel && Trial { precise: true, ..CYCLES }.opens()
}

/// PEBS or IBS.
pub fn precise_samples() -> Option<()> {
    if has_pebs() { Some(()) } else { ibs() }
}

pub fn memory_samples() -> Option<()> {
    let has_loads = has_device("cpu/events/mem-loads") || has_device("cpu_core/events/mem-loads");
    if has_loads && has_pebs() { Some(()) } else { ibs() }
}

pub fn has_branch_records() -> bool {
    Trial { branches: true, ..CYCLES }.opens()
}

/// Permission to define uprobes in a mounted tracefs.
pub fn uprobes() -> Option<()> {
    // Appending leaves the existing probes alone.
    let may_define = |folder| {
        fs::OpenOptions::new().append(true).open(format!("{folder}/uprobe_events")).is_ok()
    };
    let folders = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
    given(folders.into_iter().any(may_define), "no writable uprobe_events is mounted")
}

/// Permission to trace the test's children.
pub fn ptrace() -> Option<()> {
    given(kernel_setting("yama/ptrace_scope").is_none_or(|it| it <= 1), "Yama forbids ptrace")
}

pub fn kernel_addresses() -> Option<()> {
    let list = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let is_shown = |line: &str| line.ends_with(" schedule") && !line.starts_with("00000000");
    given(list.lines().any(is_shown), "the kernel hides its addresses")
}

/// Permission to make a mount namespace.
pub fn private_mounts() -> Option<()> {
    let trial = run(Command::new(tool("unshare")?).args(["-m", "true"]));
    given(trial.status == Some(0), "this user may not make a mount namespace")
}
