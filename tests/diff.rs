//! `diff`, on recordings made record by record and on programs whose change is known.

use serde_json::{Value, json};
use skidless_perfdata::{AttrFlags, Misc, SampleFields, SideBand};
use skidless_testkit::made::{Made, in_kernel, in_process};
use skidless_testkit::{Finished, Scratch, need, perf_events, run, skidless};

const MILLISECOND: u64 = 1_000_000;

fn diff(scratch: &Scratch, flags: &str) -> Finished {
    skidless(scratch, &format!("diff --kallsyms kallsyms {flags}"))
}

fn rows(finished: &Finished) -> Vec<Value> {
    serde_json::from_str(&finished.stdout).unwrap()
}

/// Some members of the one row that has `value` as its `key`.
#[track_caller]
fn members(rows: &[Value], (key, value): (&str, &str), names: &str) -> Value {
    let found = Vec::from_iter(rows.iter().filter(|row| row[key] == value));
    assert_eq!(found.len(), 1, "{value} in {rows:#?}");
    names.split(' ').map(|name| found[0][name].clone()).collect()
}

/// Writes `perf.data`, and keeps the one before as `perf.data.old`, as `record` does.
fn save(made: &Made, scratch: &Scratch) {
    let _ = std::fs::rename(scratch.path("perf.data"), scratch.path("perf.data.old"));
    made.write(scratch);
}

fn stacks(event: &str, period: u64, stacks: &[(&str, usize)]) -> Made {
    let mut made = Made::new(&[event]);
    for &(stack, count) in stacks {
        made.add(0, count, SampleFields { period, ..in_kernel(stack) });
    }
    made
}

/// `a` doubles, `b` stays, `leaf` goes and `root` comes; and the later is sampled four times as often.
fn known_change() -> Scratch {
    let (scratch, fine) = (Scratch::default(), MILLISECOND / 4);
    let before = [("root;a", 400), ("root;b", 500), ("root;b;leaf", 100)];
    save(&stacks("cpu-clock", MILLISECOND, &before), &scratch);
    save(
        &stacks("cpu-clock", fine, &[("root;a", 3200), ("root;b", 2040), ("root", 400)]),
        &scratch,
    );
    scratch
}

#[test]
fn amounts_are_absolute_whatever_the_sampling_rate() {
    let scratch = known_change();
    let all = rows(&diff(&scratch, "--format json").ok());
    let figures = |it| members(&all, it, "row change change_percent percent_of_total verdict");
    assert_eq!(figures(("row", "total")), json!(["total", 410_000_000, 41.0, 41.0, "more"]));
    assert_eq!(figures(("sym", "a")), json!(["both", 400_000_000, 100.0, 40.0, "more"]));
    assert_eq!(figures(("sym", "b")), json!(["both", 10_000_000, 2.0, 1.0, "noise"]));
    assert_eq!(figures(("sym", "leaf")), json!(["gone", -100_000_000, -100.0, -10.0, "less"]));
    assert_eq!(figures(("sym", "root")), json!(["new", 100_000_000, null, 10.0, "more"]));

    let text = diff(&scratch, "--sort sym").ok().stdout;
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let lines = Vec::from_iter(text.lines().skip(5).map(words));
    // 3.66 standard deviations for four rows, of the square root of 400 / 4 + 800.
    assert_eq!(lines[1], "400.0 800.0 +400.0 ±109.7 +100.0% +40.0% a");
    assert!(lines[0].ends_with("(total)") && lines[4].ends_with("+2.0% +1.0% ~ b"), "{text}");
    assert_eq!(diff(&scratch, "--jobs 1 --sort sym").stdout, text);

    let csv = diff(&scratch, "--format csv -b --percent-limit 20 -s sym").ok().stdout;
    let ends = Vec::from_iter(csv.lines().map(|line| line.rsplit(',').next().unwrap()));
    assert_eq!(ends, ["sym", "", "a", "b"]);
}

#[test]
fn children_are_those_of_the_report() {
    let scratch = known_change();
    let all = rows(&diff(&scratch, "--children --format json").ok());
    for (file, column) in [("perf.data.old", "before_period"), ("perf.data", "after_period")] {
        let flags = format!("report --kallsyms kallsyms --children --format json -i {file}");
        for row in rows(&skidless(&scratch, &flags).ok()) {
            let name = row["sym"].as_str().unwrap();
            assert_eq!(members(&all, ("sym", name), column), json!([row["period"]]));
        }
    }
}

#[test]
fn the_gate_fails_only_on_growth_beyond_the_noise_and_the_limit() {
    let scratch = known_change();
    diff(&scratch, "--fail-above 30").says(3, &["the total grew", "a grew from 400.0 to 800.0"]);
    diff(&scratch, "--fail-above 42").ok();
    diff(&scratch, "--fail-above 90 --symbols a").says(3, &["+100.0% of the earlier total"]);
    diff(&scratch, "--fail-above 0 perf.data perf.data").ok();
    diff(&scratch, "--fail-above 0 perf.data perf.data.old --symbols a").ok();

    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scratch.command(env!("CARGO_BIN_EXE_skidless"));
    run(command.args(["diff", "--fail-above", "30"]).stdout(closed)).says(3, &["regression"]);
}

/// `count` samples in `a`, of a millisecond each.
fn work(count: usize) -> Made {
    stacks("cpu-clock", MILLISECOND, &[("a", count)])
}

fn gate(before: &Made, after: &Made, percent: u32) -> Finished {
    let scratch = Scratch::default();
    [before, after].into_iter().for_each(|made| save(made, &scratch));
    diff(&scratch, &format!("--fail-above {percent}"))
}

#[test]
fn the_gate_cannot_decide_on_too_few_samples() {
    gate(&work(10), &work(20), 10).says(1, &["cannot decide", "too few samples"]);
    gate(&work(10), &work(20), 0).says(1, &["too few samples"]);
    gate(&work(500), &work(500), 10).says(1, &["noise is 20.6%", "record 5 times as many"]);
    gate(&work(2500), &work(2500), 10).ok();
    // These differ by so much that few samples tell.
    gate(&work(500), &work(300), 10).ok();
    gate(&work(50), &work(200), 10).says(3, &["the total grew"]);
}

#[test]
fn the_gate_allows_for_lost_samples() {
    let lossy = |kept, lost| {
        let mut made = work(kept);
        made.side_band(0, Misc::USER, SideBand::Lost { id: 1, count: lost });
        made
    };
    gate(&work(4000), &lossy(3000, 5000), 10).says(1, &["decide: perf.data: up to 62.5%"]);
    gate(&lossy(1500, 2500), &work(4000), 10).says(1, &["decide: perf.data.old: up to 62.5%"]);
    gate(&lossy(3980, 20), &lossy(3950, 50), 10).ok();
    gate(&lossy(1500, 2500), &lossy(6000, 2000), 10).says(3, &["the total grew"]);
}

#[test]
fn the_gate_cannot_decide_on_part_of_a_run() {
    let stopped = |count| {
        let mut made = work(count);
        made.note("finding", "size-limit stopped at --max-size");
        made
    };
    gate(&work(4000), &stopped(4000), 10).says(1, &["decide: perf.data: stopped at --max-size"]);
    gate(&stopped(4000), &work(8000), 10).says(1, &["decide: perf.data.old: stopped"]);
    gate(&work(4000), &stopped(8000), 10).says(3, &["the total grew"]);

    let scratch = Scratch::default();
    [4000, 8000].into_iter().for_each(|count| save(&work(count), &scratch));
    let whole = std::fs::read(scratch.path("perf.data")).unwrap();
    scratch.write("cut.data", &whole[..whole.len() / 2]);
    skidless(&scratch, "repair -i cut.data -o repaired.data").ok();
    for files in ["cut.data", "cut.data perf.data", "repaired.data"] {
        diff(&scratch, &format!("--fail-above 10 {files}")).says(1, &["cannot decide"]);
    }

    let mut user_only = work(4000);
    user_only.events[0].attr.flags |= AttrFlags::EXCLUDE_KERNEL;
    gate(&work(4000), &user_only, 10).says(1, &["cannot decide", "record both alike"]);
}

#[test]
fn a_selection_that_empties_one_side_is_an_error() {
    let scratch = known_change();
    diff(&scratch, "--fail-above 10 -S leaf").says(1, &["of \"perf.data\" is", "both names"]);
    diff(&scratch, r#"--fail-above 10 --where sym=="root""#).says(1, &["of \"perf.data.old\" is"]);
    diff(&scratch, "-S leaf,root").ok();
}

#[test]
fn an_event_that_never_happened_before_has_no_share_of_a_total() {
    let scratch = Scratch::default();
    for faults in [0, 100] {
        let mut made = Made::new(&["cycles", "faults"]);
        made.add(0, 10, in_kernel("a"));
        made.add(1, faults, in_kernel("a"));
        save(&made, &scratch);
    }
    diff(&scratch, "--fail-above 10").says(3, &["): the earlier recording has none of this event"]);
}

/// Three hundred rows of very different sizes, each sampled by chance from the same work.
fn same_work(seed: &mut u64, period: u64) -> Made {
    let mut made = Made::new(&["cpu-clock"]);
    for _ in 0..4_000 * MILLISECOND / period {
        *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let uniform = (*seed >> 11) as f64 / (1u64 << 53) as f64;
        made.add(0, 1, SampleFields { period, ..in_process(300f64.powf(uniform) as i32, 1) });
    }
    made
}

#[test]
fn chance_is_no_change_among_many_rows() {
    let (scratch, mut seed) = (Scratch::default(), 1);
    save(&same_work(&mut seed, MILLISECOND), &scratch);
    for period in [1, 1, 100, 1, 10, 10, 1, 1, 1, 1].map(|it| it * MILLISECOND) {
        save(&same_work(&mut seed, period), &scratch);
        let all = rows(&diff(&scratch, "--sort pid --format json").ok());
        assert!(all.len() > 50 && all.iter().all(|row| row["verdict"] == "noise"));
    }
    let lines = |flags| diff(&scratch, &format!("--sort pid -q {flags}")).stdout.lines().count();
    assert_eq!((lines(""), lines("--percent-limit 0") > 200), (11, true));
}

#[test]
fn events_are_paired_or_refused() {
    let scratch = Scratch::default();
    save(&stacks("cpu-clock:pppH", 1000, &[("a", 10)]), &scratch);
    let mut later = Made::new(&["task-clock:u", "page-faults"]);
    later.events[0].attr.flags |= AttrFlags::EXCLUDE_KERNEL;
    later.add(0, 10, SampleFields { period: 1000, ..in_kernel("a") });
    save(&later, &scratch);
    diff(&scratch, "").says(0, &["counts only user code", "only perf.data has \"page-faults\""]);
    diff(&scratch, "--symbols nothing").says(1, &["nothing to compare"]);
    save(&stacks("cycles", 1000, &[("a", 10)]), &scratch);
    diff(&scratch, "").says(1, &["no event in common", "task-clock:u", "cycles"]);
    save(&Made::new(&["cycles"]), &scratch);
    diff(&scratch, "--fail-above 5").says(1, &["\"perf.data\" has no samples"]);
}

#[test]
fn work_that_moves_between_core_types_is_no_change() {
    let scratch = Scratch::default();
    for counts in [[900, 100], [100, 900]] {
        let mut made = Made::new(&["cpu_core/cycles/", "cpu_atom/cycles/"]);
        (0..2).for_each(|event| made.add(event, counts[event], in_kernel("a")));
        save(&made, &scratch);
    }
    let all = rows(&diff(&scratch, "--fail-above 0 --format json").ok());
    let sum = members(&all, ("sym", "a"), "event after_samples");
    assert_eq!(sum, json!(["cpu_core+cpu_atom/cycles/", 1000]));
}

#[test]
fn versions_of_a_library_are_paired_unless_that_is_ambiguous() {
    let scratch = Scratch::default();
    for names in [
        ["/a/libz.so.1.2", "/a/libssl.so.1", "/a/libssl.so.2", "/a/libold.so"],
        ["/b/libz.so.1.3", "/b/libssl.so.3", "/b/libz.so.1.3", "/b/lib\x1b[31mnew.so"],
    ] {
        let mut made = Made::new(&["cpu-clock"]);
        for (start, name) in (0x1000..).step_by(0x1000).zip(names) {
            made.map(Misc::USER, 7, start, name);
            (0..5).for_each(|offset| made.add(0, 1, in_process(7, start + offset)));
        }
        save(&made, &scratch);
    }
    let finished = diff(&scratch, "--format json");
    let all = rows(&finished.says(0, &["libz.so.1.2 is compared with libz.so.1.3"]));
    let row = |name| members(&all, ("dso", name), "row sym");
    assert_eq!(row("libz.so.1.3"), json!(["both", "[no symbol]"]));
    assert_eq!([&row("libssl.so.3")[0], &row("libold.so")[0]], ["new", "gone"]);
    let text = diff(&scratch, "");
    assert!(text.stdout.contains("lib\\x1b[31mnew.so") && !text.stderr.contains('\x1b'));
}

#[test]
fn a_rebuilt_and_renamed_program_is_matched() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("programs/faults.c"));
    for (name, flags, faults) in [("old", "", "300 500"), ("new", "-DCOPY", "600 500")] {
        let flags = format!("-O0 -fno-omit-frame-pointer {flags}");
        need!(scratch.build("gcc", &format!("{name}.c"), source, &flags));
        let record = format!("record -e page-faults:u -c 1 -g -o {name}.data -- ./{name} {faults}");
        skidless(&scratch, &record).ok();
    }
    for flags in ["", "--children", "--sort comm,dso,sym"] {
        let finished = skidless(&scratch, &format!("diff old.data new.data --format json {flags}"));
        let all = rows(&finished.says(0, &["old is compared with new"]));
        let figures = |name| members(&all, ("sym", name), "dso before_period after_period");
        // Its code, and the first call into the C library, take a few faults of their own.
        let is_near = |name, [before, after]: [u64; 2]| {
            let near = |at: usize, count| figures(name)[at].as_u64().unwrap().abs_diff(count) < 50;
            figures(name)[0] == "new" && near(1, before) && near(2, after)
        };
        assert!(is_near("first", [300, 600]) && is_near("second", [500, 500]), "{all:#?}");
    }
    skidless(&scratch, "diff old.data new.data --fail-above 20").says(3, &["new first grew"]);
    skidless(&scratch, "diff new.data old.data --fail-above 20 --flamegraph change.svg").ok();
    let picture = std::fs::read_to_string(scratch.path("change.svg")).unwrap();
    assert!(picture.contains("<title>second\n") && !picture.contains("constprop"));
}

#[test]
fn a_binary_with_symbols_on_one_side_is_compared_whole() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("programs/faults.c"));
    for (name, flags) in [("old", "-s -DCOPY"), ("new", "")] {
        let flags = format!("-O0 -fno-omit-frame-pointer {flags}");
        need!(scratch.build("gcc", &format!("{name}.c"), source, &flags));
        let record = format!("record -e page-faults:u -c 1 -g -o {name}.data -- ./{name} 500 500");
        skidless(&scratch, &record).ok();
    }
    for (files, later) in [("old.data new.data", "new"), ("new.data old.data --children", "old")] {
        let finished = skidless(&scratch, &format!("diff {files} --fail-above 20 --format json"));
        let all = rows(&finished.says(0, &["old is stripped only in old.data"]));
        let row = members(&all, ("dso", later), "sym before_period after_period");
        assert_eq!(row[0], format!("[all of {later}]"));
        assert!([1, 2].iter().all(|&at| row[at].as_u64().unwrap().abs_diff(1000) < 100), "{row}");
    }
}

#[test]
fn of_equal_changes_the_larger_row_comes_first() {
    let all = rows(&diff(&known_change(), "perf.data.old perf.data.old --format json").ok());
    assert_eq!(Vec::from_iter(all[1..].iter().map(|row| &row["sym"])), ["b", "a", "leaf"]);
}

#[test]
fn the_flame_graph_has_the_figures_of_both() {
    let scratch = known_change();
    diff(&scratch, "--flamegraph change.svg").ok();
    let picture = std::fs::read_to_string(scratch.path("change.svg")).unwrap();
    let details = |name: &str| {
        let (_, rest) = picture.split_once(&format!("<title>{name}\n")).unwrap();
        rest.split_once("</title>").unwrap().0
    };
    assert!(details("a").contains("before: 400 samples") && details("a").ends_with("+100.0%"));
    assert!(details("leaf").ends_with("-100.0%") && details("all").ends_with("+41.0%"));
}

#[test]
fn mistakes_are_named() {
    let scratch = known_change();
    for (flags, status, phrase) in [
        ("-c cycles", 2, "`branches`"),
        ("--stream", 2, "perf's --stream"),
        ("-F", 2, "perf's -F/--formula"),
        ("-i perf.data", 2, "without -i"),
        ("a b c", 2, "'c'"),
        ("- -", 2, "only once"),
        ("--fail-above nan", 2, "a percentage"),
        ("--sort sim", 2, "did you mean `sym`"),
        ("--children --sort caller,sym", 2, "cannot group by `caller`"),
        ("--flamegraph ./perf.data", 1, "would overwrite the input"),
        ("--flamegraph nowhere/x.svg", 1, "cannot write"),
        ("missing.data", 1, "\"missing.data\" does not exist"),
        ("kallsyms perf.data", 1, "kallsyms"),
    ] {
        diff(&scratch, flags).says(status, &[phrase]);
    }
}
