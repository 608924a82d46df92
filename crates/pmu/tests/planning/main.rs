//! Planning on described machines. The expected values are those of the vendors' manuals.

mod amd;
mod calls;
mod intel;
mod machines;
mod memory;
mod software;
mod syntax;

use machines::Model::*;
use machines::*;
use skidless_perfdata::{AttrFlags as F, BranchFilter, EventType, ReadFormat, SampleType as S};
use skidless_pmu::{
    CallGraph, Machine, Rate, Refusal, Request, Scope, plan_counting, plan_sampling,
};

fn with_branches(text: &str) -> Request {
    Request { branches: BranchFilter::ANY, ..events(text) }
}

fn with_period(text: &str, period: u64) -> Request {
    Request { rate: Some(Rate::Period(period)), ..events(text) }
}

#[test]
fn the_default_event_is_the_most_precise_that_the_machine_allows() {
    for (model, kernel, is_root) in ALL
        .into_iter()
        .flat_map(|m| [(m, OLD, true), (m, NEW, true), (m, OLD, false), (m, NEW, false)])
    {
        let plan = plan(&Machine { privileged: is_root, ..machine(model, kernel) }, events(""));
        let expected = match model {
            Skylake | SapphireRapids | AlderLake => (EventType::HARDWARE, 3),
            Zen2 | Zen3 | Zen4 | Zen5 if kernel == NEW => (IBS_OP, 2),
            Virtual => (EventType::SOFTWARE, 0),
            _ => (EventType::HARDWARE, 0),
        };
        let (event, case) = (&plan.events[0], format!("{model:?} {kernel:?} {is_root}"));
        assert_eq!((event.attr.kind, event.attr.precise_ip), expected, "{case}");
        assert_eq!(event.attr.flags.contains(F::EXCLUDE_KERNEL), !is_root, "{case}");
        assert_eq!(event.name.ends_with('u'), !is_root, "{case}");
        assert_eq!(has_finding(&plan, "user-only"), !is_root, "{case}");
        assert_eq!(
            has_finding(&plan, "imprecise-event"),
            expected == (EventType::HARDWARE, 0),
            "{case}"
        );
        assert_eq!(has_finding(&plan, "inexact-loss"), kernel == OLD, "{case}");
        assert_eq!(event.attr.read_format.contains(ReadFormat::LOST), kernel == NEW, "{case}");
        assert!(plan.choice.unwrap().contains(&event.name), "{case}");
    }
}

#[test]
fn the_clock_is_monotonic_unless_that_would_turn_large_pebs_off() {
    let clock =
        |model, request| plan_sampling(&request, &machine(model, NEW), &Names).unwrap().clock();
    ALL.into_iter().for_each(|model| assert_eq!(clock(model, events("")), Some(1), "{model:?}"));
    let large = with_period("cycles:pp", 100_003);
    assert_eq!(clock(Skylake, large.clone()), None);
    assert_eq!(clock(Skylake, Request { clock: Some(4), ..large }), Some(4));
}

#[test]
fn rates_that_we_choose_are_prime() {
    for rate in
        [attr(&machine(Skylake, NEW), events("")), attr(&machine(Zen3, NEW), with_branches(""))]
    {
        assert!((2..rate.sample_period).all(|divisor| !rate.sample_period.is_multiple_of(divisor)));
    }
}

#[test]
fn a_virtual_machine_is_named_as_the_cause() {
    let machine = machine(Virtual, NEW);
    for request in [
        events("instructions"),
        events("r1c4"),
        events("cpu/event=1/"),
        events("ibs_op//"),
        with_branches(""),
        with_branches("cycles:u"),
    ] {
        assert_refused(&machine, request, "virtual machine");
    }
    let plan = plan(&machine, events("cycles:upp"));
    assert_eq!((&*plan.events[0].name, plan.events[0].attr.precise_ip), ("cpu-clock:u", 0));
    assert!(has_finding(&plan, "substituted-event"));
}

#[test]
fn missing_rights_are_named_as_the_cause() {
    let machine = unprivileged(machine(Skylake, NEW));
    assert_refused(&machine, events("cycles:k"), "perf_event_paranoid=1");
    assert_refused(&machine, Request { scope: Scope::Cpus, ..events("") }, "perf_event_paranoid=0");
    assert_refused(&machine, Request { fields: S::PHYS_ADDR, ..events("") }, "paranoid is 2");
    assert_refused(&machine, events("cycles/branch_type=k/"), "paranoid is 2");
    assert_refused(&Machine { paranoid: None, ..machine }, events(""), "CONFIG_PERF_EVENTS");
}

#[test]
fn the_default_event_is_not_precise_where_stacks_are_dumped() {
    let machine = machine(Skylake, NEW);
    let dumping = Request { call_graph: Some(CallGraph::Dwarf(8192)), ..events("") };
    assert_eq!(attr(&machine, dumping).precise_ip, 0);
    assert_eq!(attr(&machine, events("")).precise_ip, 3);
}

#[test]
fn an_arm_server_has_counters_and_its_own_registers_but_no_precision() {
    for machine in [OLD, NEW].map(|kernel| machine(Arm, kernel)) {
        let alias = attr(&machine, events("l1d_cache"));
        assert_eq!((alias.kind.0, alias.config), (8, 4));
        assert_eq!(attr(&machine, events("cycles")).config, 0);
        assert_eq!(
            attr(&machine, events("cycles/call-graph=dwarf/")).sample_regs_user,
            (1 << 33) - 1
        );
        assert_eq!(attr(&machine, events("cycles/call-graph=fp/")).sample_regs_user, 1 << 30);
        assert_eq!(attr(&machine, events("mem:0x1000:x")).config2, 4);
        assert_refused(&machine, events("cycles:p"), "no precise mode");
        assert_refused(&machine, with_branches(""), "BRBE");
    }
}

#[test]
fn what_the_kernel_refuses_falls_back_step_by_step() {
    let (machine, mut request, mut tried) = (machine(Skylake, NEW), events(""), Vec::new());
    let last = loop {
        let plan = plan(&machine, request.clone());
        tried.push((plan.events[0].attr.kind.0, plan.events[0].attr.precise_ip));
        if !request.fallbacks.fall_back(&plan.events[0], &Refusal::new("it said no", "")) {
            break plan;
        }
    };
    assert_eq!(tried, [(0, 3), (0, 2), (0, 1), (0, 0), (1, 0)]);
    assert_eq!(last.choice.unwrap(), "cpu-clock, a timer, because it said no");

    let mut request = events("{cycles,instructions}:W,cycles:pp");
    let whole = plan(&machine, request.clone());
    assert!(!request.fallbacks.fall_back(&whole.events[2], &Refusal::new("", "")));
    assert!(request.fallbacks.fall_back(&whole.events[1], &Refusal::new("", "")));
    let split = plan(&machine, request);
    assert!(
        whole.events[1].is_member
            && !split.events[1].is_member
            && has_finding(&split, "split-group")
    );
}

#[test]
fn a_rate_is_never_changed_silently() {
    let machine = Machine { max_sample_rate: 2000, ..machine(Virtual, NEW) };
    let fast = Request { rate: Some(Rate::Frequency(9000)), ..events("") };
    for (request, rate) in [(fast.clone(), 2000), (with_period("", 100), 10_000)] {
        let plan = plan(&machine, request);
        assert!(plan.events[0].attr.sample_period == rate && has_finding(&plan, "changed-rate"));
    }
    assert_refused(&machine, Request { strict_frequency: true, ..fast }, "max_sample_rate is 2000");
}

#[test]
fn side_band_records_have_an_event_of_their_own() {
    let request = Request { call_graph: Some(CallGraph::Dwarf(8192)), ..events("cycles,faults") };
    for (kernel, has_build_ids) in [((5, 10), false), (NEW, true)] {
        let plan = plan_sampling(&request, &machine(Skylake, kernel), &Names).unwrap();
        let carries =
            |index: usize| plan.events[index].attr.flags.intersects(F::MMAP | F::COMM | F::TASK);
        assert_eq!([0, 1, 2].map(carries), [false, false, true]);
        assert_eq!(plan.events[2].attr.flags.contains(F::BUILD_ID), has_build_ids);
    }
}

#[test]
fn a_package_counter_keeps_its_cpus_and_its_unit() {
    let machine = machine(Skylake, NEW);
    let request = Request { scope: Scope::Cpus, ..events("power/energy-pkg/") };
    let event = plan_counting(&request, &machine, &Names).unwrap().events.remove(0);
    assert_eq!((event.cpus, event.unit), (Some(vec![0]), Some((2.5e-10, "Joules".to_owned()))));
    assert!(!event.attr.flags.contains(F::EXCLUDE_GUEST));
    assert_refused(&machine, events("energy-pkg"), "add -a");
}
