//! A damaged file gives every whole sample before the damage, and can be repaired for perf.

use std::process::Stdio;
use std::time::{Duration, Instant};

use skidless_perfdata::{EventType, SampleFields, SampleType};
use skidless_testkit::{need, perf_6_12, perf_events};

use crate::made::{Made, fields};
use crate::rig::{Rig, sorted};

fn data_offset(file: &[u8]) -> usize {
    u64::from_le_bytes(file[40..48].try_into().unwrap()) as usize
}

/// Gives the samples, which perf reads from the repaired file too.
fn assert_salvaged(rig: &Rig, input: &str, kind: &str) -> Option<Vec<String>> {
    let samples = rig.samples(input);
    assert_eq!(rig.skidless(&format!("check -i {input}")).status, Some(1));
    assert!(rig.finding_kinds(input).contains(&kind.into()), "{:?}", rig.finding_kinds(input));
    rig.skidless(&format!("report -i {input}")).says(0, &["warning:"]);
    rig.skidless(&format!("repair -i {input} -o repaired")).says(0, &["warning: the original"]);
    assert!(rig.skidless("check -i repaired").ok().stdout.contains("repaired:"));
    assert!(sorted(rig.samples_by(perf_6_12()?, "repaired")) == sorted(samples.clone()));
    Some(samples)
}

#[test]
fn a_cut_file_gives_each_whole_sample() {
    const SAMPLE_SIZE: usize = 40;
    let (rig, made) = (Rig::default(), Made::of_program("app", 1..=5));
    let whole = made.save(&rig, "whole");
    let first_sample = data_offset(&whole) + made.records.len() - 5 * SAMPLE_SIZE;
    for end in (first_sample - 50..whole.len()).step_by(45) {
        rig.write("cut", &whole[..end]);
        let expected = (end.saturating_sub(first_sample) / SAMPLE_SIZE).min(5);
        assert_eq!(need!(assert_salvaged(&rig, "cut", "truncated")).len(), expected, "at {end}");
    }
    rig.write("cut", &whole[..110]);
    rig.skidless("repair -i cut -o repaired").says(1, &["before it describes any event"]);
}

#[test]
fn a_cut_compressed_file_gives_its_start() {
    let rig = Rig::default();
    let whole = Made::of_program("app", 1..=20_000).compressed().save(&rig, "whole");
    rig.write("cut", &whole[..whole.len() * 2 / 3]);
    let samples = need!(assert_salvaged(&rig, "cut", "truncated"));
    assert!(samples.len() > 8000);
    let time_of_last = format!(" 0.{:09}: ", samples.len());
    assert!(samples.last().unwrap().contains(&time_of_last));
}

#[test]
fn a_corrupt_file_gives_the_samples_before() {
    let (rig, mut made) = (Rig::default(), Made::of_program("app", 1..=3));
    made.records.extend([0; 16]);
    made.sample(0, fields(4));
    made.save(&rig, "corrupt");
    assert_eq!(need!(assert_salvaged(&rig, "corrupt", "corrupt")).len(), 3);
}

#[test]
fn tracepoints_whose_formats_were_never_written_are_repaired() {
    let (rig, mut made) = (Rig::default(), Made::new(&[("sched:gone", SampleType::RAW)]));
    (made.events[0].attr.kind, made.events[0].attr.config) = (EventType::TRACEPOINT, 300);
    made.sample(0, SampleFields { raw: [300, 7, 1].map(u32::to_le_bytes).concat(), ..fields(1) });
    made.save(&rig, "in");
    rig.skidless("repair -i in -o out").says(0, &["format of 1 tracepoint is missing"]);
    let script = rig.shell(&format!("{} script -i out", need!(perf_6_12()).display())).ok();
    assert_eq!(script.stdout.matches("sched:gone:").count(), 1);
}

#[test]
fn a_recording_whose_recorder_was_killed_is_read() {
    let perf = need!(perf_events().and_then(|()| perf_6_12()));
    for compression in ["", "-z"] {
        let rig = Rig::default();
        let words = format!(
            "record -N --no-bpf-event -e cpu-clock:u -m 4 {compression} -o killed -- sh -c"
        );
        // The workload outlives perf, so it watches for it.
        let mut record = rig.call(&perf, &words);
        record.arg("while kill -0 $PPID; do :; done").stderr(Stdio::null());
        let (mut recorder, start) = (record.spawn().unwrap(), Instant::now());
        let has_samples = || {
            rig.try_samples_by(env!("CARGO_BIN_EXE_skidless"), "killed")
                .is_ok_and(|it| it.len() > 100)
        };
        while !has_samples() && start.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(100));
        }
        recorder.kill().unwrap();
        recorder.wait().unwrap();
        assert!(need!(assert_salvaged(&rig, "killed", "unfinished")).len() > 100);
    }
}

#[test]
fn a_file_that_shrinks_while_it_is_read_is_an_error() {
    let rig = Rig::default();
    Made::of_program("app", 1..=100_000).save(&rig, "in");
    // The full pipe holds the reader back, after its index and long before its end.
    let reader = "{ skidless script -i in --jobs 1; echo status $? >&2; }";
    let line = format!("{reader} | {{ head -c 1; truncate -s 4096 in; cat; }} > printed");
    rig.shell(&line).says(0, &["changed while it was being read", "status 1"]);
}
