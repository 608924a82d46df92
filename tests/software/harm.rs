//! The target behaves as it does without us.

use std::os::unix::process::CommandExt;

use rustix::process::Signal;
use skidless_testkit::need;

use crate::rig::*;

#[track_caller]
fn is_unharmed(mode: &str) -> Option<Check> {
    let rig = Rig::wary()?;
    assert_eq!(rig.record("record", &format!("./wary {mode}")).stdout, "well\n");
    Some(rig.check())
}

#[test]
fn no_wait_is_interrupted_and_no_signal_appears() {
    assert!(need!(is_unharmed("waits")).figure("stopped-ns") > 0);
}

#[test]
fn signals_arrive_once_in_order_and_with_their_senders_words() {
    need!(is_unharmed("signals")).assert_paths_are_possible();
}

#[test]
fn parents_hear_of_every_exit_and_exec() {
    need!(is_unharmed("family")).assert_paths_are_possible();
}

#[test]
fn job_control_works() {
    need!(is_unharmed("jobs")).assert_paths_are_possible();
}

#[test]
fn a_program_may_trace_its_own_child() {
    assert!(need!(is_unharmed("debugs")).figure("bursts") > 10);
}

#[test]
fn no_call_fails_or_comes_back_short_at_the_highest_rate_for_any_user() {
    let rig = need!(Rig::wary());
    let user = rig.admit_user(54321).map(|user| format!("setpriv {user} ./skidless"));
    for skidless in [SKIDLESS.to_owned()].into_iter().chain(user) {
        for mode in ["spawns", "transfers"] {
            let line = format!("{skidless} record -N -o - --pmu software -F 4001 -g -b -d -I");
            let finished = rig.strict_shell(&format!("{line} ./wary {mode} > perf.data")).ok();
            assert!(finished.stderr.contains("well\n"), "{line} {mode}: {}", finished.stderr);
            // On a busy machine, a worker without privileges may be too late for every tick.
            let check = rig.check();
            let missed = if skidless == SKIDLESS { 0 } else { check.figure("skipped-ticks") };
            assert!(check.figure("bursts") + missed > 0, "{line} {mode}");
        }
    }
}

#[test]
fn leak_sanitizer_can_stop_the_threads_of_a_recorded_program() {
    let rig = need!(Rig::known("-fsanitize=leak"));
    need!(skidless_testkit::machine::given(
        rig.call("./known", "rounds 1").status().unwrap().success(),
        "LeakSanitizer does not work here"
    ));
    rig.record("record", "./known rounds 100");
    rig.check().assert_paths_are_possible();
}

#[test]
fn the_exit_status_is_passed_on() {
    let rig = need!(Rig::wary());
    rig.skidless(&format!("record {OFTEN} ./wary exit")).says(7, &[]);
    rig.skidless(&format!("record {OFTEN} ./wary crash")).says(128 + 10, &[]);
}

#[test]
fn a_daemon_outlives_the_recording() {
    let rig = need!(Rig::known(""));
    rig.record(
        "record",
        "sh -c '(./known rounds 150 && echo > done) >&- 2>&- & ./known rounds 20'",
    );
    wait_until(|| rig.0.path("done").exists());
}

/// Returns once the recorder has written a burst of the server.
fn attach(rig: &Rig, launcher: &str, skidless: &str, server: &Live) -> Live {
    let line = format!("{skidless} record -q -N --pmu software -F 997 -p {}", server.child.id());
    let _ = std::fs::remove_file(rig.path("perf.data"));
    let recorder = Live::start(rig.call(launcher, &line).process_group(0));
    wait_until(|| rig.skidless("script -F brstack").stdout.contains("/0x"));
    assert_eq!(server.status("TracerPid"), "0");
    recorder
}

/// Returns once `wary serve` has made progress, and has missed no signal.
#[track_caller]
fn assert_is_well(server: &mut Live) {
    assert_eq!(server.ask(""), "well");
}

fn serve(rig: &Rig, launcher: &str, line: &str) -> Live {
    let mut server = Live::start(&mut rig.call(launcher, line));
    assert_is_well(&mut server);
    server
}

#[test]
fn the_target_runs_on_when_the_recorder_is_killed() {
    let rig = need!(Rig::wary());
    let mut server = serve(&rig, "./wary", "serve");
    for _ in 0..3 {
        drop(attach(&rig, "env", SKIDLESS, &server));
        assert_is_well(&mut server);
    }
}

#[test]
fn the_target_runs_on_while_the_recorder_is_suspended() {
    let rig = need!(Rig::wary());
    let mut server = serve(&rig, "./wary", "serve");
    let mut recorder = attach(&rig, "env", SKIDLESS, &server);
    for _ in 0..5 {
        recorder.signal(Signal::STOP);
        wait_until(|| recorder.status("State") == "T");
        assert_is_well(&mut server);
        recorder.signal(Signal::CONT);
        assert_is_well(&mut server);
    }
    recorder.signal(Signal::INT);
    assert!(recorder.child.wait().unwrap().success());
    assert_is_well(&mut server);
    assert_eq!(rig.check().0["complete"], true);
}

#[test]
fn an_ordinary_user_attaches_to_a_running_process() {
    let rig = need!(Rig::wary());
    let user = need!(rig.admit_user(54321));
    let mut server = serve(&rig, "setpriv", &format!("{user} ./wary serve"));
    let mut recorder = attach(&rig, "setpriv", &format!("{user} ./skidless"), &server);
    wait_until(|| rig.skidless("script -F ip,sym").stdout.contains("spin"));
    recorder.signal(Signal::TERM);
    assert!(recorder.child.wait().unwrap().success());
    assert_is_well(&mut server);
    rig.check().assert_paths_are_possible();
}

#[test]
fn a_set_uid_program_keeps_its_privileges_or_is_refused() {
    let rig = need!(Rig::wary());
    let user = need!(rig.admit_user(54321));
    rig.run("sh", "-c 'chown 54322 wary; chmod u+s wary'").ok();
    let as_user = |line: &str| rig.run("setpriv", &format!("{user} {line}"));
    let record = "./skidless record -N --pmu software";
    as_user(&format!("{record} ./wary identity")).says(1, &["set-uid", "attach as root"]);
    let alone = as_user("./wary identity").ok().stdout;
    assert_eq!(as_user(&format!("{record} env ./wary identity")).ok().stdout, alone);
}
