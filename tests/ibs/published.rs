//! The corpus's IBS recordings, which another writer made.

use std::collections::BTreeMap;

use skidless_testkit::{corpus, need, perf_6_12};

use crate::rig::{Rig, Weight, sum};

/// By event and binary.
fn two_phases() -> Option<(Rig, BTreeMap<String, Weight>)> {
    let text = std::fs::read_to_string(corpus()?.join("made/ibs-two-phases.csv")).unwrap();
    let row = |line: &str| {
        let parts = Vec::from_iter(line.rsplitn(3, ','));
        (parts[2].into(), (parts[1].parse().unwrap(), parts[0].parse().unwrap()))
    };
    Some((Rig::on("ibs-two-phases")?, text.lines().skip(1).map(row).collect()))
}

#[test]
fn two_phases_match_their_table() {
    let (rig, expected) = need!(two_phases());
    let names = Vec::from_iter(expected.keys().map(|key| key.split_once(',').unwrap().0));
    assert_eq!(rig.report("dso", &format!("--event {}", names.join(","))), expected);
    let whole = rig.report("dso", "--event 'ibs_op:*'");
    assert!(expected.iter().all(|(key, weight)| whole[key] == *weight));
}

#[test]
fn accumulated_periods_say_where_the_ops_ran_and_not_where_they_missed() {
    let (rig, _) = need!(two_phases());
    let share_of_x = |flags: &str| {
        let rows = rig.report("dso", &format!("--event ibs_op:DATA_CACHE_MISS {flags}"));
        100 * rows["ibs_op:DATA_CACHE_MISS,x"].1 / sum(rows.values().copied()).1
    };
    assert_eq!(share_of_x(""), 15);
    assert!((88..=91).contains(&share_of_x("--accumulate-period")));
}

#[test]
fn perf_reports_the_pseudo_events_that_filter_writes() {
    let ((rig, expected), perf) = (need!(two_phases()), need!(perf_6_12()));
    rig.skidless("filter -o out --event ibs_op:LOAD,ibs_op:DATA_CACHE_MISS").ok();
    assert_eq!(
        rig.run(&perf, "evlist -i out").ok().stdout,
        "ibs_op:LOAD\nibs_op:DATA_CACHE_MISS\n"
    );
    let report = rig.run(&perf, "report -i out --stdio -F sample,period,dso").ok();
    let rows = report.stdout.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")));
    let wanted = ["LOAD,x", "LOAD,y", "DATA_CACHE_MISS,x", "DATA_CACHE_MISS,y"].map(|key| {
        let (samples, period) = expected[&format!("ibs_op:{key}")];
        format!("{samples} {period} {}", &key[key.len() - 1..])
    });
    assert!(rows.len() == 4 && wanted.iter().all(|row| rows.contains(row)), "{rows:?}");
    assert!(!report.stderr.contains("lost"), "{}", report.stderr);
}

#[test]
fn published_registers_give_their_valid_values_only() {
    let rig = need!(Rig::on("ibs-published-zen4"));
    let values = |field| {
        let keys = rig.report(field, "--event ibs_op").into_keys();
        Vec::from_iter(keys.map(|key| key.split_once(',').unwrap().1.to_owned()))
    };
    assert_eq!(values("ibs.dc_miss_lat"), ["476", "null"]);
    assert_eq!(values("weight"), ["476", "null"]);
    assert_eq!(values("ibs.data_src"), ["3", "null"]);
    assert_eq!(values("ibs.fetch_lat"), ["null"]);
    assert_eq!(rig.column("weight", "--event F219"), [476]);
    let old = need!(Rig::on("ibs-published-family10h"));
    assert_eq!(old.total("--where 'has(ibs.l2_miss)'"), (0, 0));
    assert!(old.total("--where 'has(ibs.dc_ld_bank_con)'").0 > 0);
}
