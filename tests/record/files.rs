//! What is written, in each of its forms.

use std::os::unix::fs::PermissionsExt;

use skidless_testkit::{need, tool};

use crate::rig::{Rig, lines_with, written_and_lost};

#[test]
fn both_perfs_find_a_known_split_and_every_sample() {
    let (rig, debian) = (need!(Rig::new()), need!(tool("perf")));
    let (written, lost) =
        written_and_lost(&rig.record("-g -- ./work split 600").says(0, &["Sampling "]).stderr);
    for perf in [&rig.perf, &debian] {
        let samples = rig.run(perf, "script -G -F ip,sym").ok().stdout;
        assert_eq!((samples.lines().count(), lost), (written, 0));
        let [seventy, thirty] =
            [" seventy", " thirty"].map(|name| lines_with(&samples, name) as f64);
        assert!((seventy / (seventy + thirty) - 0.7).abs() < 0.06, "{seventy} to {thirty}");
        assert!(seventy + thirty > 0.7 * written as f64);
    }
}

#[test]
fn every_form_of_output_has_every_call_of_threads_and_children() {
    let (rig, debian) = (need!(Rig::new()), need!(tool("perf")));
    for flags in [
        "",
        "-z",
        "-z3 --threads",
        "--threads=1",
        "-m 512K --aio -k mono --switch-events",
        "--overwrite",
    ] {
        let recorded = rig.record(&format!("-e CALLS {flags} ./work family 500"));
        assert_eq!(
            (written_and_lost(&recorded.stderr), rig.calls_in("perf.data")),
            ((1500, 0), 1500),
            "{flags}"
        );
        assert_eq!(
            lines_with(&rig.run(&debian, "script -F ip,sym").ok().stdout, " counted"),
            1500,
            "{flags}"
        );
    }
    for flags in ["", "-z=2"] {
        rig.run("sh", &format!("-c 'SKIDLESS record -e CALLS {flags} -o - sh -c \"echo noise; ./work family 500\" | cat > piped'")).says(0, &["noise"]);
        let script =
            rig.run("sh", &format!("-c '{} script -F ip,sym -i - < piped'", rig.perf.display()));
        assert_eq!(lines_with(&script.ok().stdout, " counted"), 1500, "{flags}");
    }
    for flags in ["-i", "--per-thread"] {
        rig.record(&format!("-e CALLS {flags} ./work family 500"));
        assert_eq!(rig.calls_in("perf.data"), 500, "{flags}");
    }
}

#[test]
fn the_file_is_private_and_the_previous_one_is_kept() {
    let rig = need!(Rig::new());
    rig.record("-e CALLS ./work call 1");
    rig.record("-e CALLS ./work call 2");
    assert_eq!((rig.calls_in("perf.data.old"), rig.calls_in("perf.data")), (1, 2));
    assert_eq!(
        rig.scratch.path("perf.data").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(rig.perf("evlist -v").contains("size: 96,"));
}

#[test]
fn trimmed_stack_dumps_unwind_and_keep_the_fields_after_them() {
    let rig = need!(Rig::new());
    rig.record("-e CALLS --call-graph dwarf,64000 -g -I -o perf.data ./work call 20");
    assert!(rig.scratch.path("perf.data").metadata().unwrap().len() < 20 * 64_000);
    assert_eq!(lines_with(&rig.perf("script -F ip,sym --no-inline"), " main"), 20);
    let registers = rig.perf("script -F iregs");
    let first_argument = if cfg!(target_arch = "aarch64") { "x0" } else { "DI" };
    for (number, line) in registers.lines().enumerate() {
        assert!(line.contains(&format!(" {first_argument}:{number:#x} ")), "{line}");
    }
}

#[test]
fn events_of_one_run_can_have_different_layouts() {
    let rig = need!(Rig::new());
    rig.record("-e CALLS/period=7,call-graph=fp,name=calls/ -e faults/period=1,time=0/u -d ./work call 700");
    let events = rig.perf("script -G -F event");
    assert_eq!(lines_with(&events, " calls:"), rig.calls_in("perf.data"));
    // Each CPU counts to the period by itself.
    assert!(
        (85..=100).contains(&lines_with(&events, " calls:")) && lines_with(&events, "/u:") > 10
    );
}

#[test]
fn a_group_leader_reads_its_members() {
    let rig = need!(Rig::new());
    rig.record(
        "--per-thread -e {CALLS/period=100,name=leader/,CALLS/name=member/}:S ./work call 1000",
    );
    let counts = rig.perf("script -F event,period");
    let total = |name: &str| -> usize {
        let of_event = counts.lines().filter(|line| line.contains(name));
        of_event.map(|line| line.split_whitespace().next().unwrap().parse::<usize>().unwrap()).sum()
    };
    // The member sees the last call after the leader has read it, or before.
    assert!(total("leader") == 1000 && (999..=1000).contains(&total("member")), "{counts}");
}

#[test]
fn perf_decodes_our_tracepoints() {
    let rig = need!(Rig::new());
    let mount = "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing";
    let record = "SKIDLESS record -e sched:sched_process_exi? -e sched:sched_process_fork";
    let script =
        format!("{mount}; {record} ./work family 1; {record} -o - ./work family 1 > piped");
    need!(rig.in_private_mounts(&script)).ok();
    for input in ["-i perf.data", "-i - < piped"] {
        let text = rig
            .run("sh", &format!("-c '{} script -F event,trace {input}'", rig.perf.display()))
            .ok()
            .stdout;
        let count = |phrase| text.matches(phrase).count();
        assert_eq!(
            (count("process_exit: comm=work pid="), count("process_fork: comm=work")),
            (3, 2),
            "{text}"
        );
    }
}

#[test]
fn a_rebuild_during_or_after_the_run_does_not_change_the_names() {
    let rig = need!(Rig::new());
    for flags in ["", "-z", "--threads"] {
        need!(rig.build(""));
        let mut recording = rig.serve(&format!("-e CALLS {flags}"));
        recording.ask(5);
        need!(rig.build("-DCOUNTED=never_ran"));
        recording.ask(5);
        // The cache is filled from the running process, since the file has gone.
        rig.wait_until_cached();
        recording.finish().ok();
        assert_eq!(rig.calls_in("perf.data"), 10, "{flags}");
    }
}

#[test]
fn the_cache_is_left_alone_on_request_and_the_status_is_the_commands() {
    let rig = need!(Rig::new());
    rig.skidless("record -N sh -c 'exit 7'").says(7, &["0 lost"]);
    assert_eq!(rig.skidless("record -qN sh -c 'kill -9 $$'").says(137, &[]).stderr, "");
    assert!(!rig.scratch.path(".debug").exists());
    let signals = "grep -E ^Sig(Blk|Ign) /proc/self/status";
    assert_eq!(rig.record(&format!("-N {signals}")).stdout, rig.run("env", signals).stdout);
}
