use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use skidless_pmu::{name_of, named_events, parse_events};

use super::*;

#[test]
fn every_listed_event_can_be_asked_for_by_its_name() {
    let machine = machine(Skylake, NEW);
    let is_time = |name: &str| skidless_pmu::TimeEvent::ALL.iter().any(|time| time.1 == name);
    for event in named_events(&machine).into_iter().filter(|event| !is_time(&event.name)) {
        let attr = attr(&machine, Request { scope: Scope::Cpus, ..events(&event.name) });
        if ["hardware", "cache"].contains(&event.kind) {
            assert_eq!(name_of(&attr), event.name);
        }
    }
}

#[test]
fn other_spellings_mean_the_same() {
    let machine = machine(Skylake, NEW);
    for (one, other) in [
        ("l1d-read-miss", "L1-dcache-load-misses"),
        ("cpu/event=0xc4,umask=0x20,inv,cmask=2/u", "r28020c4:u"),
        ("cpu/r1c4/:k", "cpu/config=0x1c4/k"),
        ("cycles:u/period=7/", "name{cpu/cycles,period=7/}:u"),
        ("sched:sched_sw*", "sched:sched_switch"),
        ("mem:4096/4:rw/period=3/u", "mem:0x1000/period=3/:u"),
    ] {
        assert_eq!(attr(&machine, events(one)), attr(&machine, events(other)), "{one}");
    }
}

#[test]
fn mistakes_are_named() {
    for (text, phrase) in [
        ("", "no name"),
        ("a,,b", "no name"),
        ("{a,b", "no `}`"),
        ("{a,{b}}", "inside another"),
        ("a}", "out of place"),
        ("cpu/event=1", "no closing"),
        ("cpu//x", "`x` is not a modifier"),
        ("{a:pp}:pp", "highest precision"),
        ("mem:1zz", "not a number"),
        ("mem:0x10:wx", "r, w, rw or x"),
    ] {
        let refusal = parse_events(text).unwrap_err();
        assert!(refusal.is_mistake && refusal.cause.contains(phrase), "{refusal}");
    }
    let machine = machine(Skylake, NEW);
    for (text, phrase) in [
        ("cycels", "did you mean cycles?"),
        ("cycles:z", "not a list of modifiers"),
        ("cycles:b", "`b` is not supported"),
        ("sched:none", "no such tracepoint"),
        ("iTLB-stores", "unknown event"),
        ("cpu/evnt=1/", "choose from cmask event"),
        ("cpu/event=0x100/", "largest value is 0xff"),
        ("cycles/period=0/", "at least 1"),
        ("cycles/max-stack=500/", "perf_event_max_stack"),
        ("ibs_op//", "only AMD"),
        ("mem:0x1000/3:w", "length 3"),
        ("mem:0x1001/4:w", "not a multiple"),
        ("mem:0x1000:r", "reads alone"),
    ] {
        assert_refused(&machine, events(text), phrase);
    }
}

#[test]
fn any_list_is_refused_or_planned_with_its_groups_led() {
    let pieces = "cycles cpu cpu_atom ibs_op mem: 0x10 mem-loads ldlat period name r1 = = , , / / { } : p P S u W * ' é 1";
    let text = prop::collection::vec(prop::sample::select(Vec::from_iter(pieces.split(' '))), 0..9);
    let machines = [AlderLake, Zen5, Virtual].map(|model| unprivileged(machine(model, NEW)));
    let config = Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&text, |pieces| {
        let Ok(events) = parse_events(&pieces.concat()) else { return Ok(()) };
        let request = Request { events, ..Request::default() };
        for plan in
            machines.iter().filter_map(|machine| plan_sampling(&request, machine, &NAMES).ok())
        {
            prop_assert!(plan.events.len() > 1 && !plan.events[0].is_member);
            prop_assert!(
                plan.events.iter().all(|event| event.attr.flags.contains(F::EXCLUDE_KERNEL))
            );
        }
        Ok(())
    });
    result.unwrap();
}
