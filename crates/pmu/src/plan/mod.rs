//! From a request and a machine's description to attrs and findings, without a system call.

mod branches;
mod calls;
mod choice;
mod counting;
mod heap;
mod ibs;
mod ladder;
mod levels;
mod memory;
mod off_cpu;
mod pebs;
mod precision;
mod pseudo;
mod resolve;
mod sampling;
mod software;
mod terms;

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, BranchFilter, EventType, SampleType};

pub use calls::{CallSource, Calls, Symbolic};
pub use choice::{Preset, plan_sampling};
pub use counting::{TimeEvent, plan_counting};
pub use ladder::Fallbacks;
pub use memory::MemoryEvents;
pub use pebs::LargePebs;
pub use software::{Emulation, PmuChoice, Ticks};

use crate::software::Product;
use crate::{CallGraph, EventGroup, Machine, Pmu, Rate, Refusal};
use ladder::Step;

/// What events are attached to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// A command that has yet to be executed.
    #[default]
    Command,
    /// Threads that are running.
    Tasks,
    /// Whole CPUs.
    Cpus,
}

/// What the user asked for. Counting uses only the fields up to `all_kernel`.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// If empty, the planner chooses.
    pub events: Vec<EventGroup>,
    pub scope: Scope,
    /// With [`Scope::Cpus`], which ones. Events that exist only on others are left out.
    pub cpus: Option<Vec<u32>>,
    pub no_inherit: bool,
    pub start_disabled: bool,
    /// Count nothing but `events`, even if there are none.
    pub no_usual_events: bool,
    /// How many of `stat -d`'s lists of cache events to count too.
    pub detail: u8,
    pub all_user: bool,
    pub all_kernel: bool,
    pub rate: Option<Rate>,
    /// Replaces the default frequency, for the events that have one.
    pub usual_frequency: Option<u64>,
    pub strict_frequency: bool,
    pub call_graph: Option<CallGraph>,
    /// The bytes that each ring can have, if the default rate should allow for that.
    pub largest_ring: Option<u64>,
    pub only_user_frames: bool,
    pub only_kernel_frames: bool,
    /// The fields to sample, beyond those that every sample has.
    pub fields: SampleType,
    pub branches: BranchFilter,
    pub interrupt_registers: u64,
    pub user_registers: u64,
    /// By default, the monotonic clock wherever that costs no precision.
    pub clock: Option<i32>,
    pub running_time: bool,
    pub overwrite: bool,
    pub switch_events: bool,
    /// Add `offcpu-time`. It needs `switch_events`.
    pub off_cpu: bool,
    /// Add `alloc-bytes` and `live-bytes`, and allocation sites to the other events.
    pub heap: bool,
    pub namespaces: bool,
    pub pmu: PmuChoice,
    pub preset: Option<Preset>,
    /// A task for the software PMU, which takes the place of `events` beside a timer.
    pub emulation: Option<Emulation>,
    pub fallbacks: Fallbacks,
}

impl Request {
    /// Whether an event that exists only on `cpus`, or else on all, can be opened for it.
    fn covers(&self, cpus: Option<&[u32]>) -> bool {
        let both = self.cpus.as_ref().zip(cpus);
        both.is_none_or(|(wanted, own)| own.iter().any(|cpu| wanted.contains(cpu)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// A group's members follow its leader.
    pub events: Vec<PlannedEvent>,
    pub findings: Vec<Finding>,
    /// The event that was chosen, and why, if the request named none.
    pub choice: Option<String>,
    /// `None` without a PEBS event.
    pub large_pebs: Option<LargePebs>,
    /// `None` without the software PMU.
    pub ticks: Option<Ticks>,
}

impl Plan {
    /// The clock of all its events, unless that is the kernel's own.
    pub fn clock(&self) -> Option<i32> {
        let attr = &self.events.first()?.attr;
        attr.flags.contains(skidless_perfdata::AttrFlags::USE_CLOCKID).then_some(attr.clockid)
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlannedEvent {
    pub name: String,
    pub attr: Attr,
    /// It joins the group of the nearest event before it that is not a member.
    pub is_member: bool,
    /// It takes no samples, and carries the records of mappings and threads.
    pub is_side_band: bool,
    /// The only CPUs on which it can be opened.
    pub cpus: Option<Vec<u32>>,
    /// Its place among the events as they were written.
    pub position: usize,
    /// What a count is multiplied by, and the unit of the result.
    pub unit: Option<(f64, String)>,
    /// The kernel's filter for a tracepoint.
    pub filter: Option<String>,
    /// The time that `stat` measures for it, without a counter.
    pub time: Option<TimeEvent>,
    /// What it is set on, in place of an address.
    pub symbol: Option<Symbolic>,
    /// The IBS pseudo events that it is recorded for.
    pub pseudo_events: Vec<String>,
    /// If the recorder is to unwind its stack dumps: the user registers that were asked for besides.
    pub unwound: Option<u64>,
    /// If it has user registers only for the recorder to find its data: those that were asked for.
    pub asked_registers: Option<u64>,
    /// The recorder adds samples for the running time that this timer does not sample.
    pub counts_unsampled: bool,
    /// Why it can have no samples and no count.
    pub never_fires: Option<Refusal>,
    /// The kernel has refused this default counter, so it is not opened.
    pub is_refused: bool,
    /// What may be given up if the kernel refuses it.
    steps: Vec<Step>,
}

impl PlannedEvent {
    /// Whether the recorder makes its samples, so that the kernel never sees it.
    pub fn is_made(&self) -> bool {
        self.is_off_cpu()
            || self.counts_bytes()
            || self.time.is_some()
            || Product::of(&self.attr).is_some()
    }

    /// The attr that is opened before any program runs. An event on a symbol begins as an idle
    /// placeholder.
    pub fn initial_attr(&self) -> Attr {
        let (kind, attr) = (EventType::SOFTWARE, self.attr);
        match self.symbol {
            None => attr,
            Some(_) => {
                Attr { kind, config: 9, config1: 0, config2: 0, bp_type: 0, precise_ip: 0, ..attr }
            }
        }
    }
}

/// An event on its way to being planned.
#[derive(Clone)]
struct Draft<'a> {
    event: PlannedEvent,
    spec: &'a crate::EventSpec,
    /// `None` for the kernel's own events, and for a hardware event without hardware.
    pmu: Option<&'a Pmu>,
    own: terms::OwnSettings,
    /// What the user should know of how its name was resolved.
    finding: Option<Finding>,
}

impl Draft<'_> {
    fn has(&self, modifier: char) -> bool {
        self.spec.modifiers.has(modifier)
    }

    fn is_ibs(&self) -> bool {
        self.pmu.is_some_and(Pmu::is_ibs)
    }

    fn core(&self) -> Option<&Pmu> {
        self.pmu.filter(|pmu| pmu.is_core)
    }

    fn is_cycles(&self) -> bool {
        let attr = &self.event.attr;
        attr.kind == EventType::HARDWARE && attr.config as u32 == 0
    }

    /// Adds a modifier to the event's name, so that the name says what was measured.
    fn append_modifier(&mut self, letter: char) {
        let has_modifiers =
            self.event.name.rsplit_once([':', '/']).is_some_and(|(_, last)| {
                last.chars().all(|letter| self.spec.modifiers.has(letter))
            });
        if self.own.name.is_none() {
            self.event.name.extend((!has_modifiers).then_some(':').into_iter().chain([letter]));
        }
    }
}

/// What every step of planning consults, and where it leaves its findings.
struct Planner<'a> {
    request: &'a Request,
    machine: &'a Machine,
    findings: Vec<Finding>,
}

impl<'a> Planner<'a> {
    fn new(request: &'a Request, machine: &'a Machine) -> Result<Self, Refusal> {
        machine.permits(2)?;
        if request.scope == Scope::Cpus {
            machine.permits(0).map_err(|why| why.of("cannot watch whole CPUs"))?;
        }
        Ok(Self { request, machine, findings: Vec::new() })
    }

    fn note(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    /// Sets when the events of a group start, and whom they follow.
    fn schedule(&mut self, group: &mut [Draft<'_>]) {
        use skidless_perfdata::AttrFlags as F;
        let request = self.request;
        let is_weak = group.len() > 1 && group.iter().any(|draft| draft.has('W'));
        let split = is_weak && request.fallbacks.check(Step::Ungrouped).is_err();
        if split {
            self.note(
                Finding::new(
                    Kind::SplitGroup,
                    format!("the group of {} did not fit, and was split", group[0].event.name),
                )
                .remedy("use fewer events to have them measured over the same time"),
            );
        }
        let inherit = group[0].own.inherit.unwrap_or(!request.no_inherit);
        let on_exec = request.scope == Scope::Command && !request.start_disabled;
        for (index, draft) in group.iter_mut().enumerate() {
            let leads = index == 0 || split;
            let (pinned, exclusive) = (draft.has('D'), draft.has('e'));
            let event = &mut draft.event;
            event.is_member = !leads;
            event.attr.flags.set(F::INHERIT, inherit);
            event.attr.flags.set(F::DISABLED, leads);
            event.attr.flags.set(F::ENABLE_ON_EXEC, leads && on_exec);
            event.attr.flags.set(F::PINNED, leads && pinned);
            event.attr.flags.set(F::EXCLUSIVE, leads && exclusive);
            if is_weak && !leads {
                event.steps.push(Step::Ungrouped);
            }
        }
    }
}
