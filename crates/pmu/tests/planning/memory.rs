//! The events that `mem record` and `c2c record` choose.

use skidless_perfdata::SampleType as S;
use skidless_pmu::sample::Operation;
use skidless_pmu::{MemoryEvents, PmuChoice, Preset, Request};

use crate::machines::Model::*;
use crate::machines::*;

#[test]
fn each_machine_samples_memory_with_what_it_has() {
    let all = MemoryEvents::default();
    let slow_loads = MemoryEvents { operation: Some(Operation::Load), least_latency: Some(64) };
    // The type, config, config1 and precision of each event, and whether it has raw data.
    for (model, wanted, expected) in [
        (Skylake, all, &[(4, 0x1cd, 30, 3, false), (4, 0x82d0, 0, 3, false)][..]),
        (
            AlderLake,
            slow_loads,
            &[(4, 0x8203, 0, 0, false), (4, 0x1cd, 64, 3, false), (ATOM, 0x5d0, 64, 3, false)],
        ),
        (
            SapphireRapids,
            all,
            &[(4, 0x8203, 0, 0, false), (4, 0x1cd, 30, 3, false), (4, 0x2cd, 0, 3, false)],
        ),
        (BasicGuest, all, &[(1, 2, 0, 0, false)]),
        (Zen3, all, &[(IBS_OP.0, 0, 0, 0, true)]),
        (Arm, all, &[(1, 2, 0, 0, false)]),
        (Virtual, all, &[(1, 2, 0, 0, false)]),
    ] {
        let request = Request { pmu: PmuChoice::Hardware, ..preset(Preset::Memory(wanted)) };
        let planned = plan(&machine(model, NEW), request).events.into_iter().map(|event| {
            let attr = event.attr;
            assert!(attr.sample_type.contains(S::ADDR | S::DATA_SRC));
            (
                attr.kind.0,
                attr.config,
                attr.config1,
                attr.precise_ip,
                attr.sample_type.contains(S::RAW),
            )
        });
        assert_eq!(Vec::from_iter(planned), expected, "{model:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_software_pmu_serves_where_the_hardware_cannot() {
    for (machine, cause) in [
        (unprivileged(machine(Zen4, (6, 13))), "IBS cannot leave out a privilege level"),
        (machine(Zen4, (6, 1)), "IBS cannot follow a process"),
        (machine(PebsGuest, NEW), "no data addresses"),
    ] {
        let plan = plan(&machine, memory());
        assert!(plan.ticks.is_some(), "{cause}");
        assert!(plan.findings.iter().any(|finding| finding.message.contains(cause)), "{cause}");
    }
}

#[test]
fn a_latency_filter_is_not_given_up() {
    let slow = MemoryEvents { least_latency: Some(256), ..MemoryEvents::default() };
    assert_refused(&machine(Zen4, NEW), preset(Preset::Memory(slow)), "Zen 5");
}
