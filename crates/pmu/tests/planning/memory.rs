//! The events that `mem record` and `c2c record` choose.

use skidless_perfdata::SampleType as S;
use skidless_pmu::sample::Operation;
use skidless_pmu::{MemoryEvents, Request};

use crate::machines::{ATOM, IBS_OP, Model::*, NEW, machine, plan};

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
        (Zen3, all, &[(IBS_OP.0, 0, 0, 0, true)]),
        (Arm, all, &[(1, 2, 0, 0, false)]),
        (Virtual, all, &[(1, 2, 0, 0, false)]),
    ] {
        let (machine, mut request) = (machine(model, NEW), Request::default());
        wanted.apply(&mut request, &machine).unwrap();
        let planned = plan(&machine, request).events.into_iter().map(|event| {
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
