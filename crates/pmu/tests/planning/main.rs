//! Planning on described machines. The expected values are those of the vendors' manuals.

mod amd;
mod calls;
mod intel;
mod ladder;
mod machines;
mod memory;
mod software;
mod syntax;

use machines::Model::*;
use machines::*;
use skidless_perfdata::{AttrFlags as F, BranchFilter, EventType, ReadFormat, SampleType as S};
use skidless_pmu::{CallGraph, Machine, Rate, Request, Scope, plan_counting, plan_sampling};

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
            Zen2 | Zen3 | Zen4 | Zen5 if kernel == NEW => (IBS_OP, 2),
            Virtual => (EventType::SOFTWARE, 0),
            Zen2 | Zen3 | Zen4 | Zen5 | Arm | BasicGuest => (EventType::HARDWARE, 0),
            _ => (EventType::HARDWARE, 3),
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
        |model, request| plan_sampling(&request, &machine(model, NEW), &NAMES).unwrap().clock();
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
        assert_refused(&machine, events("cycles/call-graph=lbr/"), "only Intel's LBR");
        let mut advice = plan(&machine, events("")).findings.into_iter().filter_map(|it| it.remedy);
        assert!(!advice.any(|remedy| remedy.contains("modifier")));
    }
}

#[test]
fn groups_that_may_take_turns_on_the_counters_keep_their_times() {
    for (model, text, expected) in [
        (Arm, "cycles,instructions", true),
        (Arm, "{cpu-clock,cycles},instructions", true),
        (Arm, "{cycles,instructions}", false),
        (Arm, "cycles,faults", false),
        (AlderLake, "cycles", false),
    ] {
        let plan = plan_sampling(&events(text), &machine(model, NEW), &NAMES).unwrap();
        for event in plan.events {
            let has_times = event.attr.read_format.contains(ReadFormat::TOTAL_TIME_RUNNING);
            assert_eq!(has_times, expected, "{} of {text}", event.name);
        }
    }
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
        let plan = plan_sampling(&request, &machine(Skylake, kernel), &NAMES).unwrap();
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
    let event = plan_counting(&request, &machine, &NAMES).unwrap().events.remove(0);
    assert_eq!((event.cpus, event.unit), (Some(vec![0]), Some((2.5e-10, "Joules".to_owned()))));
    assert!(!event.attr.flags.contains(F::EXCLUDE_GUEST));
    assert_refused(&machine, events("energy-pkg"), "add -a");
}

#[test]
fn tracers_are_refused_by_name_whether_or_not_the_machine_has_them() {
    for machine in [Skylake, Arm, Virtual].map(|model| machine(model, NEW)) {
        for (text, name) in [
            ("intel_pt//", "intel_pt"),
            ("intel_pt/tsc/u", "intel_pt"),
            ("arm_spe_0//", "arm_spe_0"),
        ] {
            assert_refused(&machine, events(text), &format!("{name} is not supported"));
            assert!(plan_counting(&events(text), &machine, &NAMES).is_err());
        }
    }
    assert_refused(&machine(Skylake, NEW), events("intel_*//"), "intel_pt is not supported");
}

/// The kernel derives the branches' levels from the exclude bits, and the hypervisor's are privileged.
#[test]
fn user_mode_branches_need_no_privilege() {
    let request = Request { all_user: true, ..with_branches("") };
    let attr = attr(&unprivileged(machine(Skylake, NEW)), request);
    assert!(attr.flags.contains(F::EXCLUDE_KERNEL | F::EXCLUDE_HV));
}

#[test]
fn above_level_2_only_cap_sys_admin_helps() {
    let with_perfmon = Machine { paranoid: Some(3), is_admin: false, ..machine(Skylake, NEW) };
    let denied = std::io::ErrorKind::PermissionDenied.into();
    for machine in [unprivileged(with_perfmon.clone()), with_perfmon] {
        let why = machine.explain(&attr(&machine, events("")), &denied).to_string();
        assert!(why.contains("paranoid is 3") && why.ends_with("CAP_SYS_ADMIN"), "{why}");
    }
}

#[test]
fn only_software_events_can_have_a_clock_that_is_adjusted() {
    for (clock, name) in [(0, "realtime"), (7, "boottime"), (11, "tai")] {
        let with_clock = |text| Request { clock: Some(clock), ..events(text) };
        let (intel, cause) = (machine(Skylake, NEW), format!("the clock {name} only for software"));
        assert_refused(&intel, with_clock("cycles"), &cause);
        assert_refused(&machine(Zen4, NEW), with_clock("ibs_op//"), &cause);
        let chosen = plan(&intel, with_clock(""));
        assert!(chosen.events[0].attr.is_timer() && has_finding(&chosen, "fell-back"));
        let tracepoint = attr(&intel, with_clock("sched:sched_switch"));
        let why = intel.explain(&tracepoint, &std::io::ErrorKind::InvalidInput.into());
        assert!(why.cause.contains(&cause), "{why}");
    }
}

#[test]
fn dumps_that_will_not_be_unwound_are_warned_of() {
    let dumping = |request| Request { call_graph: Some(CallGraph::Dwarf(8192)), ..request };
    for (model, request, is_warned) in [
        (Skylake, memory(), true),
        (Zen4, events("ibs_op:LOAD"), true),
        (Skylake, events(""), false),
        (Virtual, events("cycles:p"), false),
    ] {
        let plan = plan(&machine(model, NEW), dumping(request));
        assert_eq!(has_finding(&plan, "precise-dumps"), is_warned, "{model:?}");
    }
}
