//! What `explain` records, keeps and prints, and what it refuses.

use skidless_testkit::{Live, Scratch, corpus, items, machine, need, text};

use crate::rig::Slow;

#[test]
fn it_keeps_a_recording_that_gives_the_same_screen_again() {
    let Slow { scratch, .. } = &need!(Slow::build());
    let first = scratch.skidless("explain -o kept.data -- ./slow compute").ok().stdout;
    let screen = first.strip_prefix("done\n").unwrap();
    assert!(screen.contains("of wall time") && screen.lines().count() <= 24, "{screen}");
    assert!(screen.contains("skidless annotate --symbol=innocent -i kept.data"), "{screen}");
    for jobs in [1, 3] {
        assert_eq!(
            scratch.skidless(&format!("explain -i kept.data --jobs {jobs}")).ok().stdout,
            screen
        );
    }
    let part = scratch.skidless("explain -i kept.data --time 0%-50% --comms slow").ok().stdout;
    let more = part.lines().find_map(|it| it.strip_prefix("More")).unwrap();
    assert!(part.contains("of the selected wall time") && more.contains("--time="), "{part}");
    assert!(scratch.shell(more).ok().stdout.contains("innocent"));
    need!(scratch.perf("report --stdio -i kept.data"));
}

#[test]
fn the_commands_status_is_passed_on_and_an_earlier_recording_is_not_explained() {
    let Slow { scratch, .. } = &need!(Slow::build());
    let failed = scratch.shell("skidless explain -- sh -c './slow compute; exit 7'").says(7, &[]);
    assert!(failed.stdout.contains("compute in innocent"), "{}", failed.stdout);
    assert!(
        !scratch.skidless("explain -- ./slow unknown").says(3, &[]).stdout.contains("innocent")
    );
    assert!(!scratch.skidless("explain -- ./absent").stdout.contains("innocent"));
}

#[test]
fn it_attaches_to_a_process_for_as_long_as_a_command_runs() {
    let Slow { scratch, .. } = &need!(Slow::build());
    let busy = Live::start(&mut scratch.call("sh", "-c 'while :; do :; done'"));
    let line = format!("explain --format json -p {} -- sleep 1", busy.status("Pid"));
    let causes = scratch.skidless(&line).ok().json();
    assert!(
        !items(&causes).is_empty() && items(&causes).iter().all(|it| it["kind"] != "waiting"),
        "{causes}"
    );
}

#[test]
fn an_ordinary_user_gets_the_cause_too() {
    let Slow { scratch, .. } = &need!(Slow::with_bursts());
    let causes =
        need!(scratch.as_user(54322, "", "explain --format json -- ./slow branch")).ok().json();
    assert_eq!(causes[0]["kind"], "mispredicted-branch", "{causes:#}");
}

#[test]
fn a_plain_recording_gives_no_verdict_without_evidence_and_says_what_is_missing() {
    let Slow { scratch, .. } = &need!(Slow::build());
    scratch.skidless("record -e cpu-clock:u -- ./slow branch").ok();
    let causes = scratch.rows("explain");
    assert!(
        causes[0]["sym"] == "add_large" && causes.iter().all(|it| it["kind"] == "compute"),
        "{causes:#?}"
    );
    let screen = scratch.skidless("explain").ok().stdout;
    assert!(
        screen.contains("of CPU time") && screen.contains("cannot show: callers; waits"),
        "{screen}"
    );

    need!(machine::x86_64());
    scratch.skidless("record -e cpu-clock:u -- ./slow chain").ok();
    let cause = &scratch.rows("explain")[0];
    assert!(cause["kind"] == "memory" && !text(&cause["evidence"]).contains("MiB"), "{cause}");
}

#[test]
fn a_name_in_a_suggested_command_stays_one_word() {
    let Slow { scratch, .. } = &need!(Slow::build());
    scratch.shell("objcopy --redefine-sym 'innocent=-x $(touch ran);y' --strip-debug slow").ok();
    let causes =
        scratch.shell("skidless explain --format json -o \"it's.data\" ./slow compute").ok().json();
    let listing = scratch.shell(&text(&causes[0]["command"])).ok().stdout;
    assert!(listing.contains("$(touch ran);y") && scratch.files("ran").is_empty(), "{listing}");
}

#[test]
fn mistakes_are_named() {
    let scratch = Scratch::default();
    scratch.skidless("explain").says(1, &["perf.data"]);
    scratch.skidless("explain --heap").says(2, &["nothing to record"]);
    scratch.skidless("explain -o - true").says(2, &["give -o a file"]);
    scratch.skidless("explain -i perf.data true").says(2, &["cannot be used with"]);
    scratch.skidless("explain --latency true").says(2, &["leave out"]);
    need!(machine::perf_events());
    scratch.skidless("record -e page-faults:u -c 1 true").ok();
    let screen = scratch.skidless("explain").ok().stdout;
    assert!(screen.contains("page-faults:u, which are not time"), "{screen}");
}

#[test]
fn recordings_of_other_tools_and_machines_add_up() {
    let (scratch, corpus) = (Scratch::default(), need!(corpus()));
    for file in [
        "made/ibs-two-phases.data",
        "google+autofdo/test.lbr",
        "GrapheneOS+platform_system_extras/perf_with_trace_offcpu_v2.data",
    ] {
        let causes = scratch
            .rows(&format!("explain --percent-limit 0 -i '{}'", corpus.join(file).display()));
        let sum: f64 = causes.iter().map(|it| it["percent"].as_f64().unwrap()).sum();
        assert!((50.0..100.2).contains(&sum), "{file}: {causes:#?}");
    }
}

#[test]
fn the_help_lists_each_command_once_under_a_question() {
    let help = Scratch::default().skidless("--help").ok().stdout;
    assert!(help.contains("Why is it slow?\n  explain "), "{help}");
    for command in ["record", "waits", "ibs", "merge", "buildid-cache", "man-pages"] {
        assert_eq!(help.matches(&format!("\n  {command} ")).count(), 1, "{help}");
    }
}
