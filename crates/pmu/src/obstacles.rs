//! The true cause when a machine lacks something, and the remedy.

use skidless_perfdata::{Attr, AttrFlags, EventType};

use crate::options::XMM_REGISTERS;
use crate::{Machine, Refusal, Vendor};

pub(crate) const ENXIO: i32 = 6;
pub(crate) const EMFILE: i32 = 24;

const BARE_METAL: &str = "use a bare-metal machine";

impl Machine {
    /// Checks that `perf_event_paranoid` allows what needs a level of at most `level`:
    /// 2 for one's own programs, 1 for the kernel, 0 for whole CPUs and -1 for raw tracepoints.
    pub fn permits(&self, level: i64) -> Result<(), Refusal> {
        match self.paranoid {
            None => Err(Refusal::new(
                "this kernel has no perf events",
                "use a kernel built with CONFIG_PERF_EVENTS",
            )),
            Some(paranoid) if paranoid <= level || self.privileged => Ok(()),
            // Only some distributions' kernels give levels above 2 a meaning, so the kernel decides.
            Some(3..) if level == 2 => Ok(()),
            Some(paranoid) => Err(paranoid_refusal(paranoid, level)),
        }
    }

    /// Why there is no core PMU.
    pub fn why_no_pmu(&self) -> Refusal {
        if self.is_virtual {
            Refusal::new(
                "this virtual machine has no hardware counters",
                format!("give it a virtual PMU (QEMU: -cpu host,pmu=on) or {BARE_METAL}"),
            )
        } else {
            Refusal::new(
                format!("{} found no hardware counters", self.kernel),
                "enable them in the BIOS, or use a kernel that knows this CPU (see dmesg)",
            )
        }
    }

    pub(crate) fn has_no_precise_mode(&self) -> bool {
        matches!(self.cpu.vendor, Vendor::Arm | Vendor::Other)
    }

    /// Why no event can be precise.
    pub(crate) fn why_no_precision(&self) -> Refusal {
        let feature = if self.cpu.vendor == Vendor::Amd { "IBS" } else { "PEBS" };
        match self.cpu.vendor {
            _ if self.has_no_precise_mode() => {
                Refusal::new("this CPU's counters have no precise mode", "remove the p modifier")
            }
            _ if self.is_virtual => {
                Refusal::new(format!("this virtual machine has no {feature}"), BARE_METAL)
            }
            Vendor::Amd if !self.cpu.has("ibs") => Refusal::new(
                "IBS is turned off in the BIOS",
                "enable it there (often under AMD CBS, CPU Common Options)",
            ),
            _ => Refusal::new(
                format!("{} has no {feature} driver for this CPU", self.kernel),
                "use a newer kernel, and check the BIOS settings",
            ),
        }
    }

    /// Why there are no branch records.
    pub(crate) fn why_no_branches(&self) -> Refusal {
        let needs = |what: &str, since: &str| {
            let cause = format!("{} offers no {what} here", self.kernel);
            Refusal::new(cause, format!("{what} needs {since}"))
        };
        if self.is_virtual {
            return Refusal::new("this virtual machine has no branch records", BARE_METAL);
        }
        match (self.cpu.vendor, self.cpu.zen()) {
            _ if self.core_pmus().is_empty() => self.why_no_pmu(),
            (_, Some(3)) => needs("BRS", "an EPYC and Linux 5.19 with CONFIG_PERF_EVENTS_AMD_BRS"),
            (_, Some(4..)) => needs("LbrV2", "Linux 6.1"),
            (Vendor::Amd, _) => {
                Refusal::new("AMD CPUs before Zen 3 record no branches", "use a newer CPU")
            }
            (Vendor::Arm, _) => needs("BRBE", "an Armv9.2 CPU that has it, and Linux 6.17"),
            _ => needs("LBR", "a kernel that knows this CPU"),
        }
    }

    /// Explains the error number that `perf_event_open` gave for `attr`.
    pub fn explain(&self, attr: &Attr, error: &std::io::Error) -> Refusal {
        use std::io::ErrorKind as Kind;
        let plain = |remedy: &str| Refusal::new(format!("the kernel refused it: {error}"), remedy);
        let is_breakpoint = attr.kind == EventType::BREAKPOINT;
        let has_clock = attr.flags.contains(AttrFlags::USE_CLOCKID);
        if error.kind() == Kind::InvalidInput
            && has_clock
            && attr.kind != EventType::SOFTWARE
            && let Err(why) = check_clock(attr.clockid)
        {
            return why;
        }
        let has_xmm =
            self.cpu.vendor == Vendor::Intel && attr.sample_regs_intr & XMM_REGISTERS != 0;
        match (error.kind(), self.paranoid) {
            (Kind::PermissionDenied, Some(level @ 3..)) if !self.is_admin => {
                paranoid_refusal(level, 2)
            }
            (Kind::PermissionDenied, _) => plain(
                "another user's process needs CAP_PERFMON, and a container, a seccomp filter or \
                 a security module has to allow perf_event_open",
            ),
            (Kind::StorageFull, _) if is_breakpoint => Refusal::new(
                "the CPU's breakpoint registers (four on x86) are all in use",
                "set fewer breakpoints, and detach any debugger",
            ),
            (Kind::InvalidInput, _) if is_breakpoint => Refusal::new(
                "the kernel does not accept this breakpoint's address or length",
                "use an aligned address, and add :u unless it is in the kernel",
            ),
            (Kind::InvalidInput | Kind::Unsupported, _) if has_xmm && self.is_virtual => {
                Refusal::new("this virtual machine's PEBS captures no registers", BARE_METAL)
            }
            _ if error.raw_os_error() == Some(ENXIO) && self.is_virtual => Refusal::new(
                "this virtual machine lacks a register that the event needs",
                format!("choose another event, or {BARE_METAL}"),
            ),
            (Kind::NotFound, _) if self.core_pmus().is_empty() => self.why_no_pmu(),
            (Kind::NotFound, _) => {
                Refusal::new("this CPU has no such event", "`skidless list` shows its events")
            }
            (Kind::ResourceBusy, _) => plain("stop the program that has the PMU to itself"),
            (Kind::ArgumentListTooLong, _) => plain("it needs a newer kernel, or a smaller group"),
            _ if attr.precise_ip > 0 => {
                plain("the event may not have this precision, and :P takes the highest that it has")
            }
            _ if !attr.branch_sample_type.is_empty() => plain("try the branch filter `any`"),
            _ => plain("check its terms, and that its group fits the counters (:W splits it)"),
        }
    }
}

/// A counter's interrupt can come while the kernel is adjusting one of these clocks, so only
/// software events may read them.
pub(crate) fn check_clock(clock: i32) -> Result<(), Refusal> {
    let name = match clock {
        0 => "realtime",
        7 => "boottime",
        11 => "tai",
        _ => return Ok(()),
    };
    Err(Refusal::new(
        format!("the kernel allows the clock {name} only for software events"),
        "use -k monotonic or monotonic_raw",
    ))
}

fn paranoid_refusal(paranoid: i64, level: i64) -> Refusal {
    let capability = if paranoid > 2 { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
    Refusal::new(
        format!("kernel.perf_event_paranoid is {paranoid}"),
        format!("run `sudo sysctl kernel.perf_event_paranoid={level}`, or get {capability}"),
    )
}
