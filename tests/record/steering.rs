//! Starting, stopping and dividing a recording while it runs.

use std::fs::File;
use std::io::{Read, Write};

use rustix::process::Signal;
use skidless_testkit::need;

use crate::rig::{Rig, wait_until, written_and_lost};

#[test]
fn control_commands_choose_what_is_sampled() {
    let rig = need!(Rig::new());
    rig.run("mkfifo", "ctl ack").ok();
    let mut recording = rig.serve("-e CALLS/name=calls/ -D -1 --control fifo:ctl,ack");
    let open = |name| File::options().read(true).write(true).open(rig.scratch.path(name)).unwrap();
    let (mut commands, mut answers) = (open("ctl"), open("ack"));
    for (calls, command) in
        [(1, "enable"), (20, "disable"), (300, "nonsense"), (300, "enable calls"), (4000, "stop")]
    {
        recording.ask(calls);
        commands.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut answer = [0; 5];
        answers.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"ack\n\0");
    }
    recording.wait().says(0, &["Events disabled", "Events enabled", "\"nonsense\" is unknown"]);
    assert_eq!(rig.calls_in("perf.data"), 4020);
}

#[test]
fn a_delay_leaves_out_the_start_and_still_names_the_rest() {
    let rig = need!(Rig::new());
    assert_eq!(written_and_lost(&rig.record("-e CALLS -D 600000 ./work call 10").stderr), (0, 0));
    rig.record("-e cpu-clock:u --delay=20 ./work split 300").says(0, &["Events enabled"]);
    assert!(rig.perf("script -F ip,sym").contains(" seventy"));
}

#[test]
fn each_switched_file_stands_alone_and_old_ones_are_removed() {
    let rig = need!(Rig::new());
    let mut recording = rig.serve("-e CALLS -z --switch-output --switch-max-files 3");
    // Finished files are named by the date. `perf.data.pending` goes at any time, so it must not count.
    for calls in [1, 2, 3] {
        let before = rig.files("perf.data.2");
        recording.ask(calls);
        recording.signal(Signal::USR2);
        wait_until(|| rig.files("perf.data.2") != before);
    }
    recording.ask(4);
    recording.finish().says(0, &["Wrote 10 samples"]);
    assert_eq!(
        Vec::from_iter(rig.files("perf.data").iter().map(|file| rig.calls_in(file))),
        [2, 3, 4]
    );
}

#[test]
fn switching_by_size_or_time_loses_nothing() {
    let rig = need!(Rig::new());
    for (when, name) in [("8K", "sized"), ("1s", "timed")] {
        let mut recording = rig.serve(&format!("-e CALLS --switch-output={when} -o {name}"));
        recording.ask(1000);
        wait_until(|| rig.files(name).len() > 1);
        recording.ask(1000);
        recording.finish().ok();
        assert_eq!(rig.files(name).iter().map(|file| rig.calls_in(file)).sum::<usize>(), 2000);
    }
}

#[test]
fn the_flight_recorder_dumps_the_latest_samples_once() {
    let rig = need!(Rig::new());
    let mut recording = rig.serve("-e CALLS --overwrite --per-thread -m 1 -I");
    recording.ask(5000);
    recording.signal(Signal::USR2);
    wait_until(|| rig.files("perf.data").len() == 2);
    recording.ask(3);
    recording.finish().ok();
    let dump = &rig.files("perf.data.")[0];
    assert!((10..1000).contains(&rig.calls_in(dump)) && rig.calls_in("perf.data") == 3);
    let registers = rig.perf(&format!("script -F iregs -i {dump}"));
    assert!(registers.lines().last().unwrap().contains(&format!(":{:#x} ", 4999)));
}

#[test]
fn a_size_limit_stops_the_recording_with_a_finished_file() {
    let rig = need!(Rig::new());
    let recorded =
        rig.record("-e CALLS --max-size 20K ./work call 100000000").says(0, &["size limit"]);
    assert_eq!(rig.calls_in("perf.data"), written_and_lost(&recorded.stderr).0);
}
