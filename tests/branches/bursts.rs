//! Intervals and estimates, from a single-stepped program that is cut into bursts.

use serde_json::Value;
use skidless_testkit::{items, need};

use crate::rig::{Stepped, number, rows, skidless};

const STACKS_IN_BURST: usize = 4;

fn stepped() -> Option<Stepped> {
    Stepped::of("patterns.c", include_str!("../programs/patterns.c"), "gcc", "-O1 -no-pie")
}

fn address(cell: &Value) -> u64 {
    u64::from_str_radix(cell.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

/// The function's first row of a view.
fn row<'v>(views: &'v Value, view: &str, function: &str) -> &'v Value {
    rows(&views[view], "sym", function)[0]
}

#[test]
fn steady_rates_hold_the_truth_and_phases_are_marked() {
    let stepped = need!(stepped());
    // Two bursts in three, so that the rates are of a sample.
    let stacks = stepped.stacks();
    let bursts = stacks.chunks(STACKS_IN_BURST).enumerate().filter(|it| it.0 % 3 > 0);
    stepped.record_bursts(bursts.map(|it| it.1), &[]);
    let views = stepped.scratch.json("branches");
    for (view, function, column, truth, widest) in [
        ("conditionals", "at_random", "taken", 50.0, 25.0),
        ("conditionals", "in_turns", "taken", 50.0, 15.0),
        ("indirect", "call_at_random", "percent", 25.0, 20.0),
        ("indirect", "call_in_turns", "percent", 50.0, 15.0),
        ("loops", "steady_loop", "trips", 5.0, 1.5),
    ] {
        let row = row(&views, view, function);
        let [low, high] = ["low", "high"].map(|end| number(row, &format!("{column}_{end}")));
        assert!(low < truth && truth < high && high - low < widest, "{row}");
        assert_eq!(row["varies"], false, "{row}");
    }
    for (view, function) in
        [("conditionals", "in_phases"), ("indirect", "call_in_phases"), ("loops", "loop_in_phases")]
    {
        assert_eq!(row(&views, view, function)["varies"], true, "{function}");
    }

    let listing = stepped.scratch.json("annotate in_phases");
    let annotated = items(&listing).iter().find(|it| it["varies"] == true).unwrap();
    assert_eq!(annotated["taken_low"], row(&views, "conditionals", "in_phases")["taken_low"]);
    assert!(skidless(&stepped.scratch, "annotate in_phases").ok().stdout.contains(" varies "));
    let text = skidless(&stepped.scratch, "branches").ok().stdout;
    assert!(text.contains("seen in bursts, not of the run") && text.contains(" varies "), "{text}");
}

#[test]
fn only_branches_without_a_pattern_are_estimated_to_miss() {
    let stepped = need!(stepped());
    stepped.record_bursts(stepped.stacks().chunks(STACKS_IN_BURST), &[]);
    let views = stepped.scratch.json("branches --jobs 1");
    // No predictor can do better than chance, and any can learn the others.
    for (view, function, truth) in [
        ("conditionals", "at_random", 50.0),
        ("conditionals", "in_turns", 0.0),
        ("conditionals", "in_phases", 0.0),
        ("conditionals", "steady_loop", 0.0),
        ("indirect", "call_at_random", 75.0),
        ("indirect", "call_in_turns", 0.0),
        ("indirect", "call_in_phases", 0.0),
    ] {
        let row = row(&views, view, function);
        let error = (number(row, "estimated_missed_percent") - truth).abs();
        assert!(error < if truth > 0.0 { 10.0 } else { 1.0 }, "{row}");
        assert!(row["missed_percent"].is_null() && row["time_at_targets_percent"].is_null());
    }
    let ranked = Vec::from_iter(items(&views["mispredictions"]).iter().map(|it| &it["sym"]));
    assert_eq!(ranked[..2], ["call_at_random", "at_random"]);

    let once = row(&views, "conditionals", "once");
    assert!(once["estimated_missed_percent"].is_null(), "{once}");
    assert!(number(once, "taken_high") - number(once, "taken_low") > 75.0, "{once}");
    assert_eq!(stepped.scratch.json("branches --jobs 4"), views);
}

#[test]
fn time_at_a_target_is_shared_by_the_branches_that_lead_there() {
    let stepped = need!(stepped());
    let stacks = stepped.stacks();
    stepped.record_bursts(stacks.chunks(STACKS_IN_BURST), &[]);
    let views = stepped.scratch.json("branches");
    let target = |name| address(&rows(&views["indirect"], "target_sym", name)[0]["target"]);
    let branch = address(&row(&views, "conditionals", "at_random")["address"]);
    let successor = stepped.branches.iter().find(|it| it.from == branch).unwrap().to;
    // The last are in no binary, which does not concern the branches.
    let ticks = [(successor, 20), (target("four"), 10), (target("one"), 50), (0x1000, 20)];
    let ticks = Vec::from_iter(ticks.into_iter().flat_map(|(ip, count)| vec![ip; count]));
    stepped.record_bursts(stacks.chunks(STACKS_IN_BURST), &ticks);

    let views = stepped.scratch.json("branches");
    // `one` gets a quarter of the random calls, and half of each of the other two kinds.
    for (function, truth) in [
        ("at_random", 20.0),
        ("in_turns", 0.0),
        ("call_at_random", 10.0 + 10.0),
        ("call_in_turns", 20.0),
    ] {
        let row = row(&views, "mispredictions", function);
        assert!((number(row, "time_at_targets_percent") - truth).abs() < 1.5, "{row}");
    }
    assert_eq!(views["mispredictions"][0]["sym"], "call_at_random");
    assert_eq!(skidless(&stepped.scratch, "branches").ok().stderr, "");
}

#[test]
fn hardware_stacks_get_no_intervals_and_no_estimates() {
    let stepped = need!(Stepped::new("gcc", "-O1")).recorded();
    let views = stepped.scratch.json("branches");
    assert_eq!(views.get("mispredictions"), None);
    for (view, column) in [
        ("conditionals", "taken_low"),
        ("conditionals", "estimated_missed_percent"),
        ("loops", "trips_low"),
        ("indirect", "varies"),
    ] {
        assert_eq!(views[view][0].get(column), Some(&Value::Null), "{column}");
    }
    let text = skidless(&stepped.scratch, "branches --view mispredictions").ok().stdout;
    assert!(text.contains("Only the software PMU"), "{text}");
}
