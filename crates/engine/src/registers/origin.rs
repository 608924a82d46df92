//! What made a sample decides when its registers were taken.

use crate::Trigger;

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

impl Trigger {
    /// When the general registers that it records were taken.
    pub fn origin(self) -> Origin {
        match self {
            Self::Pebs | Self::PebsCalls => Origin::Pebs,
            Self::ExecuteBreakpoint | Self::Watchpoint => Origin::Breakpoint,
            Self::Probe => Origin::Probe,
            Self::EmulatedCalls => Origin::Emulated,
            Self::Fault => Origin::Fault,
            Self::Hook => Origin::KernelEntry,
            Self::Ibs | Self::Interrupt | Self::Emulated => Origin::Interrupt,
        }
    }
}
