use serde_json::{Value, json};
use skidless_perfdata::{Misc, SideBand};
use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{Scratch, corpus, need};

use crate::rig::{json, skidless};

fn kinds(verdict: &Value) -> Vec<&str> {
    verdict["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

fn verdict(made: &Made) -> Value {
    let scratch = Scratch::default();
    made.write(&scratch);
    json(&scratch, "check --kallsyms kallsyms")
}

#[test]
fn each_loss_counts_once() {
    let mut made = Made::new(&["clock", "dummy"]);
    made.add(0, 4, in_kernel("a"));
    made.side_band(0, Misc::USER, SideBand::Lost { id: 1, count: 12 });
    assert_eq!(verdict(&made)["lost"], 12);

    made.side_band(0, Misc::USER, SideBand::LostSamples { count: 100 });
    made.side_band(0, Misc::LOST_FILTERED, SideBand::LostSamples { count: 7 });
    // The recorder's closing totals repeat the LOST record, and add what it missed.
    made.time = 0;
    made.side_band(0, Misc::USER, SideBand::LostSamples { count: 11 });
    made.side_band(1, Misc::USER, SideBand::LostSamples { count: 2 });
    let verdict = verdict(&made);
    let counts = ["samples", "lost", "lost_records", "dropped", "complete"]
        .map(|name| verdict[name].clone());
    assert_eq!(counts, [json!(4), json!(111), json!(2), json!(7), json!(true)]);
    assert_eq!(
        kinds(&verdict),
        ["lost-samples", "lost-records", "lost-in-hardware", "dropped-samples"]
    );
}

#[test]
fn throttled_time_is_summed() {
    let mut made = Made::new(&["clock"]);
    for time in [10_000_000, 50_000_000] {
        made.side_band(0, Misc::USER, SideBand::Throttle { time, id: 1, stream_id: 1 });
        made.side_band(
            0,
            Misc::USER,
            SideBand::Unthrottle { time: time + 1_500_000, id: 1, stream_id: 1 },
        );
    }
    assert_eq!(verdict(&made)["events"][0]["throttled_ms"], 3.0);
}

#[test]
fn points_out_samples_where_interrupts_come_back_on() {
    let mut made = Made::new(&["cpu-clock"]);
    made.add(0, 80, in_kernel("root;a"));
    assert_eq!(kinds(&verdict(&made)), [""; 0]);
    made.add(0, 20, in_kernel("root;b;_raw_spin_unlock_irqrestore"));
    let verdict = verdict(&made);
    assert_eq!(
        (kinds(&verdict), &verdict["findings"][0]["count"]),
        (vec!["interrupts-off"], &json!(20))
    );
}

#[test]
fn a_cut_file_fails_the_check_and_still_reports() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    made.add(0, 100, in_kernel("a"));
    made.write(&scratch);
    skidless(&scratch, "check").ok();
    let whole = std::fs::read(scratch.path("perf.data")).unwrap();
    scratch.write("perf.data", &whole[..whole.len() / 2]);
    skidless(&scratch, "check").says(1, &[]);
    assert_eq!(json(&scratch, "check")["complete"], false);
    assert!(skidless(&scratch, "report").says(0, &["cut short"]).stdout.contains("100.00%"));
}

#[test]
fn real_recordings_show_their_losses_and_precision() {
    let (scratch, folder) =
        (Scratch::default(), need!(corpus()).join("google+perf_data_converter"));
    let check = |name| json(&scratch, &format!("check -i {}/perf.data.{name}", folder.display()));
    // perf report --stats counts two LOST_SAMPLES records, of one sample each.
    let precise = check("lost_samples-4.4");
    assert_eq!((&precise["samples"], &precise["lost"]), (&json!(191), &json!(2)));
    assert_eq!(precise["events"][0]["exact_percent"], 100.0);
    assert!(kinds(&precise).contains(&"missing-binary"));
    assert!(kinds(&check("intel_pt-4.14")).contains(&"aux-not-decoded"));
}
