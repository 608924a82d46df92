//! Which events sample memory accesses on a machine.

use skidless_perfdata::SampleType;
use skidless_pmu::sample::Operation;
use skidless_pmu::software::Product;
use skidless_pmu::{EventGroup, Machine, Pmu, PmuChoice, Rate, Refusal, Request, parse_events};

/// perf's: just above the latency of the L2 cache, so that loads from the core's own caches do
/// not crowd out the rest.
const LEAST_LATENCY: u32 = 30;
const PAGE_FAULTS: &str = "page-faults/period=1/";

#[derive(Clone, Copy, Default)]
pub struct Wanted {
    /// `None` for both loads and stores.
    pub operation: Option<Operation>,
    pub least_latency: Option<u32>,
}

/// Completes a request for memory samples. Gives the words for any events that it chose.
pub fn prepare(
    request: &mut Request,
    wanted: Wanted,
    machine: &Machine,
) -> Result<Option<String>, Refusal> {
    request.fields |= SampleType::ADDR | SampleType::CPU;
    let mut choice = None;
    let mut from_hardware = hardware(wanted, machine);
    match emulate(request, wanted, from_hardware.clone().err(), machine) {
        Ok(true) => return Ok(None),
        Ok(false) => {}
        Err(why) if request.pmu == PmuChoice::Software => return Err(why),
        Err(why) => from_hardware = Err(why),
    }
    if request.events.is_empty() {
        let (events, how) = from_hardware.or_else(|why| stand_in(wanted, request.rate, why))?;
        request.events = parse_events(&events)?;
        choice = Some(how);
    } else {
        let groups = request.events.iter().map(|group| expand(group, wanted, machine));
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

/// Gives the request to the software PMU, if the user's choice and the `missing` hardware call for it.
fn emulate(
    request: &mut Request,
    wanted: Wanted,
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
    request.emulation = Some(emulation);
    Ok(true)
}

/// Replaces perf's names for the memory events.
fn expand(
    group: &EventGroup,
    wanted: Wanted,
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
    parse_events(&hardware(Wanted { operation, ..wanted }, machine)?.0)
}

/// The events, and what they are in words.
fn hardware(wanted: Wanted, machine: &Machine) -> Result<(String, String), Refusal> {
    if machine.pmu("ibs_op").is_some() {
        let filter = wanted.least_latency.map_or(String::new(), |cycles| format!("ldlat={cycles}"));
        let events = format!("ibs_op/{filter}/");
        let kinds =
            wanted.operation.map_or("", |_| "; `mem report -t` then chooses loads or stores");
        let how = format!("{events}, with IBS, which samples all kinds of op{kinds}");
        return Ok((events, how));
    }
    let cores = machine.core_pmus();
    let events = Vec::from_iter(cores.iter().flat_map(|core| pebs_events(core, wanted))).join(",");
    match (events.is_empty(), cores.is_empty()) {
        (false, _) => Ok((events.clone(), format!("{events}, with PEBS"))),
        (true, true) => Err(machine.why_no_pmu()),
        (true, false) => Err(Refusal::new(
            "this CPU offers neither PEBS memory events nor IBS",
            "`skidless doctor` shows what it can sample",
        )),
    }
}

fn pebs_events(core: &Pmu, wanted: Wanted) -> impl Iterator<Item = String> {
    let threshold = format!(",ldlat={}", wanted.least_latency.unwrap_or(LEAST_LATENCY));
    let events =
        [(Operation::Load, "mem-loads", threshold), (Operation::Store, "mem-stores", "".into())];
    events.into_iter().filter_map(move |(operation, alias, terms)| {
        let is_there = core.aliases.contains_key(alias) && core.cap("max_precise") > 0;
        let is_wanted = wanted.operation.is_none_or(|only| only == operation);
        (is_there && is_wanted).then(|| format!("{}/{alias}{terms}/P", core.name))
    })
}

/// Page faults have addresses on every machine.
fn stand_in(wanted: Wanted, rate: Option<Rate>, why: Refusal) -> Result<(String, String), Refusal> {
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

#[cfg(test)]
mod tests {
    use skidless_pmu::{KernelVersion, Vendor, plan_sampling};
    use skidless_record::SystemCatalogue;
    use skidless_testkit::Scratch;

    use super::*;

    fn pmu(name: &str, kind: u32, aliases: &[(&str, &str)]) -> Pmu {
        let map =
            |pairs: &[(&str, &str)]| pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        Pmu {
            name: name.into(),
            kind: skidless_perfdata::EventType(kind),
            is_core: name.starts_with("cpu"),
            cpus: None,
            formats: map(&[
                ("event", "config:0-7"),
                ("umask", "config:8-15"),
                ("ldlat", "config1:0-15"),
            ]),
            aliases: map(aliases),
            caps: map(&[("max_precise", "3"), ("pmu_name", "skylake")]),
        }
    }

    fn intel(name: &str, kind: u32) -> Pmu {
        let loads = ("mem-loads", "event=0xcd,umask=0x1,ldlat=3");
        pmu(name, kind, &[loads, ("mem-stores", "event=0xd0,umask=0x82")])
    }

    /// The type, config, config1 and precision of each sampled event, and whether it is raw.
    fn planned(vendor: Vendor, pmus: Vec<Pmu>, wanted: Wanted) -> Vec<(u32, u64, u64, u8, bool)> {
        let mut machine = Machine::read(Scratch::default().folder());
        (machine.cpu.vendor, machine.pmus, machine.kernel) = (vendor, pmus, KernelVersion(6, 12));
        (machine.paranoid, machine.privileged) = (Some(2), true);
        let mut request = Request::default();
        prepare(&mut request, wanted, &machine).unwrap();
        let plan = plan_sampling(&request, &machine, &SystemCatalogue::default()).unwrap();
        let attrs = plan.events.iter().filter(|it| !it.is_side_band).map(|it| it.attr);
        let summary = |attr: skidless_perfdata::Attr| {
            assert!(attr.sample_type.contains(SampleType::ADDR | SampleType::DATA_SRC));
            let is_raw = attr.sample_type.contains(SampleType::RAW);
            (attr.kind.0, attr.config, attr.config1, attr.precise_ip, is_raw)
        };
        attrs.map(summary).collect()
    }

    #[test]
    fn intel_samples_slow_loads_and_all_stores() {
        let events = planned(Vendor::Intel, vec![intel("cpu", 4)], Wanted::default());
        assert_eq!(events, [(4, 0x1cd, 30, 3, false), (4, 0x82d0, 0, 3, false)]);
    }

    #[test]
    fn each_core_type_gets_its_own_event() {
        let wanted = Wanted { operation: Some(Operation::Load), least_latency: Some(64) };
        let events =
            planned(Vendor::Intel, vec![intel("cpu_atom", 10), intel("cpu_core", 4)], wanted);
        assert_eq!(events, [(4, 0x1cd, 64, 3, false), (10, 0x1cd, 64, 3, false)]);
    }

    #[test]
    fn amd_samples_ops_with_their_registers() {
        let pmus = vec![pmu("cpu", 4, &[]), pmu("ibs_op", 11, &[])];
        assert_eq!(planned(Vendor::Amd, pmus, Wanted::default()), [(11, 0, 0, 0, true)]);
    }

    #[test]
    fn page_faults_stand_in() {
        for pmus in [vec![], vec![pmu("cpu", 4, &[])]] {
            assert_eq!(planned(Vendor::Other, pmus, Wanted::default()), [(1, 2, 0, 0, false)]);
        }
    }
}
