use skidless_pmu::PmuChoice;
#[cfg(target_arch = "x86_64")]
use skidless_pmu::software::Product;

use crate::*;

fn automatic(text: &str) -> Request {
    Request { pmu: PmuChoice::Auto, ..with_branches(text) }
}

#[test]
fn hardware_that_records_branches_is_preferred() {
    for model in [Skylake, AlderLake, Zen3, Zen4] {
        assert!(plan(&machine(model, NEW), automatic("")).ticks.is_none(), "{model:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_software_pmu_stands_in_for_a_user_without_privileges() {
    for (model, event) in [(Virtual, ""), (Virtual, "br_inst_retired.near_taken:uppp"), (Zen2, "")]
    {
        let plan = plan(&unprivileged(machine(model, NEW)), automatic(event));
        assert_eq!(Product::of(&plan.events[1].attr), Some(Product::Branches), "{model:?}");
        assert!(has_finding(&plan, "software-pmu") && plan.events[0].attr.is_timer());
    }
}

#[test]
fn an_arm_machine_is_told_of_both_obstacles() {
    let phrase = "no BRBE here, and the software PMU runs only on x86-64";
    assert_refused(&machine(Arm, OLD), automatic(""), phrase);
}
