//! Choosing the source of a recording's samples. Every plan chooses anew, so that it can step down.

use skidless_findings::Finding;
use skidless_perfdata::SampleType;

use super::ladder::{Source, Step};
use super::sampling::plan_events;
use super::software::{Emulation, TIMER_FREQUENCY_FOR_CAUSES};
use super::{Calls, MemoryEvents, Plan, PmuChoice, Request};
use crate::options::XMM_REGISTERS;
use crate::software::Product;
use crate::{CallGraph, Catalogue, Machine, Refusal, Vendor, parse_events, parse_registers};

/// What a command wants sampled, with whichever events the machine has for it.
#[derive(Clone, Debug)]
pub enum Preset {
    Memory(MemoryEvents),
    Calls(Calls),
    /// All that `explain` can use, and that cannot harm the target.
    Causes,
}

/// What was chosen for a request.
#[derive(Default)]
pub(super) struct Choice {
    pub description: Option<String>,
    /// `None` if nothing may take the place of the events.
    pub source: Option<Source>,
    pub finding: Option<Finding>,
}

/// Plans a recording. Its last event carries the side-band records.
pub fn plan_sampling(
    request: &Request,
    machine: &Machine,
    catalogue: &dyn Catalogue,
) -> Result<Plan, Refusal> {
    let mut completed = request.clone();
    let choice = match &request.preset {
        Some(Preset::Memory(wanted)) => wanted.apply(&mut completed, machine)?,
        Some(Preset::Calls(wanted)) => wanted.apply(&mut completed, machine, catalogue)?,
        Some(Preset::Causes) => causes(&mut completed, machine)?,
        None => Choice { source: default_source(request, machine), ..Choice::default() },
    };
    let why = match plan_events(&completed, machine, catalogue) {
        Ok(plan) => return Ok(choice.add_to(plan, request)),
        Err(why) => why,
    };
    // A refusal that the planner foresees steps down as the kernel's would. If no other source
    // serves either, the obstacle to the best one is the one worth removing.
    let source = choice.source.filter(|_| !why.is_mistake);
    match source.and_then(|source| request.fallbacks.without(source, &why)) {
        Some(fallbacks) => {
            let lesser = Request { fallbacks, ..request.clone() };
            plan_sampling(&lesser, machine, catalogue).map_err(|_| why)
        }
        None => Err(why),
    }
}

/// A timer with stacks and waits, and everything from the software PMU where that can run.
fn causes(request: &mut Request, machine: &Machine) -> Result<Choice, Refusal> {
    request.call_graph.get_or_insert(CallGraph::Unwound(CallGraph::USUAL_DUMP));
    (request.off_cpu, request.switch_events, request.pmu) = (true, true, PmuChoice::Hardware);
    // A lock costs its holder's time only while a CPU is free for a waiter.
    request.fields |= SampleType::CPU;
    let emulation = Emulation { product: Product::Branches, name: None, because: None };
    let is_allowed = request.fallbacks.allow(Source::SoftwarePmu).is_ok();
    if !is_allowed || emulation.check(request, machine).is_err() {
        request.events = parse_events("cpu-clock")?;
        request.usual_frequency = Some(TIMER_FREQUENCY_FOR_CAUSES);
        return Ok(Choice::default());
    }
    request.fields |= SampleType::ADDR | SampleType::DATA_SRC;
    request.interrupt_registers = parse_registers("", machine)?;
    request.emulation = Some(emulation);
    Ok(Choice { source: Some(Source::SoftwarePmu), ..Choice::default() })
}

/// The source of plain `record`, if another could do all that the flags ask for.
fn default_source(request: &Request, machine: &Machine) -> Option<Source> {
    let needs_hardware = request.call_graph == Some(CallGraph::Lbr)
        || machine.cpu.vendor == Vendor::Intel && request.interrupt_registers & XMM_REGISTERS != 0;
    if !request.events.is_empty() || needs_hardware {
        None
    } else if request.branches.is_empty() {
        Some(Source::Cycles)
    } else {
        (request.pmu == PmuChoice::Auto).then_some(Source::BranchRecords)
    }
}

impl Choice {
    fn add_to(self, mut plan: Plan, request: &Request) -> Plan {
        let is_in_use = |source: &Source| match source {
            Source::Cycles | Source::BranchRecords => !plan.events[0].attr.is_timer(),
            _ => true,
        };
        let step = self.source.filter(is_in_use).map(Step::Without);
        for event in plan.events.iter_mut().filter(|event| !event.is_side_band) {
            event.steps.extend(step);
        }
        plan.findings.splice(0..0, request.fallbacks.findings().chain(self.finding));
        Plan { choice: self.description.or(plan.choice), ..plan }
    }
}
