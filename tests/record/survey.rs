//! `list` and `doctor` promise only what `record` can do.

use skidless_testkit::{need, skip};

use crate::rig::Rig;

#[test]
fn doctor_agrees_with_record() {
    let rig = need!(Rig::new());
    let survey = rig.skidless("doctor").ok().stdout;
    for (ability, flags) in [
        ("timer", "-e cpu-clock"),
        ("branch records", "-b --pmu hardware"),
        ("software PMU", "--pmu software"),
        ("LBR call stacks", "--call-graph lbr"),
        ("breakpoints", "-e CALLS"),
        ("tracepoints", "-e sched:sched_switch"),
    ] {
        let answer = survey.lines().find_map(|line| line.strip_prefix(ability)).unwrap().trim();
        let recorded = rig.skidless(&format!("record -N {flags} true"));
        match answer.strip_prefix("no ") {
            Some(cause) => drop(recorded.says(1, &[cause.trim()])),
            None => drop(recorded.ok()),
        }
    }
}

#[test]
fn listed_events_can_be_counted_and_listed_fields_sorted_by() {
    let rig = need!(Rig::new());
    let names = |what: &str| {
        let table = rig.skidless(&format!("list {what} --format csv")).ok().stdout;
        Vec::from_iter(table.lines().skip(1).map(|row| row.split(',').next().unwrap().to_owned()))
    };
    assert_eq!(names("events *or-faults"), ["minor-faults", "major-faults"]);
    let events = [names("software"), names("hardware")].concat().join(",");
    assert!(events.contains("cpu-clock"));
    rig.skidless(&format!("stat -e {events} true")).ok();
    let fields = names("fields sym");
    assert!(fields.contains(&"sym".to_owned()) && !fields.contains(&"comm".to_owned()));
}

#[test]
fn vendor_names_are_encoded_as_in_intels_manual() {
    let rig = need!(Rig::new());
    if !cfg!(target_arch = "x86_64") {
        need!(skip("libpfm4 has Intel's tables only on x86"))
    }
    // A Skylake's PMU, laid over this machine's.
    let devices = "/sys/bus/event_source/devices";
    let script = format!(
        "mount -t tmpfs none {devices}; mkdir {devices}/cpu; echo 4 > {devices}/cpu/type; export LIBPFM_FORCE_PMU=skl
         SKIDLESS record --dry-run -e BR_INST_RETIRED.NEAR_TAKEN:u,MEM_TRANS_RETIRED.LOAD_LATENCY:ldlat=64 true
         SKIDLESS list events near_taken"
    );
    let text = need!(rig.in_private_mounts(&script)).ok().stdout;
    for phrase in [" 0x20c4\n", " 0x1cd\n", " 0x40\n", "BR_INST_RETIRED.NEAR_TAKEN  vendor"] {
        assert!(text.contains(phrase), "no {phrase:?} in {text}");
    }
}
