//! The mechanisms that take samples.

use skidless_engine::branches::Coverage;
use skidless_engine::{EventInfo, Trigger};
use skidless_perfdata::EventType;

/// Displays as its stable name, such as `software-pmu`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    Timer,
    Counter,
    Pebs,
    IbsOp,
    IbsFetch,
    BranchRecords,
    LbrCallStacks,
    SoftwarePmu,
    Breakpoint,
    Watchpoint,
    Uprobe,
    Tracepoint,
    PageFaults,
    SwitchRecords,
}

impl Source {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// Whether it took the event's samples. The attr decides and not the command line, so a source
    /// that the recorder fell back to cannot pass under this one's name.
    pub(crate) fn took(self, event: &EventInfo) -> bool {
        let EventInfo { attr, capabilities, name, .. } = event;
        let (trigger, is_emulated) = (capabilities.trigger, capabilities.emulated.is_some());
        match self {
            Self::Timer => trigger == Trigger::Interrupt && attr.is_timer(),
            Self::Counter => trigger == Trigger::Interrupt && attr.kind == EventType::HARDWARE,
            Self::Pebs => matches!(trigger, Trigger::Pebs | Trigger::PebsCalls),
            Self::IbsOp => trigger == Trigger::Ibs && !name.starts_with("ibs_fetch"),
            Self::IbsFetch => trigger == Trigger::Ibs && name.starts_with("ibs_fetch"),
            Self::BranchRecords => !is_emulated && Coverage::of(attr) == Some(Coverage::All),
            Self::LbrCallStacks => Coverage::of(attr) == Some(Coverage::CallStack),
            Self::SoftwarePmu => is_emulated,
            Self::Breakpoint => trigger == Trigger::ExecuteBreakpoint,
            Self::Watchpoint => trigger == Trigger::Watchpoint,
            Self::Uprobe => trigger == Trigger::Probe,
            Self::Tracepoint => trigger == Trigger::Hook && attr.kind == EventType::TRACEPOINT,
            Self::PageFaults => trigger == Trigger::Fault,
            Self::SwitchRecords => capabilities.is_off_cpu,
        }
    }

    /// Whether it has a sample for each occurrence. Then one sample is evidence, and none may be wrong.
    pub fn takes_all(self) -> bool {
        use Source::*;
        matches!(self, Breakpoint | Watchpoint | Uprobe | Tracepoint | PageFaults | SwitchRecords)
    }
}
