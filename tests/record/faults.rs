//! Overload, signals and full disks.

use rustix::process::Signal;
use skidless_testkit::need;

use crate::rig::{Rig, wait_until, written_and_lost};

#[test]
fn samples_plus_lost_equal_the_calls_even_with_drops_at_the_end() {
    let rig = need!(Rig::new());
    for flags in ["", "-z", "--threads"] {
        let recorded = rig.record(&format!("-e CALLS -c 1 -m 1 {flags} ./work unheard 20000"));
        let (written, lost) = written_and_lost(&recorded.stderr);
        assert!(lost > 0 && written + lost == 20_000, "{}", recorded.stderr);
        assert_eq!(rig.calls_in("perf.data"), written);
        assert!(rig.perf("report --stdio").contains(&format!("Total Lost Samples: {lost}\n")));
    }
}

/// perf reads no unfinished file, so ours is the reader.
fn surviving_calls(rig: &Rig, file: &str) -> usize {
    let table = rig.skidless(&format!("report --sort sym --format csv -i {file}")).stdout;
    let row = table.lines().find_map(|row| row.strip_prefix("calls,")?.strip_suffix(",counted"));
    row.map_or(0, |row| row.split(',').next().unwrap().parse().unwrap())
}

#[test]
fn a_killed_recorder_leaves_samples_with_event_names_and_build_ids() {
    let rig = need!(Rig::new());
    for (index, flags) in ["", "-z", "-z --threads"].into_iter().enumerate() {
        let file = format!("killed{index}");
        let mut recording = rig.serve(&format!("-e CALLS/name=calls/ -o {file} {flags}"));
        recording.ask(10);
        // Too few to wake the recorder, so only its timer can have written them.
        wait_until(|| surviving_calls(&rig, &file) == 10);
        rig.wait_until_cached();
        recording.signal(Signal::KILL);
        assert_eq!(recording.finish().status, None);
    }
    need!(rig.build("-DCOUNTED=never_ran"));
    (0..3).for_each(|index| assert_eq!(surviving_calls(&rig, &format!("killed{index}")), 10));
}

#[test]
fn a_file_size_limit_ends_the_recording_and_keeps_what_fits() {
    let rig = need!(Rig::new());
    for flags in ["", "-z"] {
        let line = format!(
            "--fsize=30000 SKIDLESS record -N -e CALLS/name=calls/ {flags} ./work call 100000000"
        );
        rig.run("prlimit", &line).says(1, &["readable up to there", "ulimit -f"]);
        assert!(flags == "-z" || surviving_calls(&rig, "perf.data") > 160);
    }
}

#[test]
fn a_full_disk_ends_the_recording_and_keeps_what_fits() {
    let rig = need!(Rig::new());
    let record = "SKIDLESS record -e CALLS/name=calls/ -o small/perf.data ./work call 100000000";
    let script = format!(
        "mkdir small; mount -t tmpfs -o size=128k none small; ! {record}; cp small/perf.data ."
    );
    need!(rig.in_private_mounts(&script)).says(0, &["No space left", "free some space"]);
    assert!(surviving_calls(&rig, "perf.data") > 900);
}

#[test]
fn ctrl_c_and_sigterm_finish_the_file_and_end_the_command() {
    let rig = need!(Rig::new());
    for signal in [Signal::INT, Signal::TERM] {
        let mut recording = rig.serve("-e CALLS -z");
        recording.ask(25);
        recording.signal(signal);
        recording.wait().says(0, &["Wrote 25 samples"]);
        assert_eq!(rig.calls_in("perf.data"), 25);
    }
}

#[test]
fn after_ctrl_c_the_status_is_the_commands() {
    let rig = need!(Rig::new());
    // In a session of its own, the command can signal its whole group as a terminal would.
    let killed = "kill -INT 0; sleep 9";
    let slow = format!("trap \"sleep 0.6; exit 5\" INT; {killed}");
    for tool in ["record", "stat", "mem record", "values record --at malloc"] {
        for (script, status) in [(killed, 130), (&slow, 5)] {
            let line = format!("-w env --default-signal=INT SKIDLESS {tool} sh -c '{script}'");
            rig.run("setsid", &line).says(status, &[]);
        }
    }
}

#[test]
fn a_pipe_is_complete_only_if_its_recorder_finished() {
    let rig = need!(Rig::new());
    rig.run("sh", "-c 'SKIDLESS record -e CALLS -o - ./work call 5 > whole'").ok();
    rig.run(
        "sh",
        &format!("-c '{} record -e CALLS -o - ./work call 5 > perfs'", rig.perf.display()),
    )
    .ok();
    ["whole", "perfs"].iter().for_each(|file| drop(rig.skidless(&format!("check -i {file}")).ok()));
    let script = "./work call 5; until SKIDLESS script -i killed | grep -q counted; do :; done; kill -9 $PPID";
    rig.scratch.write("script", script.replace("SKIDLESS", crate::rig::SKIDLESS));
    rig.run("sh", "-c 'SKIDLESS record -e CALLS -o - sh script > killed'");
    let checked = rig.skidless("check --format csv -i killed").says(1, &[]);
    assert!(checked.stdout.contains("unfinished"), "{}", checked.stdout);
    rig.run("sh", "-c 'SKIDLESS repair -i killed -o - | SKIDLESS check -i -'").ok();
}

#[test]
fn a_closed_pipe_ends_the_recording_quietly() {
    let rig = need!(Rig::new());
    let line =
        "-c '(SKIDLESS record -e CALLS -o - ./work call 100000000; echo $? >&2) | head -c 1'";
    assert_eq!(rig.run("sh", line).ok().stderr, "0\n");
}

#[test]
fn findings_are_kept_in_the_file() {
    let rig = need!(Rig::new());
    rig.record("-e cpu-clock:u -c 100 ./work split 5").says(0, &["10000 ns"]);
    rig.skidless("report --stdio").says(0, &["10000 ns"]);
}
