//! What made a sample decides when its registers were taken.

use skidless_perfdata::{Attr, EventType};
use skidless_pmu::sample::Arch;
use skidless_pmu::software::Product;

use crate::{Input, Resolver, Sample};

/// When a register's value was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// By the CPU, just after the sampled instruction.
    Pebs,
    Breakpoint,
    /// A uprobe or kprobe.
    Probe,
    /// By the software PMU, just after a call.
    Emulated,
    /// Before the instruction that faulted.
    Fault,
    /// Some instructions after the event.
    Interrupt,
    /// The user's registers, for a sample that was taken in the kernel.
    KernelEntry,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pebs => "pebs",
            Self::Breakpoint => "breakpoint",
            Self::Probe => "probe",
            Self::Emulated => "emulated",
            Self::Fault => "fault",
            Self::Interrupt => "interrupt",
            Self::KernelEntry => "kernel-entry",
        }
    }
}

/// The mechanism behind an event's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Pebs,
    /// PEBS on near calls.
    PebsCalls,
    /// The software PMU, on calls.
    EmulatedCalls,
    /// The kernel puts the op's address among the interrupt's registers.
    Ibs,
    ExecuteBreakpoint,
    Watchpoint,
    Probe,
    Fault,
    /// A tracepoint or the like, for which the kernel makes up a register set.
    Hook,
    Interrupt,
}

const EXECUTE: u32 = 4;
/// `BR_INST_RETIRED.NEAR_CALL` on Intel's large cores and on its small ones.
const NEAR_CALLS: [u64; 2] = [0x02c4, 0xf9c4];

impl Trigger {
    pub fn of(input: &Input, attr: &Attr) -> Self {
        let pmus = &input.metadata.features.pmu_types;
        let pmu = pmus.iter().find(|(kind, _)| *kind == attr.kind.0).map_or("", |(_, name)| name);
        match (attr.kind, attr.config) {
            _ if Product::of(attr) == Some(Product::Calls) => Self::EmulatedCalls,
            (EventType::BREAKPOINT, _) if attr.bp_type == EXECUTE => Self::ExecuteBreakpoint,
            (EventType::BREAKPOINT, _) => Self::Watchpoint,
            (EventType::SOFTWARE, 0 | 1) => Self::Interrupt,
            (EventType::SOFTWARE, 2 | 5..=8) => Self::Fault,
            (EventType::TRACEPOINT, _) if is_probe(input, attr) => Self::Probe,
            (EventType::SOFTWARE | EventType::TRACEPOINT, _) => Self::Hook,
            _ if pmu == "uprobe" || pmu == "kprobe" => Self::Probe,
            _ if pmu.starts_with("ibs_") => Self::Ibs,
            _ if attr.precise_ip == 0 || input.arch != Arch::X86 => Self::Interrupt,
            _ if may_be_ibs(input, attr) => Self::Ibs,
            (EventType::HARDWARE | EventType::HW_CACHE, _) => Self::Pebs,
            (_, config) if NEAR_CALLS.contains(&(config & 0xffff)) => Self::PebsCalls,
            _ => Self::Pebs,
        }
    }

    #[inline]
    pub(super) fn of_sample(sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Self {
        let (attr, known) = (sample.attr(), &mut resolver.cache::<Triggers>().0);
        let identity = std::ptr::from_ref(attr).addr();
        match known.iter().find(|(other, _)| *other == identity) {
            Some(&(_, trigger)) => trigger,
            None => {
                let trigger = Self::of(sample.input, attr);
                known.push((identity, trigger));
                trigger
            }
        }
    }

    /// Of the general registers that it records.
    pub fn origin(self) -> Origin {
        match self {
            Self::Pebs | Self::PebsCalls => Origin::Pebs,
            Self::ExecuteBreakpoint | Self::Watchpoint => Origin::Breakpoint,
            Self::Probe => Origin::Probe,
            Self::EmulatedCalls => Origin::Emulated,
            Self::Fault => Origin::Fault,
            Self::Hook => Origin::KernelEntry,
            Self::Ibs | Self::Interrupt => Origin::Interrupt,
        }
    }
}

/// By the address of the attr, which stays put for as long as the profile is open.
#[derive(Default)]
struct Triggers(Vec<(usize, Trigger)>);

fn is_probe(input: &Input, attr: &Attr) -> bool {
    let format = input.tracepoint(attr);
    format.is_some_and(|it| it.fields.iter().any(|field| field.name.starts_with("__probe_")))
}

/// On AMD, the kernel redirects precise cycles and retired ops to IBS, and the attr does not show it.
fn may_be_ibs(input: &Input, attr: &Attr) -> bool {
    match &input.metadata.features.cpu_id {
        Some(id) => id.starts_with("AuthenticAMD") || id.starts_with("HygonGenuine"),
        None => {
            let event = (attr.kind, attr.config);
            attr.precise_ip < 3
                && matches!(event, (EventType::HARDWARE, 0) | (EventType::RAW, 0x76 | 0xc1))
        }
    }
}
