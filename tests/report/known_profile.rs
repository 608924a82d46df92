use skidless_testkit::{Scratch, need, perf_6_12, run, tool};

use crate::rig::{column, samples, seventy_thirty, skidless};

#[test]
fn finds_a_split_of_seventy_to_thirty() {
    let scratch = Scratch::default();
    need!(seventy_thirty(&scratch, ""));
    skidless(&scratch, "record -g -- ./split 1000").ok();
    let own = column(&scratch, "sym", "", "period");
    let share = 100.0 * own["seventy"] / (own["seventy"] + own["thirty"]);
    assert!((64.0..76.0).contains(&share), "{own:?}");
    let total = column(&scratch, "sym", "--children", "percent");
    assert!(total["main"] > 90.0 && total["work"] > 90.0, "{total:?}");
    let by_caller = samples(&scratch, "caller,sym", "--symbols seventy");
    assert!(by_caller["work seventy"] > 0.99 * by_caller.values().sum::<f64>(), "{by_caller:?}");
}

#[test]
fn names_code_in_every_layout_of_a_program() {
    need!(tool("ld.lld"));
    for flags in ["-no-pie", "-static", "-fuse-ld=lld", "-fuse-ld=lld -no-pie"] {
        let scratch = Scratch::default();
        need!(seventy_thirty(&scratch, flags));
        skidless(&scratch, "record -- ./split 150").ok();
        let shares = column(&scratch, "sym", "--dsos split --percentage relative", "percent");
        assert!(shares["seventy"] + shares["thirty"] > 80.0, "{flags}: {shares:?}");
    }
}

fn rebuild_with_other_names(scratch: &Scratch) {
    seventy_thirty(scratch, "-Dseventy=impostor").unwrap();
}

#[test]
fn a_rebuilt_program_keeps_its_recorded_names_or_has_none() {
    let scratch = Scratch::default();
    need!(seventy_thirty(&scratch, ""));
    skidless(&scratch, "record -- ./split 100").ok();
    rebuild_with_other_names(&scratch);
    assert!(samples(&scratch, "sym", "").contains_key("seventy"), "the cache has the old build");
    std::fs::remove_dir_all(scratch.path(".debug")).unwrap();
    let report =
        skidless(&scratch, "report").says(0, &["split", "has changed since the recording"]);
    assert!(!report.stdout.contains("impostor") && !report.stdout.contains("thirty"));
}

#[test]
fn a_rebuild_is_noticed_without_build_ids() {
    let (scratch, perf) = (Scratch::default(), need!(perf_6_12()));
    need!(seventy_thirty(&scratch, ""));
    run(scratch.command(perf).args("record -z -o perf.data -e cpu-clock:u ./split 100".split(' ')))
        .ok();
    assert!(samples(&scratch, "sym", "").contains_key("seventy"));
    rebuild_with_other_names(&scratch);
    let report = skidless(&scratch, "report").says(0, &["replaced since the recording"]);
    assert!(!report.stdout.contains("impostor"));
}

#[test]
fn a_short_program_that_was_just_written_is_not_taken_for_rebuilt() {
    let scratch = Scratch::default();
    need!(seventy_thirty(&scratch, "-Wl,--build-id=none"));
    let round = r#"cp split fresh$0 && exec "$1" record -- ./fresh$0 0"#;
    for number in ["1", "2", "3", "4", "5"] {
        let words = ["-c", round, number, env!("CARGO_BIN_EXE_skidless")];
        let said = run(scratch.command("sh").args(words)).ok().stderr;
        assert!(!said.contains("changed"), "{said}");
    }
}
