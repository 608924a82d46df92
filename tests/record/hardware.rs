//! What needs a real PMU.

use skidless_testkit::{given, machine, need, pmu};

use crate::rig::{Rig, lines_with};

/// The rig, and the flags that `doctor` gives for an ability that the machine has.
fn able(ability: &str) -> Option<(Rig, String)> {
    match ability {
        "precise samples" => machine::precise_samples(),
        "memory accesses" => machine::memory_samples(),
        "branch records" => given(machine::has_branch_records(), "it needs branch records"),
        _ => pmu(),
    }?;
    let rig = Rig::new()?;
    let survey = rig.skidless("doctor").ok().stdout;
    let answer = survey.lines().find_map(|line| line.strip_prefix(ability)).unwrap().trim();
    Some((rig, answer.strip_prefix("yes").expect(answer).to_owned()))
}

#[test]
fn cycles_find_the_hot_function() {
    for ability in ["hardware counters", "precise samples"] {
        let (rig, flags) = need!(able(ability));
        rig.record(&format!("{flags} ./work split 300"));
        let samples = rig.perf("script -F ip,sym");
        assert!(lines_with(&samples, " seventy") > lines_with(&samples, " thirty"), "{flags}");
    }
}

#[test]
fn branch_records_show_the_hot_loop() {
    let (rig, flags) = need!(able("branch records"));
    rig.record(&format!("{flags} ./work split 100"));
    assert!(rig.perf("script -F brstacksym").contains("seventy+"));
}

#[test]
fn memory_samples_have_addresses() {
    let (rig, flags) = need!(able("memory accesses"));
    rig.record(&format!("{flags} ./work call 200000000"));
    assert!(rig.perf("script -F addr").lines().any(|address| address.trim() != "0"));
}

#[test]
fn instructions_are_counted() {
    let (rig, _) = need!(able("hardware counters"));
    let counts = rig.skidless("stat -x, -e instructions:u ./work call 100000000").ok().stderr;
    let most = counts.lines().filter_map(|line| line.split(',').next()?.parse::<u64>().ok()).max();
    assert!(most > Some(300_000_000), "{counts}");
}
