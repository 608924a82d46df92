//! No failed, empty or concurrent run costs an earlier recording.

use rustix::process::Signal;
use skidless_testkit::need;

use crate::rig::{Rig, wait_until};

/// Leaves two calls in `perf.data`, and one in `perf.data.old`.
fn with_two_recordings() -> Option<Rig> {
    let rig = Rig::new()?;
    (1..=2).for_each(|calls| drop(rig.record(&format!("-e CALLS ./work call {calls}"))));
    Some(rig)
}

/// The calls in each file whose name begins with `perf.data`, by the rest of its name.
fn calls(rig: &Rig) -> String {
    let of_file = |file: &String| {
        let samples = rig.skidless(&format!("script -F ip -i {file}")).stdout.lines().count();
        format!("{}={samples}", &file["perf.data".len()..])
    };
    Vec::from_iter(rig.files("perf.data").iter().map(of_file)).join(" ")
}

#[test]
fn a_run_without_samples_leaves_both_earlier_recordings() {
    let rig = need!(with_two_recordings());
    for (line, status) in [
        ("values record --at cuonted ./work call 5", 1),
        ("record -q -e CALLS ./work call 0", 0),
        ("record --threads -e CALLS ./work call 0", 0),
        ("record -e CALLS --where 'pid == 1' ./work call 5", 0),
    ] {
        rig.skidless(line).says(status, &["perf.data is still the earlier recording"]);
        assert_eq!(calls(&rig), "=2 .old=1", "{line}");
    }
    rig.serve("-e CALLS").signal(Signal::KILL);
    assert_eq!(calls(&rig), "=2 .old=1 .pending=0");
    rig.record("-e CALLS ./work call 3");
    assert_eq!(calls(&rig), "=3 .old=2");
}

#[test]
fn an_empty_recording_is_not_kept_in_the_place_of_a_good_one() {
    let rig = need!(with_two_recordings());
    rig.run("rm", "perf.data").ok();
    [0, 3].iter().for_each(|calls| drop(rig.record(&format!("-e CALLS ./work call {calls}"))));
    assert_eq!(calls(&rig), "=3 .old=1");
}

#[test]
fn a_failed_run_puts_both_back_and_keeps_what_it_wrote() {
    let rig = need!(with_two_recordings());
    for flags in ["", "--threads", ""] {
        let line = format!("--fsize=30000 SKIDLESS record -N -e CALLS {flags} ./work call 9999999");
        rig.run("prlimit", &line).says(1, &["is in perf.data.partial", "ulimit -f"]);
        let found = calls(&rig);
        assert!(
            found.strip_prefix("=2 .old=1 .partial=").is_some_and(|it| it.len() == 3),
            "{found}"
        );
    }
    rig.skidless("record -e CALLS sh -c './work call 7; ./wrok'").says(127, &["perf.data.partial"]);
    assert_eq!(calls(&rig), "=2 .old=1 .partial=7");
}

#[test]
fn commands_that_fail_are_recorded_and_never_push_out_the_last_good_recording() {
    let rig = need!(with_two_recordings());
    for count in [3, 4, 5] {
        rig.skidless(&format!("record -z -e CALLS sh -c './work call {count}; exit 2'"))
            .says(2, &[]);
        assert!(calls(&rig).starts_with(&format!("={count} .old=2")), "{}", calls(&rig));
    }
    let gate = rig.skidless("diff --fail-above 1000");
    gate.says(1, &["cannot decide", "ended with status 2"]);
}

#[test]
fn killed_recorders_leave_their_samples_and_the_last_finished_recording() {
    let rig = need!(with_two_recordings());
    for (flags, count) in [("", 10), ("--threads", 20), ("-z", 30)] {
        let mut recording = rig.serve(&format!("-e CALLS {flags}"));
        recording.ask(count);
        wait_until(|| calls(&rig).starts_with(&format!("={count} .old=2 ")));
        recording.signal(Signal::KILL);
    }
    rig.record("-e CALLS ./work call 3");
    assert_eq!(calls(&rig), "=3 .old=2 .partial=30");
}

#[test]
fn a_second_recorder_of_the_same_path_is_refused() {
    let rig = need!(with_two_recordings());
    for flags in ["", "--threads"] {
        let mut first = rig.serve(&format!("-e CALLS {flags}"));
        rig.skidless("record touch ran").says(1, &["another recorder"]);
        first.ask(5);
        wait_until(|| rig.files("perf.data.pending").is_empty());
        rig.skidless("record touch ran").says(1, &["another recorder", "-o"]);
        rig.record("-o other true");
        rig.skidless("repair -i perf.data.old -o perf.data")
            .says(1, &[if flags.is_empty() { "being recorded" } else { "is a folder" }]);
        first.finish().says(0, &["Wrote 5 samples"]);
    }
    assert_eq!((calls(&rig), rig.files("ran").len()), ("=5 .old=5".into(), 0));
}
