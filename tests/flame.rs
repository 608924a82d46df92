//! Folded stacks and flame graphs, as other programs read them.

use std::collections::BTreeMap;

use skidless_analysis::flame::{Graph, Stacks};
use skidless_analysis::table::Order;
use skidless_engine::{EventId, Options, Profile, Selection};
use skidless_output::flame::{Measure, svg};
use skidless_perfdata::{Misc, SampleFields};
use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{Finished, Scratch, need, perf_events, run, skidless, tool};

fn export(scratch: &Scratch, arguments: &str) -> Finished {
    skidless(scratch, &format!("export --kallsyms kallsyms --to {arguments}"))
}

/// Each stack comes twice.
fn made(events: &[&str], stacks: &[(usize, &str, u64)]) -> Scratch {
    let (scratch, mut made) = (Scratch::default(), Made::new(events));
    for &(event, stack, period) in stacks {
        made.add(event, 2, SampleFields { period, ..in_kernel(stack) });
    }
    made.write(&scratch);
    scratch
}

fn parsed(folded: &str) -> BTreeMap<&str, u64> {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, figure)| (stack, figure.parse().unwrap())).collect()
}

/// Each frame's tooltip and attributes, as Python's XML parser reads them.
fn frames(scratch: &Scratch, file: &str) -> Option<Vec<[String; 4]>> {
    const READER: &str = "import json, sys, xml.etree.ElementTree as xml
boxes = [it for it in xml.parse(sys.argv[1]).iter() if len(it) > 1 and it[0].tag.endswith('title')]
print(json.dumps([[it[0].text, it.get('x', ''), it.get('width', ''), it[1].get('fill')] for it in boxes]))";
    let read = run(scratch.command(tool("python3")?).args(["-c", READER, file])).ok();
    Some(serde_json::from_str(&read.stdout).unwrap())
}

const STACKS: [(usize, &str, u64); 3] =
    [(0, "root;b;leaf", 5), (0, "root;a;leaf", 3), (0, "root", 2)];

#[test]
fn selection_has_the_short_flags_of_report() {
    let scratch = made(&["cycles"], &STACKS);
    let folded =
        export(&scratch, "folded -S root -d [kernel.kallsyms] -C 0 --by-samples").ok().stdout;
    assert_eq!(folded, "root 2\n");
}

#[test]
fn folded_stacks_have_their_periods_or_their_samples() {
    let scratch = made(&["cycles"], &STACKS);
    assert_eq!(export(&scratch, "folded").ok().stdout, "root 4\nroot;a;leaf 6\nroot;b;leaf 10\n");
    let by_samples = export(&scratch, "folded --by-samples --split-by pid --where period>2").ok();
    assert_eq!(by_samples.stdout, "1;root;a;leaf 2\n1;root;b;leaf 2\n");
    export(&scratch, "folded --split-by dso").says(2, &["whole sample"]);
    export(&scratch, "folded --inverted").says(2, &["--to flamegraph"]);
    export(&scratch, "folded --where period>9 -o out").says(1, &["no sample"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn frames_are_placed_by_their_periods_in_both_directions() {
    let scratch = made(&["cycles"], &STACKS);
    for (flags, expected) in [
        ("", "all 0+100, root 0+100, a 0+30, leaf 0+30, b 30+50, leaf 30+50"),
        ("--inverted", "all 0+100, leaf 0+80, a 0+30, root 0+30, b 30+50, root 30+50, root 80+20"),
    ] {
        export(&scratch, &format!("flamegraph -o graph.svg {flags}")).ok();
        let frames = need!(frames(&scratch, "graph.svg"));
        assert_eq!(frames[0][0], "all\n6 samples, period 20, 100.00%");
        let place = |[title, x, width, _]: &[String; 4]| {
            format!("{} {x}+{width}", title.lines().next().unwrap()).replace(".00000%", "")
        };
        assert_eq!(Vec::from_iter(frames.iter().map(place)).join(", "), expected);
    }
}

#[test]
fn events_are_never_summed_silently() {
    let stacks = [(0, "root;a", 1), (1, "root;b", 10)];
    let scratch = made(&["cycles", "faults"], &stacks);
    let first = export(&scratch, "folded").says(0, &["has \"cycles\"", "another: \"faults\""]);
    assert_eq!(first.stdout, "root;a 2\n");
    assert_eq!(export(&scratch, "folded --event faults").ok().stdout, "root;b 20\n");
    let hybrid = made(&["cpu_core/cycles/", "cpu_atom/cycles/"], &stacks);
    let sum = export(&hybrid, "folded").says(0, &["has \"cpu_core+cpu_atom/cycles/\""]);
    assert_eq!(sum.stdout, "root;a 2\nroot;b 20\n");
}

#[test]
fn names_stay_text() {
    let names = ["a;b", "two\nlines", "<script>&", "]]><x", "# note", "pool 12", "", "\u{ffff}"];
    let (scratch, mut made) = (Scratch::default(), Made::new(&["<cycles>"]));
    for (pid, name) in (1..).zip(names) {
        made.name(Misc::USER, pid, name);
        made.add(0, 1, SampleFields { pid, ..in_kernel("leaf") });
    }
    made.write(&scratch);
    export(&scratch, "flamegraph --split-by comm -o ours.svg").ok();
    let ours = need!(frames(&scratch, "ours.svg"));
    assert_eq!(ours.len(), 1 + 2 * names.len());
    for name in ["a;b", "two\\nlines", "<script>&", "]]><x", "pool 12"] {
        assert!(ours.iter().any(|it| it[0].lines().next() == Some(name)), "{name}: {ours:?}");
    }
    export(&scratch, "folded --split-by comm --where pid<8 -o folded").ok();
    let drawn = run(scratch.command(need!(tool("inferno-flamegraph"))).arg("folded")).ok();
    scratch.write("theirs.svg", drawn.stdout);
    let theirs = need!(frames(&scratch, "theirs.svg"));
    assert_eq!(theirs.len(), 1 + 2 * 7, "{theirs:?}");
    assert!(theirs.iter().any(|it| it[0].starts_with("all (7 samples")), "{theirs:?}");
}

#[test]
fn a_differential_graph_has_both_figures_and_keeps_what_vanished() {
    let before = made(&["cycles"], &[(0, "root;a", 10), (0, "root;leaf", 10)]);
    let after = made(&["cycles"], &[(0, "root;b", 20)]);
    let [mut old, new] = [&before, &after].map(|scratch| {
        let mut options = Options::default();
        options.search_paths.kallsyms = Some(scratch.path("kallsyms"));
        let profile = Profile::open(&[scratch.path("perf.data")], options).unwrap();
        Stacks::scan(&profile, &Selection::default(), &[]).unwrap().0
    });
    old.frames.iter_mut().filter(|frame| frame.name == "a").for_each(|it| it.name = "b".into());
    let graph = Graph::new((&new, &[EventId(0)]), Some((&old, &[EventId(0)])), Order::Caller);
    let mut picture = Vec::new();
    svg::write(&graph, "", Measure::Period, &mut picture).unwrap();
    after.write("graph.svg", picture);
    let [_, same, grown, gone] = &need!(frames(&after, "graph.svg"))[..] else { panic!() };
    let figures = "before: 2 samples, period 20, 50.00%\nafter: 2 samples, period 40, 100.00%";
    assert_eq!(grown[0], format!("b\n{figures}\nchange: +100.0%"));
    assert!(gone[0].starts_with("leaf\n") && gone[2] == "25.00000%", "{gone:?}");
    assert_eq!([&same[3], &grown[3], &gone[3]], ["#ececee", "#f46054", "#5c96f4"]);
}

/// A real program's recording, in user mode.
fn recorded(flags: &str) -> Option<Scratch> {
    perf_events()?;
    let (scratch, source) = (Scratch::default(), include_str!("programs/seventy_thirty.c"));
    scratch.build("gcc", "split.c", source, "-O0 -fno-omit-frame-pointer")?;
    skidless(&scratch, &format!("record -e cpu-clock:u -F 997 {flags} ./split")).ok();
    Some(scratch)
}

#[test]
fn a_real_program_folds_as_inferno_folds_it_and_adds_up_to_the_report() {
    let scratch = need!(recorded("-g"));
    scratch.write("script", skidless(&scratch, "script").ok().stdout);
    let theirs = run(scratch.command(need!(tool("inferno-collapse-perf"))).arg("script")).ok();
    let ours = skidless(&scratch, "export --to folded --split-by comm").ok();
    let in_work = |folded| {
        let tail = |(stack, period): (&str, u64)| {
            Some((stack.split_once(";main;work;")?.1.to_owned(), period))
        };
        Vec::from_iter(parsed(folded).into_iter().filter_map(tail))
    };
    assert!(!in_work(&ours.stdout).is_empty());
    assert_eq!(in_work(&ours.stdout), in_work(&theirs.stdout));
    let report = skidless(&scratch, "report --sort event --format csv").ok().stdout;
    let [_, samples, period, ..] = Vec::from_iter(report.lines().nth(1).unwrap().split(','))[..]
    else {
        panic!()
    };
    assert_eq!(parsed(&ours.stdout).values().sum::<u64>().to_string(), period);
    skidless(&scratch, "export --to flamegraph -o graph.svg").ok();
    let all = format!("all\n{samples} samples, period {period}, 100.00%");
    assert_eq!(need!(frames(&scratch, "graph.svg"))[0][0], all);
}

#[test]
fn a_cut_stack_is_marked_and_no_stack_is_one_frame() {
    let cut = skidless(&need!(recorded("--call-graph dwarf,16")), "export --to folded");
    let cut = cut.says(0, &["dump"]).stdout;
    assert!(cut.lines().any(|it| it.starts_with("[cut];") && it.contains("seventy")), "{cut}");
    let flat = skidless(&need!(recorded("")), "export --to folded").ok().stdout;
    assert!(parsed(&flat).contains_key("seventy") && !flat.contains(';'), "{flat}");
}
