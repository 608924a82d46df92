//! Every view gives a function the same name and the same samples.

use std::collections::BTreeMap;

use skidless_testkit::{Scratch, need, perf_events, run, tool};

use crate::rig::{json, samples, skidless};

const SOURCE: &str = include_str!("../programs/namesakes.cpp");

/// Two static `run` in two `util.cpp`, each with an inlined `step`; two overloads; and a third `run`
/// in a library that is built with `library_flags`.
fn built(flags: &str, library_flags: &str) -> Option<Scratch> {
    perf_events()?;
    let (scratch, compiler) = (Scratch::default(), tool("g++")?);
    let compile =
        |words: String| run(scratch.command(&compiler).args(words.split_whitespace())).ok();
    for part in ["a", "b", "library"] {
        std::fs::create_dir(scratch.path(part)).unwrap();
        scratch.write(&format!("{part}/util.cpp"), SOURCE);
        compile(format!("-O0 {flags} -fPIC -c -DPART=in_{part} {part}/util.cpp -o {part}.o"));
    }
    compile(format!("-shared library.o -Wl,--build-id {library_flags} -o libpart.so"));
    let link = format!("-O0 {flags} a.o b.o -L. -lpart -Wl,-z,now,-rpath,$ORIGIN");
    scratch.build("g++", "app.cpp", SOURCE, &link)?;
    Some(scratch)
}

/// The ring holds every sample, so none is lost on a busy machine.
fn record(scratch: &Scratch, flags: &str, in_a: u32) {
    skidless(scratch, &format!("record -e page-faults:u -c 1 -m 128 {flags} -- ./app {in_a}")).ok();
}

/// The first touch of a page of code or of the stack is a fault too.
fn assert_about(rows: &BTreeMap<String, f64>, expected: &[(&str, u32)]) {
    for &(name, count) in expected {
        let own = rows.get(name).unwrap_or_else(|| panic!("no {name} in {rows:#?}"));
        assert!((0.0..3.0).contains(&(own - f64::from(count))), "{name}: {own}");
    }
}

#[test]
fn namesakes_have_the_shortest_labels_that_tell_them_apart() {
    let scratch = need!(built("-g", ""));
    record(&scratch, "", 75);
    let (a, b) = ("run (app, a/util.cpp)", "run (app, b/util.cpp)");
    let alone =
        [(a, 300), (b, 100), ("run (libpart.so)", 160), ("scale(int)", 70), ("scale(double)", 30)];
    assert_about(&samples(&scratch, "sym", ""), &alone);
    let beside =
        [("app run (a/util.cpp)", 300), ("app run (b/util.cpp)", 100), ("libpart.so run", 160)];
    assert_about(&samples(&scratch, "dso,sym", ""), &beside);
    let files =
        [("a/util.cpp", 300), ("b/util.cpp", 100), ("library/util.cpp", 160), ("app.cpp", 100)];
    assert_about(&samples(&scratch, "srcfile", "--dsos app,libpart.so"), &files[..3]);
    for field in ["srcline", "userline"] {
        assert_about(
            &samples(&scratch, field, ""),
            &[("a/util.cpp:18", 75), ("b/util.cpp:18", 25)],
        );
    }
    let selected = |flag: &str, value: &str| {
        let words = ["report", "--sort", "comm", "--format", "json", flag, value];
        let output = run(scratch.command(env!("CARGO_BIN_EXE_skidless")).args(words)).ok().stdout;
        serde_json::from_str::<serde_json::Value>(&output).unwrap()[0]["samples"].as_u64().unwrap()
            / 10
            * 10
    };
    assert_eq!(selected("--symbols", "run"), 560, "the plain name means all of them");
    assert_eq!(selected("--symbols", "run (a/util.cpp)"), 300);
    assert_eq!(selected("--where", &format!("sym == {b:?}")), 100);
    assert_eq!(selected("--where", "sym == \"scale(double)\""), 30);
    assert_eq!(selected("--where", "srcline == \"b/util.cpp:15\" && srcfile == \"util.cpp\""), 70);
}

#[test]
fn without_debug_information_static_functions_are_numbered() {
    let scratch = need!(built("", "-s"));
    record(&scratch, "", 75);
    assert_about(&samples(&scratch, "sym", ""), &[("run (#1)", 300), ("run (#2)", 100)]);
}

#[test]
fn a_comparison_matches_namesakes_across_builds_in_other_folders() {
    for (flags, a) in [("-g", "run (a/util.cpp)"), ("", "run (#1)")] {
        let (old, new) =
            (need!(built(flags, "")), need!(built(&format!("{flags} -falign-functions=256"), "")));
        record(&old, "", 75);
        record(&new, "", 150);
        let command = format!("diff --sort dso,sym {} perf.data", old.path("perf.data").display());
        let rows = json(&new, &command);
        let named = |start| {
            rows.as_array()
                .unwrap()
                .iter()
                .filter(move |it| it["sym"].as_str().is_some_and(|it| it.starts_with(start)))
        };
        let change = |row: &serde_json::Value| {
            (row["after_samples"].as_i64().unwrap() - row["before_samples"].as_i64().unwrap() + 5)
                / 10
                * 10
        };
        let changes = Vec::from_iter(named("run").chain(named("scale")).map(change));
        assert_eq!((&rows[1]["sym"], changes), (&a.into(), vec![300, 0, 0, 0, 0]), "{rows:#}");
    }
}

#[test]
fn a_comparison_tells_namesakes_apart_if_each_recording_has_only_one() {
    let scratch = need!(built("-g", ""));
    record(&scratch, "", 75);
    for part in ["a", "b"] {
        scratch
            .shell(&format!(
                "skidless filter --where 'srcfile == \"{part}/util.cpp\"' -o {part}.data"
            ))
            .ok();
    }
    for (key, names) in [
        ("sym", ["run (a/util.cpp)", "run (b/util.cpp)"]),
        ("srcfile", ["a/util.cpp", "b/util.cpp"]),
    ] {
        let rows = scratch.rows(&format!("diff --sort {key} a.data b.data"));
        let kind = |name| rows.iter().find(|row| row[key] == name).map(|row| row["row"].clone());
        assert_eq!(names.map(kind), [Some("gone".into()), Some("new".into())], "{rows:#?}");
    }
}

fn sum<'a>(rows: impl Iterator<Item = (&'a str, f64)>) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    rows.for_each(|(name, count)| *sums.entry(name.to_owned()).or_default() += count);
    sums
}

#[test]
fn all_views_agree_on_inlined_and_unnamed_code() {
    let scratch = need!(built("-g", "-s"));
    record(&scratch, "--call-graph dwarf,512 -d", 30);
    let table = samples(&scratch, "sym", "--no-children");
    // The oracle for the start of the library's `run` is the same link with its symbols.
    run(scratch.command(need!(tool("g++"))).args([
        "-shared",
        "library.o",
        "-Wl,--build-id",
        "-o",
        "named.so",
    ]))
    .ok();
    let symbols = run(scratch.command(need!(tool("nm"))).args(["-C", "named.so"])).ok().stdout;
    let start = symbols
        .lines()
        .find(|line| line.ends_with(" run(long)"))
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let unnamed = format!("libpart.so@0x{}", start.trim_start_matches('0'));
    assert_about(&table, &[(&unnamed, 160), ("run (a/util.cpp)", 120), ("run (b/util.cpp)", 100)]);

    let children = json(&scratch, "report --sort sym --children");
    let rows = || children.as_array().unwrap().iter();
    let own = sum(rows()
        .map(|it| (it["sym"].as_str().unwrap(), it["self_samples"].as_f64().unwrap()))
        .filter(|it| it.1 > 0.0));
    assert_eq!(own, table);
    let totals =
        sum(rows().map(|it| (it["sym"].as_str().unwrap(), it["samples"].as_f64().unwrap())));
    assert_about(
        &totals,
        &[("step (a/util.cpp) (inlined)", 90), ("step (b/util.cpp) (inlined)", 75)],
    );

    let folded = skidless(&scratch, "export --to folded --by-samples -o -").ok().stdout;
    let stacks = || {
        folded
            .lines()
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(stack, count)| (stack, count.parse::<f64>().unwrap()))
    };
    let sampled =
        |stack: &'_ str| stack.rsplit(';').position(|it| !it.ends_with("(inlined)")).unwrap();
    assert_eq!(
        sum(stacks().map(|(stack, count)| (stack.rsplit(';').nth(sampled(stack)).unwrap(), count))),
        table
    );
    for (name, &total) in &totals {
        assert_eq!(
            stacks().filter(|it| it.0.split(';').any(|it| it == name)).map(|it| it.1).sum::<f64>(),
            total,
            "{name}"
        );
    }

    let inverted = skidless(&scratch, "export --to flamegraph --inverted -o -").ok().stdout;
    let listings = json(&scratch, "annotate --percent-limit 3");
    let memory = samples_of(&json(&scratch, "mem report --sort sym"));
    for (name, count) in table.iter().filter(|it| *it.1 >= 30.0) {
        assert!(
            inverted.contains(&format!("<title>{name}\n{count} samples")),
            "{name} in {inverted}"
        );
        let lines = listings.as_array().unwrap().iter().filter(|line| line["sym"] == **name);
        assert_eq!(
            lines.filter_map(|line| line["samples"].as_f64()).sum::<f64>(),
            *count,
            "{name}"
        );
        assert_eq!(memory[name], *count);
    }
    let compared = json(&scratch, "diff --sort sym perf.data perf.data");
    assert_eq!(
        sum(compared
            .as_array()
            .unwrap()
            .iter()
            .skip(1)
            .map(|it| (it["sym"].as_str().unwrap(), it["after_samples"].as_f64().unwrap())))
            [&unnamed],
        table[&unnamed]
    );
    for format in ["pprof", "firefox"] {
        skidless(&scratch, &format!("export --to {format} -o out.gz")).ok();
        let bytes =
            scratch.command(need!(tool("gzip"))).args(["-dcf", "out.gz"]).output().unwrap().stdout;
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            [&*unnamed, "run (a/util.cpp)", "scale(double)"].iter().all(|name| text.contains(name)),
            "{format}"
        );
    }
}

fn samples_of(rows: &serde_json::Value) -> BTreeMap<String, f64> {
    sum(rows
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["sym"].as_str().unwrap(), it["samples"].as_f64().unwrap())))
}
