//! `report --html`, and the scripts of the page and the flame graph in a real browser.

use std::path::Path;
use std::process::Command;

use skidless_perfdata::{Misc, SampleFields};
use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{Scratch, corpus, machine, need, perf_events, run, skidless, skip, tool};

const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
const HOSTILE: &str = "</script><img/src=x/onerror=alert(1)>]]>&amp;\"'";

/// One of the scripts in `browser`, which `.ci/tools/html.sh` installs the driver for.
fn browser(scratch: &Scratch, script: &str) -> Option<Command> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/html");
    tool("chromium")?;
    if !folder.join("node_modules").exists() && std::env::var_os("CI").is_none() {
        return skip("run .ci/tools/html.sh");
    }
    let mut command = scratch.command(tool("node")?);
    command.arg(folder.join("browser").join(script)).env("SKIDLESS", SKIDLESS);
    Some(command)
}

fn known_counts() -> Scratch {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cycles", "faults"]));
    made.name(Misc::USER, 1, "first");
    made.name(Misc::USER, 2, "second");
    let start = made.time;
    made.add(1, 3, in_kernel("root;b"));
    made.time = start;
    made.add(0, 80, in_kernel("root;a;leaf"));
    made.add(0, 40, SampleFields { pid: 2, period: 6, ..in_kernel("root;b;leaf") });
    made.add(0, 40, SampleFields { pid: 2, period: 2, ..in_kernel("root;a") });
    made.note("figure", "software-bursts 17 bursts");
    made.write(&scratch);
    scratch
}

/// A page whose event, thread and function are all called [`HOSTILE`].
fn hostile_page() -> String {
    let (scratch, mut made) = (Scratch::default(), Made::new(&[HOSTILE]));
    made.name(Misc::USER, 1, HOSTILE);
    made.add(0, 9, in_kernel("leaf"));
    made.write(&scratch);
    let symbols = std::fs::read_to_string(scratch.path("kallsyms")).unwrap();
    scratch.write("kallsyms", symbols.replace("leaf", &format!("{HOSTILE}\u{202e}")));
    skidless(&scratch, "report --kallsyms kallsyms --html -").ok().stdout
}

#[test]
fn the_page_answers_the_mouse_and_the_keyboard() {
    let scratch = known_counts();
    skidless(&scratch, "report --kallsyms kallsyms --html page.html").ok();
    skidless(&scratch, "report --where period>9 --html empty.html").ok();
    // The page must leave it out.
    assert!(skidless(&scratch, "check").ok().stdout.contains("17 bursts"));
    scratch.write("hostile.html", hostile_page());
    run(need!(browser(&scratch, "interaction.js")).env("HOSTILE", HOSTILE)).ok();
}

#[test]
fn the_address_keeps_what_the_page_shows() {
    let scratch = known_counts();
    skidless(&scratch, "report --kallsyms kallsyms --html page.html").ok();
    run(&mut need!(browser(&scratch, "address.js"))).ok();
}

/// `root` has 40% itself. The other 60% are in 8,192 stacks of `a` and `b`, which are 100 frames deep
/// and each too narrow to draw. Half of those end in `leaf`, which is renamed `b+`.
fn narrow_frames() -> Scratch {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cycles"]));
    made.add(0, 1, SampleFields { period: 2 * 8192, ..in_kernel("root") });
    for number in 0..8192 {
        let calls = String::from_iter((0..13).map(|bit| [";a", ";b"][number >> bit & 1]));
        let stack = format!("root{}{calls}{}", ";a".repeat(86), [";leaf", ""][number % 2]);
        made.add(0, 1, SampleFields { period: 3, ..in_kernel(&stack) });
    }
    made.write(&scratch);
    let symbols = std::fs::read_to_string(scratch.path("kallsyms")).unwrap();
    scratch.write("kallsyms", symbols.replace("leaf", "b+"));
    scratch
}

#[test]
fn the_flame_graph_zooms_and_its_search_counts_frames_that_are_not_drawn() {
    let (scratch, narrow) = (known_counts(), narrow_frames());
    let export = "export --kallsyms kallsyms --to flamegraph";
    skidless(&scratch, &format!("{export} -o graph.svg")).ok();
    scratch.write("narrow.svg", skidless(&narrow, export).ok().stdout);
    scratch.write("inverted.svg", skidless(&narrow, &format!("{export} --inverted")).ok().stdout);
    run(&mut need!(browser(&scratch, "svg.js"))).ok();
}

#[test]
fn the_page_and_the_flame_graph_draw_in_firefox() {
    let (scratch, firefox) = (known_counts(), need!(tool("firefox-esr")));
    skidless(&scratch, "report --kallsyms kallsyms --html page.html").ok();
    skidless(&scratch, "export --kallsyms kallsyms --to flamegraph -o graph.svg").ok();
    run(need!(browser(&scratch, "firefox.js")).arg(firefox)).ok();
}

#[test]
fn types_waits_and_allocations_have_true_pictures_and_lead_to_each_other() {
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    if !cfg!(target_arch = "x86_64") {
        return skip::<()>("types are known only on x86-64").unwrap_or_default();
    }
    need!(scratch.build(
        "gcc",
        "ledger.c",
        include_str!("../programs/ledger.c"),
        "-O1 -g -pthread"
    ));
    let long = "word ".repeat(60);
    let printed = skidless(
        &scratch,
        &format!("record -g --off-cpu --heap --pmu software -b -- ./ledger {long}"),
    )
    .ok();
    scratch.write("layout.json", printed.stdout);
    skidless(&scratch, "report --html page.html").ok();
    run(&mut need!(browser(&scratch, "links.js"))).ok();
}

#[test]
fn a_page_never_replaces_its_input_nor_a_good_page_by_a_failure() {
    let scratch = known_counts();
    let recording = std::fs::read(scratch.path("perf.data")).unwrap();
    std::os::unix::fs::symlink("perf.data", scratch.path("link.html")).unwrap();
    skidless(&scratch, "report --html link.html").says(1, &["perf.data"]);
    assert_eq!(std::fs::read(scratch.path("perf.data")).unwrap(), recording);
    skidless(&scratch, "report --html absent/page.html").says(1, &["absent/page.html"]);
    let page = scratch.write("page.html", "earlier");
    skidless(&scratch, "report --html page.html --format csv").says(2, &["--format"]);
    assert_eq!(std::fs::read_to_string(page).unwrap(), "earlier");
}

#[test]
fn precise_data_and_source_have_the_figures_of_their_own_commands() {
    let (scratch, corpus, ()) = (Scratch::default(), need!(corpus()), need!(perf_events()));
    let source = include_str!("../programs/seventy_thirty.c");
    need!(scratch.build("gcc", "split.c", source, "-O0 -g -fno-omit-frame-pointer"));
    skidless(&scratch, "record -e cpu-clock:u -F 997 -g -o source.data ./split").ok();
    for (name, file) in [
        ("memory", "made/pebs-contended.data"),
        ("ibs", "made/ibs-two-phases.data"),
        ("branches", "google+perf_data_converter/perf.data.branch-4.14"),
    ] {
        std::fs::copy(corpus.join(file), scratch.path(&format!("{name}.data"))).unwrap();
    }
    let values = machine::breakpoints().map(|()| "values");
    if values.is_some() {
        skidless(&scratch, "values record -o values.data --at work --source breakpoint ./split")
            .ok();
    }
    for name in ["source", "memory", "ibs", "branches"].into_iter().chain(values) {
        skidless(&scratch, &format!("report -i {name}.data --html {name}.html")).ok();
    }
    let one_job = skidless(&scratch, "report -i ibs.data --jobs 1 --html -").ok().stdout;
    assert!(one_job == std::fs::read_to_string(scratch.path("ibs.html")).unwrap());
    run(&mut need!(browser(&scratch, "precise.js"))).ok();
}

#[test]
fn the_timeline_shows_states_and_parallelism_and_folds_a_thousand_threads() {
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    need!(scratch.build(
        "gcc",
        "sleepers.c",
        include_str!("../../bench/programs/sleepers.c"),
        "-pthread"
    ));
    skidless(&scratch, "record --off-cpu -- sh -c './sleepers 1000 1 & ./sleepers 3 1; wait'").ok();
    skidless(&scratch, "report --html page.html").ok();
    run(&mut need!(browser(&scratch, "waits.js"))).ok();
}

#[test]
fn stacks_that_all_differ_are_pruned_and_still_add_up() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cycles"]));
    let mut state = 1u64;
    let mut callee = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        [";a", ";b"][(state >> 63) as usize]
    };
    made.add(0, 1, SampleFields { period: 1_000_000, ..in_kernel("root") });
    for pid in 1..4200 {
        let stack = format!("root{};leaf", String::from_iter((0..500).map(|_| callee())));
        made.add(0, 1, SampleFields { pid, ..in_kernel(&stack) });
    }
    made.write(&scratch);
    skidless(&scratch, "report --kallsyms kallsyms --no-children --html page.html").ok();
    let seen = run(need!(browser(&scratch, "large.js")).arg("page.html")).ok().stdout;
    assert!(seen.contains("all: 4,200 samples, 100.00%") && seen.contains("[pruned]"), "{seen}");
}
