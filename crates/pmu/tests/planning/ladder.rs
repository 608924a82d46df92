//! The fall-backs, with every error of `perf_event_open` injected at every step.

use std::io;

use skidless_perfdata::Attr;
use skidless_pmu::{CallSource, Calls, Plan, PlannedEvent, PmuChoice, Preset, Refusal};

use crate::*;

const EACCES: i32 = 13;
const EINVAL: i32 = 22;
const EMFILE: i32 = 24;
/// Those of the manual page, with ENXIO and ENOMEM. ESRCH is about a thread and not an event.
const ERRORS: [i32; 17] =
    [1, 2, 4, 6, 7, 9, 12, EACCES, 14, 16, 19, EINVAL, EMFILE, 28, 38, 75, 95];

type Planner = fn(&Request, &Machine, &dyn skidless_pmu::Catalogue) -> Result<Plan, Refusal>;

/// The plans that were tried, and the refusal after the last, unless the kernel accepted that.
struct Descent {
    plans: Vec<Plan>,
    refusal: Option<Refusal>,
}

/// Does as the recorder does. `kernel` gives the event that it refuses in a plan, and the error.
fn descend(
    planner: Planner,
    machine: &Machine,
    mut request: Request,
    kernel: impl Fn(&Plan) -> Option<(&PlannedEvent, i32)>,
) -> Descent {
    let (names, mut plans) = (Names { has_uprobes: machine.privileged }, Vec::new());
    let refusal = loop {
        assert!(plans.len() < 100, "the ladder does not end");
        match planner(&request, machine, &names) {
            Ok(plan) => plans.push(plan),
            Err(why) => break Some(why),
        }
        let Some((event, number)) = kernel(&plans[plans.len() - 1]) else { break None };
        let error = io::Error::from_raw_os_error(number);
        let why = machine.explain(&event.attr, &error).of(refusal_of(plans.len() - 1));
        if !request.fallbacks.fall_back(event, &error, &why) {
            break Some(why);
        }
    };
    Descent { plans, refusal }
}

fn refusal_of(plan: usize) -> String {
    format!("<refusal of plan {plan}>")
}

fn opened(plan: &Plan) -> Vec<&PlannedEvent> {
    plan.events.iter().filter(|it| !it.is_made() && !it.is_refused && !it.is_side_band).collect()
}

fn attrs(plan: &Plan) -> Vec<Attr> {
    opened(plan).iter().map(|event| event.attr).collect()
}

fn says(plan: &Plan, phrase: &str) -> bool {
    plan.findings.iter().any(|finding| finding.message.contains(phrase))
}

fn source(plan: &Plan) -> String {
    let event = opened(plan).pop().unwrap();
    match (event.attr.kind, event.attr.precise_ip) {
        _ if plan.ticks.is_some() => "software".into(),
        _ if event.attr.is_timer() => "timer".into(),
        (EventType::SOFTWARE, _) => "faults".into(),
        (EventType::BREAKPOINT, _) => "breakpoints".into(),
        _ if event.symbol.is_some() => "uprobes".into(),
        (IBS_OP, _) => "ibs".into(),
        (_, 0) => "counter".into(),
        (_, precision) => "p".repeat(precision.into()),
    }
}

/// Every described machine, with an old and a new kernel, for root and for an ordinary user.
fn machines() -> impl Iterator<Item = (String, Machine)> {
    let both = ALL.into_iter().flat_map(|model| [OLD, NEW].map(|kernel| (model, kernel)));
    both.flat_map(|(model, kernel)| {
        let (root, case) = (machine(model, kernel), format!("{model:?} {kernel:?}"));
        [(format!("{case} user"), unprivileged(root.clone())), (case, root)]
    })
}

fn automatic(request: Request) -> Request {
    Request { pmu: PmuChoice::Auto, ..request }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn every_command_steps_down_with_a_finding_on_any_error() {
    let with_stacks = Request { call_graph: Some(CallGraph::Unwound(8192)), ..events("") };
    // Each command with the last source that is left to it on x86-64.
    let commands = [
        ("record", automatic(events("")), "timer"),
        ("record -g", automatic(with_stacks), "timer"),
        ("record -b", automatic(with_branches("")), "software"),
        ("explain", Request { preset: Some(Preset::Causes), ..events("") }, "timer"),
        ("mem or c2c record", memory(), "faults"),
        ("values record", calls(0), "software"),
        ("values record --at f", calls(1), "software"),
    ];
    for (case, machine) in machines() {
        for (command, request, last) in &commands {
            for (error, is_last) in ERRORS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
                let case = format!("{command} on {case}, error {error}");
                let Descent { plans, refusal } =
                    descend(plan_sampling, &machine, request.clone(), |plan| {
                        let events = opened(plan);
                        Some((events[if is_last { events.len() - 1 } else { 0 }], error))
                    });
                for (step, pair) in plans.windows(2).enumerate() {
                    assert_ne!(attrs(&pair[0]), attrs(&pair[1]), "{case}");
                    assert!(says(&pair[1], &refusal_of(step)), "{case}: {:?}", pair[1].findings);
                }
                let refusal = refusal.unwrap().cause;
                if *last == "software" && machine.cpu.vendor == skidless_pmu::Vendor::Arm {
                    assert!(refusal.contains("runs only on x86-64"), "{case}: {refusal}");
                } else {
                    assert_eq!(source(&plans[plans.len() - 1]), *last, "{case}");
                    assert!(refusal.contains(&refusal_of(plans.len() - 1)), "{case}: {refusal}");
                }
            }
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_steps_come_in_order() {
    for (model, request, expected) in [
        (Skylake, events(""), "ppp pp p counter timer"),
        (Zen4, events(""), "ibs counter timer"),
        (IceLake, with_branches(""), "ppp pp p counter software"),
        (Zen3, with_branches(""), "counter software"),
        // Loads that are not precise have no addresses.
        (SapphireRapids, memory(), "ppp pp p software faults"),
        (Zen4, memory(), "ibs software faults"),
        (IceLake, calls(0), "p software"),
        (IceLake, calls(4), "p breakpoints uprobes software"),
        (IceLake, calls(5), "p uprobes software"),
    ] {
        let descent = descend(plan_sampling, &machine(model, NEW), automatic(request), |plan| {
            Some((opened(plan).pop()?, EINVAL))
        });
        let mut sources = Vec::from_iter(descent.plans.iter().map(source));
        sources.dedup();
        assert_eq!(sources.join(" "), expected, "{model:?}");
    }
}

#[test]
fn only_what_the_kernel_objects_to_is_given_up() {
    let machine = machine(Skylake, NEW);
    let accepted = |error, objects: fn(&Attr) -> bool| {
        let mut descent = descend(plan_sampling, &machine, events(""), |plan| {
            Some((plan.events.iter().find(|event| objects(&event.attr))?, error))
        });
        assert_eq!(descent.refusal, None);
        let plan = descent.plans.pop().unwrap();
        let (event, side_band) = (plan.events[0].attr, plan.events[1].attr);
        let kinds = Vec::from_iter(plan.findings.iter().map(|finding| finding.kind.to_string()));
        let sees_kernel = !event.flags.contains(F::EXCLUDE_KERNEL);
        (event.precise_ip, sees_kernel, side_band.flags.contains(F::BUILD_ID), kinds.join(" "))
    };
    let too_precise = accepted(EACCES, |attr| attr.precise_ip > 2);
    assert_eq!(too_precise, (2, true, true, "imprecise-event".into()));
    let too_new = accepted(EINVAL, |attr| attr.flags.contains(F::BUILD_ID));
    assert_eq!(too_new, (3, true, false, "fell-back".into()));
    let privileged = accepted(EACCES, |attr| !attr.flags.contains(F::EXCLUDE_KERNEL));
    assert_eq!(privileged, (3, false, true, "user-only".into()));
}

#[test]
fn what_was_named_is_never_replaced() {
    let from =
        |source| preset(Preset::Calls(Calls { functions: vec!["f".into()], source: Some(source) }));
    let requests = [
        automatic(events("cycles")),
        automatic(events("cycles:pp")),
        automatic(events("ibs_op//")),
        automatic(with_branches("cycles")),
        automatic(Request { call_graph: Some(CallGraph::Lbr), ..events("cycles") }),
        Request { events: events("cycles:p").events, ..memory() },
        Request { pmu: PmuChoice::Software, ..memory() },
        from(CallSource::Pebs),
        from(CallSource::Breakpoint),
        from(CallSource::Uprobe),
    ];
    let identity = |plan: &Plan| {
        let attrs = plan.events.iter().map(|event| event.attr);
        Vec::from_iter(attrs.map(|it| (it.kind, it.config, it.precise_ip, it.sample_regs_intr)))
    };
    let mut tried = [0; 10];
    for (case, machine) in machines() {
        for (index, error) in (0..requests.len()).flat_map(|it| ERRORS.map(|error| (it, error))) {
            let Descent { plans, refusal } =
                descend(plan_sampling, &machine, requests[index].clone(), |plan| {
                    Some((opened(plan)[0], error))
                });
            let Some(first) = plans.first() else { continue };
            let case = format!("request {index} on {case}, error {error}");
            assert!(plans.iter().all(|plan| identity(plan) == identity(first)), "{case}");
            let (cause, last) = (refusal.unwrap().cause, refusal_of(plans.len() - 1));
            assert!(cause.contains(&last), "{case}: {cause}");
            tried[index] += 1;
        }
    }
    assert!(!cfg!(target_arch = "x86_64") || !tried.contains(&0), "{tried:?}");
}

#[test]
fn the_hardware_is_not_replaced_by_software_if_it_was_asked_for() {
    for request in [with_branches(""), calls(0), memory()] {
        let request = Request { pmu: PmuChoice::Hardware, ..request };
        let descent = descend(plan_sampling, &machine(IceLake, NEW), request, |plan| {
            Some((opened(plan)[0], EINVAL))
        });
        assert!(!descent.plans.is_empty() && descent.plans.iter().all(|plan| plan.ticks.is_none()));
    }
}

/// KVM's records are basic, so its guests' kernels refuse XMM registers.
#[test]
fn a_guest_does_not_read_arguments_from_basic_pebs_records() {
    let on_guest = |request| {
        descend(plan_sampling, &machine(PebsGuest, NEW), request, |plan| {
            Some((plan.events.iter().find(|it| it.attr.sample_regs_intr >> 32 != 0)?, EINVAL))
        })
    };
    let (chosen, cause) = (on_guest(calls(1)).plans.pop().unwrap(), "PEBS captures no registers");
    assert!(source(&chosen) == "breakpoints" && says(&chosen, cause), "{chosen:?}");
    let named = on_guest(Request { interrupt_registers: 3 << 32, ..automatic(events("")) });
    assert!(named.refusal.unwrap().cause.contains(cause));
}

#[test]
fn stat_goes_on_without_any_of_its_default_events() {
    for (case, machine) in machines() {
        for error in ERRORS {
            let Descent { plans, refusal } = descend(plan_counting, &machine, events(""), |plan| {
                Some((opened(plan).pop()?, error))
            });
            let case = format!("{case}, error {error}");
            for (step, pair) in plans.windows(2).enumerate() {
                assert_ne!(attrs(&pair[0]), attrs(&pair[1]), "{case}");
                let is_foreseen = machine.core_pmus().is_empty()
                    && opened(&pair[0]).pop().unwrap().attr.kind == EventType::HARDWARE;
                assert!(is_foreseen || says(&pair[1], &refusal_of(step)), "{case}");
            }
            assert_eq!(opened(&plans[plans.len() - 1]).len(), 1, "{case}");
            assert!(refusal.unwrap().cause.contains(&refusal_of(plans.len() - 1)), "{case}");
        }
    }
}

/// An Intel guest gives ENXIO for events that need a register that it lacks.
#[test]
fn stat_calls_a_named_event_unsupported_only_if_the_machine_lacks_it() {
    let plan = plan_counting(&events("LLC-loads"), &machine(BasicGuest, NEW), &NAMES).unwrap();
    let is_absent =
        |&number: &i32| plan.events[0].is_unsupported(&io::Error::from_raw_os_error(number));
    assert_eq!(Vec::from_iter(ERRORS.into_iter().filter(is_absent)), [2, 6, EINVAL, 38, 95]);
}

#[test]
fn only_a_weak_group_is_split() {
    for (text, is_split) in [("{cycles,instructions}:W", true), ("{cycles,instructions}", false)] {
        let mut descent = descend(plan_sampling, &machine(Skylake, NEW), events(text), |plan| {
            Some((plan.events.iter().find(|event| event.is_member)?, EINVAL))
        });
        assert_eq!(descent.refusal.is_none(), is_split);
        assert_eq!(has_finding(&descent.plans.pop().unwrap(), "split-group"), is_split);
    }
}
