//! Sampling the calls of functions.

use skidless_perfdata::{EventType, SampleType as S};
use skidless_pmu::{CallSource, Machine, Plan, Refusal, Request};

use crate::machines::Model::*;
use crate::machines::*;

fn choose(machine: &Machine, functions: usize, may_probe: bool) -> Result<CallSource, Refusal> {
    let uprobes = || may_probe.then_some(()).ok_or(Refusal::new("no tracefs", "mount it"));
    CallSource::choose(None, functions, machine, uprobes)
}

fn plan_with(source: CallSource, machine: &Machine) -> Plan {
    let mut request = Request::default();
    source.apply(&["work".into(), "list::push".into()], &mut request, machine).unwrap();
    plan(machine, request)
}

#[test]
fn the_source_is_pebs_then_breakpoints_then_uprobes() {
    for functions in [0, 1, 9] {
        assert_eq!(choose(&machine(Skylake, NEW), functions, false), Ok(CallSource::Pebs));
    }
    for machine in [machine(Zen4, NEW), machine(Virtual, NEW)] {
        assert_eq!(choose(&machine, 4, true), Ok(CallSource::Breakpoint));
        assert_eq!(choose(&machine, 5, true), Ok(CallSource::Uprobe));
        assert!(choose(&machine, 5, false).unwrap_err().remedy.contains("at most 4"));
        assert!(choose(&machine, 0, true).unwrap_err().remedy.contains("--at"));
    }
}

#[test]
fn pebs_samples_each_cores_near_calls_at_a_prime_period() {
    for (model, configs) in [(Skylake, &[0x02c4][..]), (AlderLake, &[0x02c4, 0xf9c4])] {
        let plan = plan_with(CallSource::Pebs, &machine(model, NEW));
        let events = || plan.events.iter().filter(|event| !event.is_side_band);
        let mut planned = Vec::from_iter(events().map(|event| event.attr.config));
        planned.sort_unstable();
        assert_eq!(planned, configs);
        for event in events() {
            let (attr, period) = (event.attr, event.attr.sample_period);
            assert_eq!((&*event.name, attr.precise_ip), ("calls:work,list::push", 1));
            assert!(attr.sample_type.contains(S::REGS_INTR | S::REGS_USER | S::STACK_USER));
            assert_eq!(attr.sample_regs_intr >> 32 != 0, matches!(model, AlderLake));
            assert!(period > 1000 && (2..period).all(|divisor| period % divisor != 0));
        }
    }
}

#[test]
fn a_breakpoint_takes_a_symbol_with_an_offset_and_a_length() {
    let machine = machine(Virtual, NEW);
    for (text, name, offset, length, access) in [
        ("mem:work:x", "work", 0, None, 4),
        ("mem:up", "up", 0, None, 3),
        ("mem:list::up", "list::up", 0, None, 3),
        ("mem:list::x:x:u", "list::x", 0, None, 4),
        ("mem:table+0x10/2:w", "table", 16, Some(2), 2),
        ("mem:operator+:x", "operator+", 0, None, 4),
    ] {
        let event = plan(&machine, events(text)).events.remove(0);
        let symbol = event.symbol.unwrap();
        assert_eq!((&*symbol.name, symbol.offset, symbol.length), (name, offset, length), "{text}");
        assert_eq!((event.attr.kind, event.attr.bp_type), (EventType::BREAKPOINT, access));
        assert_eq!(event.attr.sample_type.contains(S::STACK_USER), access == 4, "{text}");
    }
    assert_eq!(plan_with(CallSource::Breakpoint, &machine).events[1].attr.sample_period, 1);
    assert_refused(&machine, events("{mem:work:x,faults}"), "group");
    assert_refused(&machine, events("mem:a:x,mem:b:x,mem:c:x,mem:d:x,mem:e:w"), "only 4");
}
