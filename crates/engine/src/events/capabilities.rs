//! What an event's samples can say, and what its period means.
//!
//! This is the one place that looks at event types, PMU names and vendors. Analyses ask the result.

use skidless_perfdata::tracing::Tracepoint;
use skidless_perfdata::{Attr, AttrFlags, EventType, Features, SampleType};
use skidless_pmu::counts_near_calls;
use skidless_pmu::sample::Arch;
use skidless_pmu::software::Product;

/// The mechanism that takes an event's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Pebs,
    /// PEBS on near calls.
    PebsCalls,
    /// The software PMU, on branches, memory accesses or operands.
    Emulated,
    /// The software PMU, on calls.
    EmulatedCalls,
    /// AMD's IBS. The kernel puts the op's address among the interrupt's registers.
    Ibs,
    ExecuteBreakpoint,
    Watchpoint,
    /// A uprobe or kprobe.
    Probe,
    Fault,
    /// A tracepoint or the like, for which the kernel makes up a register set.
    Hook,
    /// A timer or a counter's overflow.
    Interrupt,
}

/// What a share of an event's period is a share of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shares {
    Calls,
    Time,
    Events,
}

impl Shares {
    pub fn name(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::Time => "time",
            Self::Events => "events",
        }
    }
}

/// Where a sample's address lies, relative to the instruction that caused the event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    /// Some instructions later, unless the sample is marked as exact.
    Skids,
    /// At the target of a branch near by.
    BranchTarget,
}

/// How an event's samples tell of time off the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitFormat {
    /// skidless made them, with a payload.
    Own,
    /// Their periods are blocked time, as in perf's `offcpu-time`.
    Plain,
    /// Each is taken as a thread leaves its CPU, and other records say when it came back.
    Switch,
}

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub trigger: Trigger,
    pub shares: Shares,
    pub precision: Precision,
    /// Periods are nanoseconds.
    pub counts_nanoseconds: bool,
    /// Periods are bytes of the heap.
    pub counts_bytes: bool,
    pub waits: Option<WaitFormat>,
    /// Periods are nanoseconds off the CPU.
    pub is_off_cpu: bool,
    /// Samples describe memory accesses. `record -d` gives timers and tracepoints the fields too,
    /// but nothing to put in them.
    pub has_accesses: bool,
    /// Registers were recorded for their own sake, and not only to unwind a stack dump.
    pub has_registers: bool,
    /// Registers hold a function's arguments, even if they came with a stack dump.
    pub has_entry_registers: bool,
    /// What the software PMU made of its bursts, if it made the samples.
    pub emulated: Option<Product>,
}

/// What a recording says about one of its events.
pub(crate) struct Description<'a> {
    pub attr: &'a Attr,
    pub name: &'a str,
    pub features: &'a Features,
    pub arch: Arch,
    pub tracepoint: Option<&'a Tracepoint>,
    /// See [`skidless_perfdata::Metadata::traces_off_cpu`].
    pub traces_off_cpu: bool,
}

/// `HW_BREAKPOINT_X`.
const EXECUTE: u32 = 4;
/// The bit in the config of `ibs_op` that makes it count ops and not cycles.
const IBS_COUNTS_OPS: u64 = 1 << 19;

impl Description<'_> {
    fn pmu(&self) -> &str {
        let mut pmus = self.features.pmu_types.iter();
        pmus.find(|(kind, _)| *kind == self.attr.kind.0).map_or("", |(_, name)| name)
    }

    fn trigger(&self) -> Trigger {
        let (attr, pmu) = (self.attr, self.pmu());
        let mut fields = self.tracepoint.iter().flat_map(|format| &format.fields);
        let is_probe = fields.any(|field| field.name.starts_with("__probe_"));
        match (attr.kind, attr.config) {
            _ if Product::of(attr) == Some(Product::Calls) => Trigger::EmulatedCalls,
            _ if Product::of(attr).is_some() => Trigger::Emulated,
            (EventType::BREAKPOINT, _) if attr.bp_type == EXECUTE => Trigger::ExecuteBreakpoint,
            (EventType::BREAKPOINT, _) => Trigger::Watchpoint,
            (EventType::SOFTWARE, 0 | 1) => Trigger::Interrupt,
            (EventType::SOFTWARE, 2 | 5..=8) => Trigger::Fault,
            (EventType::TRACEPOINT, _) if is_probe => Trigger::Probe,
            (EventType::SOFTWARE | EventType::TRACEPOINT, _) => Trigger::Hook,
            _ if pmu == "uprobe" || pmu == "kprobe" => Trigger::Probe,
            _ if pmu.starts_with("ibs_") => Trigger::Ibs,
            _ if attr.precise_ip == 0 || self.arch != Arch::X86 => Trigger::Interrupt,
            _ if self.may_be_ibs() => Trigger::Ibs,
            (EventType::HARDWARE | EventType::HW_CACHE, _) => Trigger::Pebs,
            _ if counts_near_calls(attr, self.features.cpu_id.as_deref(), pmu) => {
                Trigger::PebsCalls
            }
            _ => Trigger::Pebs,
        }
    }

    /// On AMD, the kernel redirects precise cycles and retired ops to IBS, and the attr does not
    /// show it.
    fn may_be_ibs(&self) -> bool {
        let event = (self.attr.kind, self.attr.config);
        match &self.features.cpu_id {
            Some(id) => id.starts_with("AuthenticAMD") || id.starts_with("HygonGenuine"),
            None => {
                self.attr.precise_ip < 3
                    && matches!(event, (EventType::HARDWARE, 0) | (EventType::RAW, 0x76 | 0xc1))
            }
        }
    }

    fn counts_nanoseconds(&self) -> bool {
        self.attr.is_timer() || Product::of(self.attr).is_some_and(|it| it.shares_time(self.attr))
    }

    fn shares(&self, trigger: Trigger) -> Shares {
        match (trigger, self.attr.kind, self.attr.config) {
            (Trigger::ExecuteBreakpoint | Trigger::Probe | Trigger::PebsCalls, ..) => Shares::Calls,
            _ if self.counts_nanoseconds() => Shares::Time,
            // Cycles, bus cycles and reference cycles.
            (_, EventType::HARDWARE, config) if matches!(config as u32, 0 | 6 | 9) => Shares::Time,
            (Trigger::Ibs, EventType::RAW, 0x76) => Shares::Time,
            (Trigger::Ibs, EventType(6..), config)
                if config & IBS_COUNTS_OPS == 0 && !self.name.contains("ibs_fetch") =>
            {
                Shares::Time
            }
            _ => Shares::Events,
        }
    }

    fn precision(&self, trigger: Trigger) -> Precision {
        match trigger {
            Trigger::Emulated if self.attr.is_timer() => Precision::BranchTarget,
            Trigger::Ibs if self.pmu().starts_with("ibs_") => Precision::Exact,
            Trigger::Interrupt | Trigger::Watchpoint => Precision::Skids,
            Trigger::Pebs | Trigger::PebsCalls | Trigger::Ibs => Precision::Skids,
            _ => Precision::Exact,
        }
    }

    fn waits(&self) -> Option<WaitFormat> {
        let is_unnamed = self.traces_off_cpu && self.tracepoint.is_none();
        match self.attr.kind {
            _ if skidless_waits::is_own(self.attr) => Some(WaitFormat::Own),
            _ if self.name == skidless_waits::EVENT_NAME => Some(WaitFormat::Plain),
            EventType::TRACEPOINT if self.name.starts_with("sched:sched_switch") || is_unnamed => {
                // With fewer samples than switches, the time of most waits would be missing.
                let takes_all =
                    self.attr.sample_period == 1 && !self.attr.flags.contains(AttrFlags::FREQ);
                takes_all.then_some(WaitFormat::Switch)
            }
            _ => None,
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        use SampleType as S;
        let (attr, fields, trigger) = (self.attr, self.attr.sample_type, self.trigger());
        let of_access = S::ADDR | S::DATA_SRC | S::WEIGHT | S::WEIGHT_STRUCT;
        let waits = self.waits();
        let capabilities = Capabilities {
            waits,
            is_off_cpu: false,
            trigger,
            shares: self.shares(trigger),
            precision: self.precision(trigger),
            counts_nanoseconds: self.counts_nanoseconds(),
            counts_bytes: skidless_heap::Bytes::of(attr).is_some(),
            has_accesses: attr.known_fields().intersects(of_access)
                && Product::of(attr).map_or(!attr.is_timer(), Product::is_memory)
                && attr.kind != EventType::TRACEPOINT,
            has_registers: fields.contains(S::REGS_INTR)
                || (fields.contains(S::REGS_USER) && !fields.contains(S::STACK_USER)),
            has_entry_registers: fields.contains(S::REGS_USER)
                && matches!(trigger, Trigger::ExecuteBreakpoint | Trigger::Probe),
            emulated: Product::of(attr),
        };
        match waits {
            Some(WaitFormat::Own | WaitFormat::Plain) => capabilities.off_cpu(),
            _ => capabilities,
        }
    }
}

impl Capabilities {
    pub(crate) fn off_cpu(self) -> Self {
        Self { is_off_cpu: true, counts_nanoseconds: true, shares: Shares::Time, ..self }
    }

    pub fn counts_cpu_time(&self) -> bool {
        self.counts_nanoseconds && !self.is_off_cpu
    }

    /// Whether samples come in bursts that a timer starts. Such samples are much alike, they differ
    /// in how much they stand for, and they cannot say which cache served an access.
    #[inline]
    pub fn comes_in_bursts(&self) -> bool {
        self.emulated.is_some()
    }

    /// Whether samples are accesses in bursts that share their ticks' time.
    #[inline]
    pub fn has_timed_accesses(&self) -> bool {
        self.counts_nanoseconds && self.emulated.is_some_and(Product::is_memory)
    }

    /// The most that was drawn at once with a sample of this period: its whole burst, or itself.
    #[inline]
    pub fn period_drawn(&self, attr: &Attr, period: u64) -> u64 {
        self.emulated.map_or(period, |it| it.period_of_burst(attr, period))
    }
}
