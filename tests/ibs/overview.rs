use crate::made::*;

#[track_caller]
fn assert_near(value: &serde_json::Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 0.011, "{value} is not {expected}");
}

#[test]
fn equal_periods_give_the_textbook_errors() {
    let load =
        |n: u64| Tag::op(64, if n < 100 { LOAD | MISS | (100 + n % 2 * 200) << 32 } else { LOAD });
    let rig = recording(ZEN4, &Vec::from_iter((0..400).map(load).chain([Tag::op(64, 0); 50])));
    let row = &rig.json("ibs --sort cpu")[0];
    assert_eq!((&row["samples"], &row["l1_miss_samples"]), (&450.into(), &400.into()));
    assert_near(&row["l1_miss"], 25.0);
    assert_near(&row["l1_miss_error"], 100.0 * (0.25f64 * 0.75 / 399.0).sqrt());
    assert_near(&row["miss_latency"], 200.0);
    assert_near(&row["miss_latency_error"], 100.0 / 99f64.sqrt());
    assert!(row["mispredict"].is_null() && row["weighted_by"] == "ops");
    let text = rig.skidless("ibs").ok();
    assert!(text.stdout.contains("25.0 ±2.2") && !text.stderr.contains("cycles"), "{text:?}");
}

#[test]
fn rates_are_weighted_by_period_and_say_when_that_is_cycles() {
    let by_cycles = |period, bits| Tag { control: VALID, ..Tag::op(period, bits) };
    let rig = recording(ZEN4, &[by_cycles(48, LOAD | MISS), by_cycles(16, LOAD)]);
    assert_near(&rig.json("ibs -s cpu")[0]["l1_miss"], 75.0);
    rig.skidless("ibs").says(0, &["weighted by cycles instead of ops"]);
}

#[test]
fn killed_fetches_neither_hit_nor_miss() {
    let fetch = |bits: u64, latency: u64| Tag {
        is_fetch: true,
        control: (0b11 | bits << 2) << 48 | latency << 32,
        ..Tag::op(16, 0)
    };
    let (killed, hit, missed, aborted) =
        (fetch(0, 999), fetch(0b101, 4), fetch(0b111, 50), fetch(0b100, 6));
    let rig = recording(ZEN4, &[killed, hit, missed, aborted, Tag::op(16, LOAD)]);
    let rows = rig.json("ibs -s cpu");
    assert!(rows[0]["icache_miss"].is_null() && rows[1]["l1_miss"].is_null());
    for (name, expected) in [("icache_miss", 33.33), ("aborted", 33.33), ("fetch_latency", 20.0)] {
        assert_near(&rows[1][name], expected);
    }
}
