use std::process::Stdio;

use skidless_testkit::Scratch;
use skidless_testkit::made::{Made, in_kernel, in_process};

use crate::rig::skidless;

#[test]
fn a_file_that_is_no_recording_gets_its_cause_and_remedy() {
    let scratch = Scratch::default();
    skidless(&scratch, "report").says(1, &["perf.data", "No such file", "skidless record"]);
    scratch.write("empty", "");
    skidless(&scratch, "report -i empty").says(1, &["empty", "record again"]);
    scratch.write("text", "These are not samples.\n");
    skidless(&scratch, "report -i text").says(1, &["not a perf.data file"]);
    skidless(&scratch, "check -i /dev/zero").says(1, &["not a perf.data file"]);
}

#[test]
fn wrong_usage_is_named() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    made.add(0, 1, in_kernel("a"));
    made.write(&scratch);
    skidless(&scratch, "report --sort comm,dos").says(2, &["`dos`", "did you mean `dso`"]);
    skidless(&scratch, "report --time 5,3").says(2, &["--time", "START,END"]);
    skidless(&scratch, "report -g sideways").says(2, &["`sideways`", "callee"]);
    skidless(&scratch, "report --mem-mode").says(2, &["--mem-mode", "`mem report`"]);
    skidless(&scratch, "report --sort cgroup").says(0, &["`cgroup` was not recorded"]);
    skidless(&scratch, "report --comms nobody").says(0, &["no sample matches"]);
}

#[test]
fn a_time_without_samples_gets_the_recordings_span() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    made.add(0, 3, in_kernel("a"));
    made.write(&scratch);
    for flags in ["0.1,0.2", "0.1,0.2 --pid 1", "1.0001,1.0002"] {
        skidless(&scratch, &format!("report --time {flags}"))
            .says(0, &["from 1.000000000 to 1.002000000 seconds"]);
    }
    skidless(&scratch, "report --time 1,2 --comms nobody").says(0, &["no sample matches"]);
}

#[test]
fn a_closed_pipe_ends_the_report_quietly() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    (0..5000).for_each(|ip| made.add(0, 1, in_process(1, ip)));
    made.write(&scratch);
    let mut command = scratch.command(env!("CARGO_BIN_EXE_skidless"));
    let mut report =
        command.arg("report").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(report.stdout.take());
    let ended = report.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &*ended.stderr), (Some(0), &b""[..]));
}
