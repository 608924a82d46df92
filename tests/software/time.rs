//! Shares are of measured time, and verdicts have evidence.

use serde_json::Value;
use skidless_testkit::{items, need};

use crate::rig::*;

fn percent(row: &Value) -> f64 {
    row["percent"].as_f64().unwrap()
}

#[test]
fn the_load_that_misses_has_the_time_of_the_accesses() {
    let rig = need!(Rig::costly());
    rig.record("mem record", "./costly probes");
    let line = include_str!("programs/costly.c").lines().position(|it| it.ends_with("// the miss"));
    for command in ["mem report", "report --event software-accesses"] {
        let rows = rig.rows(&format!("{command} --where 'sym == \"probe\"' --sort srcline"));
        assert_eq!(rows[0]["srcline"], format!("costly.c:{}", line.unwrap() + 1));
        assert!(percent(&rows[0]) > 80.0, "{rows:?}");
    }
    rig.skidless("mem report").says(0, &[]).stdout.find("of the CPU time").unwrap();
}

#[test]
fn a_rare_long_copy_has_the_time_in_either_order() {
    let rig = need!(Rig::costly());
    for (row, of_calls) in [(1, Some(10.0)), (20000, None)] {
        rig.record("values record", &format!("./costly copies {row}"));
        let functions = rig.rows("values report --at copy,nothing");
        let (copy, nothing) = (&functions[0], &functions[1]);
        assert_eq!((&copy["shares_of"], items(&copy["arguments"]).len()), (&"time".into(), 1));
        assert!(items(&nothing["arguments"]).is_empty());
        let costliest = &copy["arguments"][0]["values"][0];
        assert!(costliest["value"] == 65536 && percent(costliest) > 85.0, "{copy}");
        assert!(copy["time_percent"].as_f64().unwrap() > 70.0, "{copy}");
        assert_eq!(costliest["calls_percent"].as_f64().is_some(), of_calls.is_some(), "{copy}");
        of_calls.inspect(|&it| assert_near(costliest["calls_percent"].as_f64().unwrap(), it, 4.0));
        assert!(!rig.skidless("values report --at copy").ok().stdout.contains("nearly constant"));
    }
}

#[test]
fn values_that_alternate_at_one_call_site_have_their_own_time() {
    let rig = need!(Rig::costly());
    rig.record("values record", "./costly kinds");
    let costliest = &rig.rows("values report --at kind_of_work")[0]["arguments"][0]["values"][0];
    assert!(costliest["value"] == 2 && percent(costliest) > 75.0, "{costliest}");
    assert_near(costliest["calls_percent"].as_f64().unwrap(), 50.0, 6.0);
}

#[test]
fn time_in_calls_that_no_burst_saw_is_not_given_to_those_that_it_did() {
    let rig = need!(Rig::costly());
    rig.record("values record", "./costly counts");
    let function = &rig.rows("values report --at count_to")[0];
    assert!(function["time_percent"].as_f64().unwrap() > 80.0, "{function}");
    let saw_long_call = function["arguments"][0]["values"][0]["value"] == 100_000_000;
    assert!(saw_long_call || function["seen_percent"].as_f64().unwrap() < 50.0, "{function}");
    assert!(!rig.skidless("values report --at count_to").ok().stdout.contains("always"));

    rig.record("values record", "./costly recurses");
    let function = &rig.rows("values report --at fibonacci")[0];
    assert!(function["period"].as_f64().unwrap() < rig.check().figure("cpu-ns") as f64);
    assert!(rig.skidless("values report").ok().stdout.contains("as it is recursive"));
}

#[test]
fn the_calls_of_a_burst_stand_for_no_more_than_its_tick() {
    let rig = need!(Rig::known(""));
    rig.record("values record", "./known rounds 100");
    let rows = rig.rows("report --no-children -g none --event software-calls --sort comm");
    assert!(
        rows[0]["period"].as_f64().unwrap()
            <= 1.001e9 / 997.0 * rig.check().figure("bursts") as f64
    );
}

#[test]
fn an_inlined_divisor_is_shown_beside_its_division() {
    let rig = need!(Rig::costly());
    rig.record("record", "-I ./costly divides");
    let rows = rig.rows("annotate divide");
    let division =
        rows.iter().find(|it| it["instruction"].as_str().unwrap().starts_with("div")).unwrap();
    assert_eq!(division["operand"], 1000, "{division}");
    assert_near(division["operand_percent"].as_f64().unwrap(), 90.0, 6.0);
    assert!(rig.skidless("annotate divide").ok().stdout.contains("operand 1000 ("));
}

#[test]
fn threads_that_never_use_a_line_at_once_do_not_contend() {
    let rig = need!(Rig::costly());
    for mode in ["succeeds", "hands-over"] {
        rig.record("c2c record", &format!("-g ./costly {mode}"));
        let users = rig.rows("mem report --sort tid --where 'symbol_daddr ~ \"neighbours*\"'");
        assert!(users.len() > 1, "{users:?}");
        assert_eq!(rig.rows("c2c report"), [] as [Value; 0]);
    }
}
