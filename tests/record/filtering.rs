//! `record --where`, on a breakpoint that is hit once for each number from 0.

use serde_json::Value;
use skidless_testkit::need;

use crate::rig::Rig;

const FIRST_ARGUMENT: &str = if cfg!(target_arch = "aarch64") { "reg.x0" } else { "reg.di" };

/// Samples kept, samples dropped and the period dropped.
fn account(rig: &Rig) -> [u64; 3] {
    let verdict = rig.skidless("check --format json").ok().stdout;
    let verdict: Value = serde_json::from_str(&verdict).unwrap();
    assert_eq!(verdict["lost"], 0);
    ["samples", "dropped", "dropped_period"].map(|name| verdict[name].as_u64().unwrap())
}

fn numbers(lines: &str) -> Vec<u64> {
    let last = |line: &str| line.trim().rsplit(['=', ' ']).next().unwrap().parse().expect(line);
    lines.lines().map(last).collect()
}

#[test]
fn only_the_matching_call_is_written() {
    let rig = need!(Rig::new());
    for flags in ["", "-z -g", "--threads"] {
        let filter = format!("--where '{FIRST_ARGUMENT} == 64'");
        // The ring holds all their stack dumps, so a stall of the machine loses none.
        let done = rig.record(&format!("-e CALLS -m 1024 {flags} {filter} ./work call 100"));
        let said = &done.stderr;
        assert!(
            said.contains("Wrote 1 samples") && said.contains(" 99 dropped"),
            "{flags}: {said}"
        );
        assert_eq!((account(&rig), rig.calls_in("perf.data")), ([1, 99, 99], 1), "{flags}");
    }
}

#[test]
fn periods_accumulate_for_each_thread_and_are_all_accounted_for() {
    let rig = need!(Rig::new());
    let filter = format!("-e CALLS -c 10 --where '{FIRST_ARGUMENT} % 100 == 49'");
    // A thread has a counter on each CPU, so it must stay on one.
    let cpus = rustix::thread::sched_getaffinity(None).unwrap();
    let mut one = rustix::thread::CpuSet::new();
    one.set((0..).find(|&cpu| cpus.is_set(cpu)).unwrap());
    rustix::thread::sched_setaffinity(None, &one).unwrap();

    rig.record(&format!("{filter} ./work call 300"));
    assert_eq!(account(&rig), [3, 27, 270]);
    assert_eq!(numbers(&rig.perf("script -F period")), [10; 3]);
    assert_eq!(numbers(&rig.skidless("script -F accumulated").ok().stdout), [50, 100, 100]);

    rig.record(&format!("{filter} --accumulate-period ./work call 300"));
    assert_eq!(account(&rig), [3, 27, 50]);
    assert_eq!(numbers(&rig.perf("script -F period")), [50, 100, 100]);

    rig.record(&format!(
        "-e CALLS --where '{FIRST_ARGUMENT} == 6' --accumulate-period ./work family 9"
    ));
    assert_eq!((account(&rig), numbers(&rig.perf("script -F period"))), ([3, 24, 6], vec![7; 3]));
}

#[test]
fn what_cannot_be_known_while_recording_is_refused() {
    let rig = need!(Rig::new());
    for (flags, phrase) in [
        ("--where 'cpu == 0 && sym == \"f\"'", "cannot read `sym` while recording"),
        ("--where 'cpu = 0'", "write =="),
        ("-e CALLS --where ibs.dc_miss", "no event is IBS"),
        ("-e {cpu-clock,faults}:Su --where 1", ":S group"),
        ("--accumulate-period", "--where"),
    ] {
        rig.skidless(&format!("record {flags} touch ran")).says(2, &[phrase]);
        assert!(rig.files("ran").is_empty() && rig.files("perf.data").is_empty(), "{flags}");
    }
}
