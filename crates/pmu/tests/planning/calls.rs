//! Sampling the calls of functions.

use skidless_perfdata::{Attr, EventType, SampleType as S};
use skidless_pmu::{CallSource, Calls, Machine, Plan, PmuChoice, Preset, Refusal, Request};
use skidless_pmu::{counts_near_calls, plan_sampling};

use crate::machines::Model::*;
use crate::machines::*;

/// The last word of the description names the source.
fn choose(machine: &Machine, functions: usize, has_uprobes: bool) -> Result<String, Refusal> {
    let request = Request { pmu: PmuChoice::Hardware, ..calls(functions) };
    let choice = plan_sampling(&request, machine, &Names { has_uprobes })?.choice.unwrap();
    Ok(choice.rsplit(' ').next().unwrap().to_owned())
}

fn plan_with(source: CallSource, machine: &Machine) -> Plan {
    let functions = vec!["work".into(), "list::push".into()];
    plan(machine, preset(Preset::Calls(Calls { functions, source: Some(source) })))
}

#[test]
fn the_source_is_pebs_then_breakpoints_then_uprobes() {
    for functions in [0, 1, 9] {
        assert_eq!(choose(&machine(Skylake, NEW), functions, false).unwrap(), "PEBS");
    }
    for machine in [Zen4, Virtual, BasicGuest, FutureIntel].map(|model| machine(model, NEW)) {
        assert_eq!(choose(&machine, 4, true).unwrap(), "breakpoints");
        assert_eq!(choose(&machine, 5, true).unwrap(), "uprobes");
        assert!(choose(&machine, 5, false).unwrap_err().remedy.contains("at most 4"));
        assert!(choose(&machine, 0, true).unwrap_err().remedy.contains("--at"));
    }
}

#[test]
fn pebs_samples_each_cores_near_calls_at_a_prime_period() {
    for (model, configs) in [
        (Skylake, &[0x02c4][..]),
        (IceLake, &[0x02c4]),
        (AlderLake, &[0x02c4, 0xf9c4]),
        (LargeAlderLake, &[0x02c4]),
        (PantherLake, &[0x30c4, 0x30c4]),
    ] {
        let plan = plan_with(CallSource::Pebs, &machine(model, NEW));
        assert_eq!(Vec::from_iter(plan.events.iter().map(|event| event.attr.config)), configs);
        for event in &plan.events {
            let (attr, period) = (event.attr, event.attr.sample_period);
            assert_eq!((&*event.name, attr.precise_ip), ("calls:work,list::push", 1));
            assert!(attr.sample_type.contains(S::REGS_INTR | S::REGS_USER | S::STACK_USER));
            assert_eq!(attr.sample_regs_intr >> 32 != 0, model != Skylake);
            assert!(period > 1000 && (2..period).all(|divisor| period % divisor != 0));
        }
    }
}

#[test]
fn an_encoding_means_calls_only_on_the_cores_that_define_it_so() {
    for (cpu, pmu, config, are_calls) in [
        (Some("GenuineIntel,6,151,2"), "cpu_atom", 0xf9c4, true),
        (Some("GenuineIntel,6,151,2"), "cpu_core", 0xf9c4, false),
        (Some("GenuineIntel,18,1,0"), "cpu_core", 0x30c4, true),
        // Conditional branches that are taken forwards, on Panther Lake and on Arrow Lake.
        (Some("GenuineIntel,6,204,0"), "cpu_core", 0x02c4, false),
        (Some("GenuineIntel,6,198,2"), "cpu_core", 0x100_0000_02c4, false),
        (Some("GenuineIntel,6,255,0"), "cpu", 0x02c4, false),
        (None, "cpu", 0x02c4, false),
    ] {
        let attr = Attr { config, ..Attr::default() };
        assert_eq!(counts_near_calls(&attr, cpu, pmu), are_calls, "{cpu:?} {pmu} {config:#x}");
    }
    let by_name =
        preset(Preset::Calls(Calls { source: Some(CallSource::Pebs), ..Calls::default() }));
    assert_refused(&machine(FutureIntel, NEW), by_name, "not known for family 6, model 0xff");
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
        ("mem:table/8:wu", "table", 0, Some(8), 2),
        ("mem:list::wu", "list::wu", 0, None, 3),
        ("mem:operator+:x", "operator+", 0, None, 4),
    ] {
        let event = plan(&machine, events(text)).events.remove(0);
        let symbol = event.symbol.unwrap();
        assert_eq!((&*symbol.name, symbol.offset, symbol.length), (name, offset, length), "{text}");
        assert_eq!((event.attr.kind, event.attr.bp_type), (EventType::BREAKPOINT, access));
        assert_eq!(event.attr.sample_type.contains(S::STACK_USER), access == 4, "{text}");
    }
    assert_eq!(plan_with(CallSource::Breakpoint, &machine).events[1].attr.sample_period, 1);
    assert_eq!(
        attr(&machine, events("mem:0x1000/8:wu")),
        attr(&machine, events("mem:0x1000/8:w:u"))
    );
    assert_refused(&machine, events("{mem:work:x,faults}"), "group");
    assert_refused(&machine, events("mem:a:x,mem:b:x,mem:c:x,mem:d:x,mem:e:w"), "only 4");
}
