//! What needs a real PMU. The self-test has the checks, and the kernel says which of them must run.

use skidless_testkit::{Scratch, cells, given, machine, need, pmu};

use crate::rig::{Rig, lines_with};
use crate::self_test::assert_passes;

#[test]
fn counters_pass_the_self_test() {
    need!(pmu());
    assert_passes("counter", "split caller");
}

#[test]
fn pebs_passes_the_self_test() {
    need!(given(machine::has_pebs(), "it needs PEBS"));
    // The other checks need more than some PEBS has, as in a virtual machine.
    assert_passes("pebs", "split");
}

#[test]
fn pebs_on_bare_metal_has_registers_and_addresses() {
    let is_guest = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" hypervisor");
    need!(given(machine::has_pebs() && !is_guest, "it needs PEBS on bare metal"));
    need!(machine::memory_samples());
    assert_passes("pebs", "registers address");
}

#[test]
fn ibs_passes_the_self_test() {
    need!(machine::ibs());
    assert_passes("ibs-op", "split direction address sums");
    assert_passes("ibs-fetch", "sums");
}

#[test]
fn branch_records_pass_the_self_test() {
    need!(given(machine::has_branch_records(), "it needs branch records"));
    assert_passes("branch-records", "direction path");
    // Only Intel has this mode, so it may be unavailable, but must not fail.
    Scratch::default().skidless("doctor --self-test lbr-call-stacks").ok();
}

/// The self-test reads with skidless alone, so perf has to read what the hardware gave too.
#[test]
fn perf_finds_the_hot_function_in_what_doctor_offers() {
    let (rig, ()) = (need!(Rig::new()), need!(pmu()));
    let abilities = rig.rows("doctor");
    for (ability, is_there) in [
        ("hardware counters", true),
        ("precise samples", machine::precise_samples().is_some()),
        ("memory accesses", machine::memory_samples().is_some()),
        ("branch records", machine::has_branch_records()),
    ] {
        let Some(row) = abilities.iter().find(|row| row["ability"] == ability && is_there) else {
            continue;
        };
        assert_eq!(row["available"], "yes", "{row}");
        let flags = cells(row, "detail");
        if ability == "memory accesses" {
            rig.record(&format!("{flags} ./work call 200000000"));
            assert!(rig.perf("script -F addr").lines().any(|address| address.trim() != "0"));
            continue;
        }
        rig.record(&format!("{flags} ./work split 300"));
        let samples = rig.perf("script -F ip,sym");
        assert!(lines_with(&samples, " seventy") > lines_with(&samples, " thirty"), "{flags}");
        assert!(flags != "-b" || rig.perf("script -F brstacksym").contains("seventy+"));
    }
}

#[test]
fn instructions_are_counted() {
    let (rig, ()) = (need!(Rig::new()), need!(pmu()));
    let counts = rig.skidless("stat -x, -e instructions:u ./work call 100000000").ok().stderr;
    let most = counts.lines().filter_map(|line| line.split(',').next()?.parse::<u64>().ok()).max();
    assert!(most > Some(300_000_000), "{counts}");
}
