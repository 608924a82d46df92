use skidless_pmu::{LargePebs, parse_registers};

use super::*;

#[test]
fn load_sampling_gets_its_auxiliary_leader_where_the_cpu_needs_one() {
    let shape = |model, kernel, text| {
        let events = plan(&machine(model, kernel), events(text)).events.into_iter();
        Vec::from_iter(events.map(|event| (event.attr.config, event.attr.config1, event.is_member)))
    };
    for kernel in [OLD, NEW] {
        let paired = [(0x8203, 0, false), (0x1cd, 30, true)];
        assert_eq!(shape(Skylake, kernel, "cpu/mem-loads,ldlat=30/P"), [(0x1cd, 30, false)]);
        assert_eq!(shape(SapphireRapids, kernel, "cpu/ldlat=30,mem-loads/P"), paired);
        assert_eq!(
            shape(SapphireRapids, kernel, "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/}:P"),
            paired
        );
        assert_eq!(
            shape(AlderLake, kernel, "mem-loads/ldlat=30/P"),
            [(0x5d0, 30, false), paired[0], paired[1]]
        );
        assert_eq!(
            shape(AlderLake, kernel, "cpu/mem-loads,ldlat=30/P"),
            shape(AlderLake, kernel, "mem-loads/ldlat=30/P")
        );
        assert_eq!(shape(LargeAlderLake, kernel, "mem-loads/ldlat=30/P"), paired);
    }
}

#[test]
fn a_hybrid_cpu_opens_each_core_type_on_its_own_cpus() {
    for machine in [OLD, NEW].map(|kernel| machine(AlderLake, kernel)) {
        let events = plan(&machine, events("{cycles:u,r1c4,faults}")).events;
        let (big, little) = (Some(vec![0, 1, 2, 3]), Some(vec![4, 5, 6, 7]));
        assert_eq!(
            Vec::from_iter(events.iter().map(|e| (
                &*e.name,
                e.attr.kind.0,
                e.attr.config,
                e.is_member,
                &e.cpus
            ))),
            [
                ("cpu_core/cycles/u", 0, 4 << 32, false, &big),
                ("cpu_core/r1c4/", 4, 0x1c4, true, &big),
                ("faults", 1, 2, true, &big),
                ("cpu_atom/cycles/u", 0, u64::from(ATOM) << 32, false, &little),
                ("cpu_atom/r1c4/", ATOM, 0x1c4, true, &little),
                ("faults", 1, 2, true, &little),
            ]
        );
        assert_eq!(
            attr(&machine, super::events("cpu_atom/instructions/")).config,
            u64::from(ATOM) << 32 | 1
        );
    }
}

#[test]
fn large_pebs_is_predicted_with_the_flag_that_turns_it_off() {
    let (skylake, rapids) = (machine(Skylake, OLD), machine(SapphireRapids, NEW));
    let fixed = || with_period("cycles:pp", 100_003);
    let registers = |names| Request {
        interrupt_registers: parse_registers(names, &rapids).unwrap(),
        ..fixed()
    };
    let branches = || Request { branches: BranchFilter::ANY, ..fixed() };
    let memory = S::ADDR | S::DATA_SRC | S::WEIGHT | S::PHYS_ADDR | S::CODE_PAGE_SIZE | S::CPU;
    for request in
        [fixed(), registers("di,si,ip,flags"), branches(), Request { fields: memory, ..fixed() }]
    {
        assert_eq!(plan(&rapids, request).large_pebs, Some(LargePebs::On));
    }
    for (machine, request, flag) in [
        (&rapids, events("cycles:pp"), "-F"),
        (&rapids, Request { call_graph: Some(CallGraph::FramePointers(0)), ..fixed() }, "-g"),
        (&rapids, Request { clock: Some(1), ..fixed() }, "-k"),
        (&rapids, Request { fields: S::RAW, ..fixed() }, "-R"),
        (&rapids, Request { fields: S::DATA_PAGE_SIZE, ..fixed() }, "--data-page-size"),
        (&rapids, Request { user_registers: 1, ..fixed() }, "--user-regs"),
        (&rapids, registers(""), "-I"),
        (&rapids, with_period("cycles:ppS", 100_003), ":S"),
        (&rapids, with_period("cycles:pp,branches/freq=9/p", 100_003), "-F"),
        (&skylake, branches(), "-b"),
        (&machine(PebsGuest, NEW), fixed(), "virtual machine"),
    ] {
        let state = plan(machine, request).large_pebs;
        assert!(
            matches!(&state, Some(LargePebs::Off(why)) if why.len() == 1 && why[0].contains(flag)),
            "{state:?}"
        );
    }
    assert_eq!(plan(&rapids, events("cycles")).large_pebs, None);
    assert_eq!(plan(&machine(Zen4, NEW), fixed()).large_pebs, None);
}

#[test]
fn xmm_registers_need_adaptive_pebs() {
    let request = |text| Request {
        interrupt_registers: parse_registers("xmm1", &machine(Skylake, NEW)).unwrap(),
        ..events(text)
    };
    assert_eq!(
        attr(&machine(SapphireRapids, NEW), request("cycles:p")).sample_regs_intr,
        0xc << 32
    );
    assert_refused(&machine(SapphireRapids, NEW), request("cycles"), "only PEBS");
    assert_refused(&machine(Skylake, NEW), request("cycles:p"), "Ice Lake");
}

#[test]
fn branch_filters_and_vendor_names_are_encoded() {
    let machine = machine(Skylake, NEW);
    let taken = attr(&machine, with_branches("BR_INST_RETIRED.NEAR_TAKEN:uppp"));
    assert_eq!((taken.config, taken.precise_ip, taken.branch_sample_type.bits()), (0x20c4, 3, 8));
    assert!(taken.flags.contains(F::EXCLUDE_KERNEL) && taken.sample_type.contains(S::BRANCH_STACK));
    assert_eq!(
        attr(&machine, events("cycles/branch_type='any_call,u'/")).branch_sample_type.bits(),
        0x11
    );
    assert_eq!(
        attr(&machine, events("cycles/call-graph=lbr/")).branch_sample_type.bits(),
        0x2_c801
    );
    assert_refused(&machine, with_branches("faults"), "only the core's counters");
    assert_refused(
        &machine,
        with_branches("cycles/call-graph=lbr/"),
        "both call stacks and a history",
    );
}

#[test]
fn a_guest_with_counters_but_no_pebs_says_so() {
    let guest = machine(BasicGuest, NEW);
    assert_refused(&guest, events("cycles:pp"), "virtual machine has no PEBS");
    assert!(has_finding(&plan(&guest, events("")), "imprecise-event"));
}

#[test]
fn a_guest_is_told_that_its_pebs_records_may_be_basic() {
    let with_registers = Request { interrupt_registers: 1, ..events("cycles:p") };
    for (model, is_warned) in [(PebsGuest, true), (IceLake, false)] {
        let plan = plan(&machine(model, NEW), with_registers.clone());
        assert_eq!(has_finding(&plan, "imprecise-event"), is_warned);
    }
}

#[test]
fn pebs_is_tried_before_the_kernel_has_set_it_up() {
    let fresh = machine(FreshSkylake, NEW);
    assert_eq!(attr(&fresh, events("cycles:pp")).precise_ip, 2);
    assert_eq!((attr(&fresh, memory()).config, attr(&fresh, calls(0)).config), (0x1cd, 0x2c4));
}

#[test]
fn a_vendors_event_opens_on_each_type_of_core_that_has_it() {
    let machine = machine(AlderLake, NEW);
    let both = plan(&machine, events("BR_INST_RETIRED.NEAR_TAKEN:u"));
    assert_eq!(
        Vec::from_iter(both.events.iter().map(|it| (&*it.name, it.attr.kind.0, it.attr.config))),
        [
            ("cpu_core/BR_INST_RETIRED.NEAR_TAKEN/u", 4, 0x20c4),
            ("cpu_atom/BR_INST_RETIRED.NEAR_TAKEN/u", ATOM, 0xc0c4)
        ]
    );
    let one = plan_counting(&events("TOPDOWN.SLOTS_P"), &machine, &NAMES).unwrap();
    assert!(has_finding(&one, "cores-left-out") && !has_finding(&both, "cores-left-out"));
}

#[test]
fn a_type_of_core_that_is_not_among_the_cpus_is_left_out() {
    let machine = machine(AlderLake, NEW);
    let on_first = |request| Request { scope: Scope::Cpus, cpus: Some(vec![0]), ..request };
    for request in [events(""), memory(), calls(0)] {
        let plan = plan(&machine, on_first(request));
        assert!(plan.events.iter().all(|event| event.cpus == Some(vec![0, 1, 2, 3])));
        assert!(!plan.choice.unwrap().contains("cpu_atom"));
    }
    assert_refused(&machine, on_first(events("cpu_atom/cycles/")), "does not exist on these CPUs");
}

#[test]
fn a_generic_event_stays_generic_unless_terms_change_its_alias() {
    let machine = machine(AlderLake, NEW);
    let configs = |text| {
        let events = plan_counting(&events(text), &machine, &NAMES).unwrap().events;
        Vec::from_iter(events.iter().map(|event| (event.attr.kind.0, event.attr.config)))
    };
    assert_eq!(
        configs("cpu_core/cycles/,cpu_core/instructions/"),
        [(0, 4 << 32), (0, 4 << 32 | 1)]
    );
    assert_eq!(configs("cpu_core/instructions,cmask=1/"), [(4, 0x100_00c0)]);
}
