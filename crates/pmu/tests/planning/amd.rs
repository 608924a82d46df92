use super::*;

const ZENS: [Model; 4] = [Zen2, Zen3, Zen4, Zen5];

fn on_cpus(request: Request) -> Request {
    Request { scope: Scope::Cpus, ..request }
}

#[test]
fn precise_events_go_to_ibs_without_exclude_bits() {
    for machine in ZENS.into_iter().flat_map(|model| [machine(model, OLD), machine(model, NEW)]) {
        for (text, config) in
            [("cycles:p", 0), ("r76:pp", 0), ("rc1:P", 1 << 19), ("ibs_op/cnt_ctl=1/", 1 << 19)]
        {
            let attr = attr(&machine, on_cpus(events(text)));
            assert_eq!((attr.kind, attr.config), (IBS_OP, config));
            assert!(!attr.flags.intersects(F::EXCLUDE_GUEST | F::EXCLUDE_KERNEL | F::EXCLUDE_HV));
        }
        assert_refused(&machine, on_cpus(events("cycles:ppp")), "highest precision is :pp");
        assert_refused(&machine, on_cpus(events("instructions:p")), "only cycles and retired ops");
        for text in ["ibs_op//G", "ibs_op//H", "cycles:pI"] {
            assert_refused(&machine, on_cpus(events(text)), "remove the G, H and I");
        }
        assert_refused(&machine, on_cpus(events("ibs_op//,cycles:p")), "the same IBS unit");
        assert_eq!(plan(&machine, on_cpus(events("ibs_op//,ibs_fetch//"))).events.len(), 2);
    }
}

#[test]
fn ibs_follows_processes_from_6_2_and_filters_levels_from_6_14() {
    for model in ZENS {
        assert_refused(&machine(model, (6, 1)), events("ibs_op//"), "Linux 6.2");
        assert_eq!(attr(&machine(model, (6, 2)), events("ibs_op//")).config2, 0);
        assert_refused(&machine(model, (6, 13)), events("ibs_op//u"), "Linux 6.14");
        assert_refused(&unprivileged(machine(model, (6, 13))), events("cycles:p"), "paranoid=1");
        let filtered = attr(&unprivileged(machine(model, (6, 14))), events("ibs_fetch//"));
        assert!(filtered.config2 == 1 && filtered.flags.contains(F::EXCLUDE_KERNEL));
    }
}

#[test]
fn ibs_periods_are_multiples_of_16_and_are_recorded() {
    let (older, newer) = (machine(Zen4, (6, 12)), machine(Zen4, NEW));
    let rounded = plan(&newer, with_period("ibs_op//", 100_003));
    assert!(
        rounded.events[0].attr.sample_period == 100_000 && has_finding(&rounded, "changed-rate")
    );
    assert!(rounded.events[0].attr.sample_type.contains(S::PERIOD));
    assert_eq!(attr(&older, with_period("ibs_op//", 16)).sample_period, 16);
    assert_eq!(attr(&newer, with_period("ibs_fetch//", 16)).sample_period, 16);
    assert_refused(&older, with_period("ibs_op//", 15), "is 16");
    assert_refused(&newer, with_period("ibs_op//", 128), "is 144");
    let plain = plan(&newer, with_period("", 128));
    assert!(
        plain.events[0].attr.kind == EventType::HARDWARE && has_finding(&plain, "imprecise-event")
    );
}

#[test]
fn ibs_filters_need_their_cpu_and_their_kernel() {
    assert_refused(&machine(Zen3, NEW), events("ibs_op/l3missonly/"), "Zen 4");
    assert_refused(&machine(Zen4, NEW), events("ibs_op/ldlat=256/"), "Zen 5");
    assert_refused(&machine(Zen5, OLD), events("ibs_op/ldlat=256/"), "Linux 6.15");
    assert_refused(&machine(Zen5, NEW), events("ibs_op/ldlat=30/"), "128 to 2048");
    let plan = plan(&machine(Zen5, NEW), events("ibs_op/ldlat=256,l3missonly/"));
    assert_eq!((plan.events[0].attr.config, plan.events[0].attr.config1), (1 << 16, 256));
    assert!(has_finding(&plan, "hardware-filter"));
}

#[test]
fn ibs_that_is_off_in_the_bios_is_named() {
    let mut machine = machine(Zen3, NEW);
    machine.pmus.retain(|pmu| !pmu.name.starts_with("ibs"));
    assert_refused(&machine, events("cycles:p"), "no IBS driver");
    machine.cpu = machines::machine(Virtual, NEW).cpu;
    assert_refused(&machine, events("ibs_op//"), "turned off in the BIOS");
}

#[test]
fn zen_3_samples_branches_with_one_event_and_a_fixed_period() {
    let zen3 = machine(Zen3, NEW);
    let chosen = attr(&zen3, with_branches(""));
    assert!(
        (chosen.kind, chosen.config) == (EventType::RAW, 0xc4) && !chosen.flags.contains(F::FREQ)
    );
    assert_refused(&zen3, with_branches("cycles"), "-e rc4");
    assert_refused(&zen3, events("rc4/branch_type=any_call/"), "cannot filter");
    assert_refused(&zen3, with_branches("rc4/period=16/"), "above 16");
    assert_refused(&zen3, with_branches("rc4/freq=1000/"), "fixed period");
    assert_refused(&machine(Zen3, OLD), with_branches(""), "Linux 5.19");

    let by_frequency = Request { rate: Some(Rate::Frequency(997)), ..with_branches("") };
    let changed = plan(&zen3, by_frequency.clone());
    assert!(changed.events[0].attr == chosen && has_finding(&changed, "changed-rate"));
    assert_refused(&zen3, Request { strict_frequency: true, ..by_frequency }, "fixed period");
}

#[test]
fn branch_records_come_with_zen_4_but_never_with_ibs() {
    assert_refused(&machine(Zen2, NEW), with_branches(""), "before Zen 3");
    for model in [Zen4, Zen5] {
        assert_refused(&machine(model, OLD), with_branches(""), "Linux 6.1");
        let machine = machine(model, NEW);
        let chosen = attr(&machine, with_branches(""));
        assert_eq!((chosen.kind, chosen.precise_ip), (EventType::HARDWARE, 0));
        assert_refused(&machine, with_branches("cycles:p"), "IBS cannot record branch stacks");
        assert_refused(&machine, events("cycles/call-graph=lbr/"), "only Intel");
    }
}

#[test]
fn a_field_may_have_two_parts() {
    assert_eq!(attr(&machine(Zen4, NEW), events("cpu/event=0x1d0,umask=2/")).config, 0x1_0000_02d0);
}

#[test]
fn the_pseudo_events_of_a_unit_share_one_hardware_event() {
    for machine in ZENS.map(|model| machine(model, NEW)) {
        let asked = "ibs_op:LOAD,faults,ibs_fetch:KILLED,ibs_op:MISPREDICTED_BRANCH,F201";
        let plan = plan(&machine, events(asked));
        let names = Vec::from_iter(plan.events.iter().map(|event| &*event.name));
        assert_eq!(names, ["ibs_op/cnt_ctl=1/", "faults", "ibs_fetch//"]);
        let op = &plan.events[0];
        assert_eq!((op.attr.kind, op.attr.config), (IBS_OP, 1 << 19));
        assert!(op.attr.sample_type.contains(S::RAW | S::PERIOD));
        assert_eq!(op.pseudo_events, ["ibs_op:LOAD", "ibs_op:MISPREDICTED_BRANCH"]);
        assert_eq!(plan.events[2].pseudo_events, ["ibs_fetch:KILLED"]);

        let own = attr(&machine, events("ibs_op:*/cnt_ctl=0,period=4096/u"));
        assert_eq!((own.config, own.sample_period, own.config2), (0, 4096, 1));
        assert_refused(&machine, events("ibs_op:LOAD:u,ibs_op:STORE"), "the same terms");
        assert_refused(&machine, events("ibs_op:RESYNC"), "unavailable");
        assert_refused(&machine, events("ibs_op:LAOD"), "no pseudo event");
    }
    assert_refused(&machine(Skylake, NEW), events("ibs_op:LOAD"), "only AMD");
}
