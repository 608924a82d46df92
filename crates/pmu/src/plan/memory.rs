//! Which events sample memory accesses on a machine.

use skidless_perfdata::SampleType;

use super::choice::Choice;
use super::ladder::Source;
use super::{PmuChoice, Request, pebs};
use crate::sample::Operation;
use crate::software::Product;
use crate::{EventGroup, Machine, Pmu, Rate, Refusal, parse_events};

/// As in perf, this is just above the latency of the L2 cache, so that loads from the core's own
/// caches do not crowd out the rest.
const LEAST_LATENCY: u32 = 30;
const PAGE_FAULTS: &str = "page-faults/period=1/";

/// Which memory accesses to sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryEvents {
    /// `None` for both loads and stores.
    pub operation: Option<Operation>,
    pub least_latency: Option<u32>,
}

impl MemoryEvents {
    /// Completes a request for memory samples.
    pub(super) fn apply(self, request: &mut Request, machine: &Machine) -> Result<Choice, Refusal> {
        request.fields |= SampleType::ADDR | SampleType::CPU;
        let mut choice = Choice::default();
        let mut from_hardware = hardware(self, request, machine)
            .and_then(|found| check_hardware(request, machine).map(|()| found));
        match emulate(request, self, from_hardware.clone().err(), machine) {
            Ok(true) => {
                let source = (request.pmu == PmuChoice::Auto).then_some(Source::SoftwarePmu);
                return Ok(Choice { source, ..choice });
            }
            Ok(false) => {}
            Err(why) if request.pmu == PmuChoice::Software => return Err(why),
            Err(why) => from_hardware = Err(why),
        }
        if request.events.is_empty() {
            // Only the hardware knows latencies.
            let is_replaceable = from_hardware.is_ok() && self.least_latency.is_none();
            let (events, how) = from_hardware.or_else(|why| stand_in(self, request.rate, why))?;
            request.events = parse_events(&events)?;
            choice.description = Some(how);
            choice.source = is_replaceable.then_some(Source::MemoryHardware);
        } else {
            let groups = request.events.iter().map(|group| expand(group, self, request, machine));
            request.events = groups.collect::<Result<Vec<_>, _>>()?.concat();
        }
        request.fields |= SampleType::DATA_SRC | SampleType::WEIGHT;
        // The registers say more than the kernel derives from them, and old kernels derive nothing.
        let mut events = request.events.iter().flat_map(|group| &group.events);
        if events.any(|event| event.text.starts_with("ibs_op")) {
            request.fields |= SampleType::RAW;
        }
        Ok(choice)
    }
}

/// Whether to choose the hardware that the machine lists.
fn check_hardware(request: &Request, machine: &Machine) -> Result<(), Refusal> {
    let may_be_basic = machine.core_pmus().iter().any(|core| pebs::may_be_basic(core, machine));
    if may_be_basic && request.pmu == PmuChoice::Auto {
        return Err(Refusal::new(
            "PEBS gives a KVM guest no data addresses",
            "under another hypervisor, try --pmu hardware",
        ));
    }
    request.fallbacks.allow(Source::MemoryHardware)
}

/// Gives the request to the software PMU, if the user's choice and the `missing` hardware call for it.
fn emulate(
    request: &mut Request,
    wanted: MemoryEvents,
    missing: Option<Refusal>,
    machine: &Machine,
) -> Result<bool, Refusal> {
    let product = match wanted.operation {
        Some(Operation::Load) => Product::Loads,
        Some(_) => Product::Stores,
        None => Product::Accesses,
    };
    let missing = missing.filter(|_| request.events.is_empty() && wanted.least_latency.is_none());
    let Some(emulation) = request.pmu.emulation(product, missing) else { return Ok(false) };
    if wanted.least_latency.is_some() {
        return Err(Refusal::new("the software PMU knows no latencies", "leave --ldlat out"));
    }
    emulation.check(request, machine)?;
    request.fallbacks.allow(Source::SoftwarePmu)?;
    request.emulation = Some(emulation);
    Ok(true)
}

/// Replaces perf's names for the memory events.
fn expand(
    group: &EventGroup,
    wanted: MemoryEvents,
    request: &Request,
    machine: &Machine,
) -> Result<Vec<EventGroup>, Refusal> {
    let operation = match &group.events[..] {
        [only] if only.text == "ldlat-loads" => Some(Operation::Load),
        [only] if only.text == "ldlat-stores" => Some(Operation::Store),
        [only] if only.text == "mem-ldst" => None,
        [only] if only.text == "list" => {
            let remedy = "give ldlat-loads, ldlat-stores, mem-ldst, a watchpoint such as \
                          mem:VARIABLE:w, or anything from `skidless list`";
            return Err(Refusal::mistake("perf's -e list is not supported", remedy));
        }
        _ => return Ok(vec![group.clone()]),
    };
    parse_events(&hardware(MemoryEvents { operation, ..wanted }, request, machine)?.0)
}

/// The events, and what they are in words.
fn hardware(
    wanted: MemoryEvents,
    request: &Request,
    machine: &Machine,
) -> Result<(String, String), Refusal> {
    if machine.pmu("ibs_op").is_some() {
        let filter = wanted.least_latency.map_or(String::new(), |cycles| format!("ldlat={cycles}"));
        let events = format!("ibs_op/{filter}/");
        let kinds =
            wanted.operation.map_or("", |_| "; `mem report -t` then chooses loads or stores");
        let how = format!("{events}, with IBS, which samples all kinds of op{kinds}");
        return Ok((events, how));
    }
    let cores = machine.core_pmus();
    let usable = cores.iter().filter(|core| {
        request.covers(core.cpus.as_deref()) && pebs::precision(core, machine).is_ok()
    });
    let events = Vec::from_iter(usable.flat_map(|core| pebs_events(core, wanted))).join(",");
    match (events.is_empty(), cores.is_empty()) {
        (false, _) => Ok((events.clone(), format!("{events}, with PEBS"))),
        (true, true) => Err(machine.why_no_pmu()),
        (true, false) => Err(Refusal::new(
            "this CPU offers neither PEBS memory events nor IBS",
            "`skidless doctor` shows what it can sample",
        )),
    }
}

fn pebs_events(core: &Pmu, wanted: MemoryEvents) -> impl Iterator<Item = String> {
    let threshold = format!(",ldlat={}", wanted.least_latency.unwrap_or(LEAST_LATENCY));
    let events =
        [(Operation::Load, "mem-loads", threshold), (Operation::Store, "mem-stores", "".into())];
    events.into_iter().filter_map(move |(operation, alias, terms)| {
        let is_there = core.aliases.contains_key(alias);
        let is_wanted = wanted.operation.is_none_or(|only| only == operation);
        (is_there && is_wanted).then(|| format!("{}/{alias}{terms}/P", core.name))
    })
}

/// Page faults have addresses on every machine.
fn stand_in(
    wanted: MemoryEvents,
    rate: Option<Rate>,
    why: Refusal,
) -> Result<(String, String), Refusal> {
    if wanted.least_latency.is_some() {
        return Err(why.of("--ldlat needs hardware that samples loads"));
    }
    let how = format!(
        "page faults instead of loads and stores, because {}. They show only each page's first \
         use, without levels or latencies; -e mem:VARIABLE:w watches every write to a variable",
        why.cause
    );
    Ok((if rate.is_some() { "page-faults" } else { PAGE_FAULTS }.into(), how))
}
