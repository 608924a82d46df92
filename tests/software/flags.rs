//! The rest of `record` works with the software PMU.

use skidless_testkit::{machine, need};

use crate::rig::*;

#[test]
fn it_steps_in_where_the_hardware_is_missing_and_says_so() {
    let rig = need!(Rig::known(""));
    for command in ["record -b", "mem record", "c2c record", "values record"] {
        let plan = |pmu: &str| rig.skidless(&format!("{command} {pmu} --dry-run true"));
        if !machine::has_pmu() || (command == "record -b" && !machine::has_branch_records()) {
            plan("").says(0, &["the software PMU made the samples of", ", as"]);
        } else if command == "record -b" || machine::has_pebs() {
            assert_eq!(plan("").stdout, plan("--pmu hardware").ok().stdout);
        }
        assert!(plan("--pmu software").ok().stdout.contains("67 bursts a CPU second"));
    }
    assert!(!rig.skidless("record --dry-run true").ok().stdout.contains("software PMU"));
}

#[test]
fn a_short_run_says_how_to_get_more() {
    let rig = need!(Rig::known(""));
    rig.skidless("record --pmu software -N ./known rounds 1")
        .says(0, &["too few bursts", "run for longer"]);
    rig.skidless("report").says(0, &["software PMU", "run for longer"]);
}

#[test]
fn a_run_starts_with_many_short_bursts_and_backs_off() {
    let rig = need!(Rig::known(""));
    rig.skidless("record --pmu software -N ./known rounds 100").ok();
    assert!(rig.check().figure("bursts") > 40);
    rig.skidless("record --pmu software -N ./known rounds 1500").ok();
    let check = rig.check();
    assert!(check.figure("bursts") < 600, "{check:?}");
    // However often they came, the bursts stand for no more than the time that passed.
    let rows = rig.rows("report --no-branch-stack --event software-branches --sort comm");
    let share = rows[0]["period"].as_f64().unwrap() / check.figure("cpu-ns") as f64;
    assert!((0.4..1.02).contains(&share), "{share}");
}

#[test]
fn only_explain_backs_off_sooner_in_a_program_that_blocks_often() {
    let rig = need!(Rig::known(""));
    let bursts = |command: &str| {
        rig.skidless(&format!("{command} -N -- ./known naps 400")).ok();
        rig.check().figure("bursts")
    };
    // 400 ms have 15 bursts at the last pace of `explain`, and the first pace would give 128.
    let (explained, recorded) = (bursts("explain"), bursts("record --pmu software"));
    assert!(explained < 80 && recorded > 80, "{explained} and {recorded}");
}

#[test]
fn a_compressed_pipe_holds_the_same() {
    let rig = need!(Rig::known(""));
    let line = format!("-c '{SKIDLESS} record {OFTEN} -z -o - ./known rounds 50 > perf.data'");
    rig.run("sh", &line).ok();
    let entries = need!(rig.perf("script -F brstack")).matches("/0x").count();
    assert!(entries > 0);
    assert_eq!(rig.check().figure("branch-entries"), entries as u64);
}

#[test]
fn where_keeps_only_what_matches() {
    let rig = need!(Rig::known(""));
    rig.record("values record", "--where 'reg.di == 256' ./known rounds 50").says(0, &["dropped"]);
    let rows = rig.rows("report --event software-calls --sort reg.di");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["reg.di"])), ["0x100"]);
}

#[test]
fn nothing_is_sampled_until_the_events_are_enabled() {
    let rig = need!(Rig::known(""));
    rig.run("mkfifo", "control answer").ok();
    let script = "./known gamble 30; echo enable > control; read _ < answer; ./known rounds 50";
    rig.record("record", &format!("-D -1 --control fifo:control,answer sh -c '{script}'"));
    let functions = rig.skidless("script -F ip,sym").ok().stdout;
    assert!(functions.contains(" work") && !functions.contains(" gamble"));
}
