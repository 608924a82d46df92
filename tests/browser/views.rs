//! The views of precise data, beside their own commands.

use skidless_engine::{Options, Profile};
use skidless_output::views;
use skidless_testkit::{Scratch, corpus, machine, need, run};

use crate::rig::{Terminal, plain, skidless};

/// Presses `key`, and waits for the start of what the command prints at the same width.
#[track_caller]
fn agrees(terminal: &Terminal, key: &str, command: &str) {
    let mut skidless = terminal.scratch.command(env!("CARGO_BIN_EXE_skidless"));
    skidless.args(command.split(' ')).envs((command != "ibs").then_some(("COLUMNS", "110")));
    let printed = run(&mut skidless).ok().stdout;
    let lines = printed.lines().take(20).map(|line| line.trim_start_matches("# "));
    let lines = Vec::from_iter(lines.map(|line| plain(&String::from_iter(line.chars().take(109)))));
    assert!(lines.len() > 4, "{printed}");
    // Prose is wrapped.
    terminal.press(key).until(&format!("{lines:#?}"), |screen| {
        let screen = plain(screen).replace('\n', " ");
        lines.iter().all(|line| screen.contains(line))
    });
}

fn browser(file: &str, tabs: &str) -> Option<Terminal> {
    let scratch = Scratch::default();
    std::os::unix::fs::symlink(corpus()?.join(file), scratch.path("perf.data")).unwrap();
    let terminal = Terminal::new(scratch)?;
    terminal.start("skidless report").shows(&[
        &format!("1 Report {tabs} "),
        "Causes perf.data",
        "row 1/",
    ]);
    Some(terminal)
}

#[test]
fn memory_and_cache_lines() {
    let terminal = need!(browser("made/pebs-contended.data", "2 Memory 3 Cache lines"));
    agrees(&terminal, "2", "mem report --sort mem,typeoff,variable,sym,snoop,tlb");
    terminal.press("3").shows(&["which found their line modified by another core"]);
    terminal.press("2").shows(&["Accesses by level"]);
    terminal.press("s C-u m e m");
    agrees(&terminal, "Enter", "mem report --sort mem");
    terminal.press("w w e i g h t > 9 9");
    agrees(&terminal, "Enter", "mem report --sort mem --where weight>99");
    agrees(&terminal, "3", "c2c report --where weight>99");
    terminal.press("q").shows(&["Only where weight>99", "row 1/"]);
}

#[test]
fn ibs() {
    let terminal = need!(browser("made/ibs-two-phases.data", "2 Memory 3 Cache lines 4 IBS"));
    agrees(&terminal, "4", "ibs");
    terminal.shows(&["Share Samples Shared Object Symbol L1 miss", "›", "!Tag to retire"]);
    terminal.press(&["Right"; 20].join(" ")).shows(&["Tag to retire", "!›", "!Share Samples"]);
    // Presses beyond the widest line are not remembered.
    terminal.press("Left Left Left").shows(&["Share Samples Shared Object Symbol"]);
    terminal.press("2").shows(&["Accesses by level"]);
    terminal.press("f").shows(&["not-accesses left out:"]);
}

#[test]
fn prose_is_wrapped_on_a_narrow_terminal() {
    let terminal = need!(browser("made/ibs-two-phases.data", "2 Memory 3 Cache lines 4 IBS"));
    terminal.press("4").shows(&["ops; rates are weighted by ops"]);
    terminal.tmux(&["resize-window", "-x", "60"]);
    terminal.shows(&["ops; rates\nare weighted by ops\n"]);
}

#[test]
fn values() {
    let terminal = need!(recorded_calls().and_then(Terminal::new));
    terminal.start("skidless report").shows(&["1 Report 2 Values", "row 1/"]);
    agrees(&terminal, "2", "values report");
}

fn recorded_calls() -> Option<Scratch> {
    machine::breakpoints()?;
    let (scratch, source) = (Scratch::default(), include_str!("../programs/faults.c"));
    scratch.build("gcc", "faults.c", source, "-O0 -g")?;
    let record = "values record --source breakpoint --at first,second -- ./faults 17 42";
    run(scratch.command(env!("CARGO_BIN_EXE_skidless")).args(record.split(' '))).ok();
    Some(scratch)
}

#[test]
fn branches() {
    let terminal = need!(browser("google+autofdo/test.lbr", "2 Branches"));
    terminal.shows(&["branch records", "Source Symbol"]);
    terminal.press("b").shows(&["samples", "!Source Symbol"]);
    agrees(&terminal, "2", "branches --top 25");
}

#[test]
fn every_listed_view_shows_in_all_five_forms() {
    let (corpus, terminal) = (need!(corpus()), need!(recorded_calls().and_then(Terminal::new)));
    let files = [
        "made/pebs-contended.data",
        "made/ibs-two-phases.data",
        "google+autofdo/test.lbr",
        "GrapheneOS+platform_system_extras/perf_with_trace_offcpu_v2.data",
    ];
    let files = files.map(|file| corpus.join(file));
    let record = "record -e page-faults:u -c 1 -d -o faults.data -- ./faults 17 42";
    skidless(&terminal.scratch, &Vec::from_iter(record.split(' ')));
    skidless(&terminal.scratch, &["record", "--heap", "-o", "heap.data", "--", "sort", "faults.c"]);
    let own = ["perf.data", "faults.data", "heap.data"].map(|file| terminal.scratch.path(file));
    let files = [&files[..], &own].concat();
    let profiles = Vec::from_iter(files.iter().map(|it| Profile::open(&[it], Options::default())));
    for view in views::ALL {
        let suited = profiles.iter().flatten().find(|profile| (view.suits)(profile));
        let profile = suited.unwrap_or_else(|| panic!("add a recording for {}", view.name));
        let file = profile.inputs[0].path.to_str().unwrap();
        let print = |format| {
            let words = view.command.split(' ').chain(["-i", file, "--format", format]);
            skidless(&terminal.scratch, &Vec::from_iter(words)).stdout
        };
        let (text, csv) = (print("text"), print("csv"));
        let title = text.lines().next().and_then(|line| line.strip_prefix("# ")).unwrap();
        assert!(text.lines().count() > 3 && csv.lines().count() > 1, "{}", view.name);
        let json = print("json").parse::<serde_json::Value>().unwrap().to_string();
        assert!(json.contains(&format!("\"{}\":", csv.split(',').next().unwrap())), "{json}");

        let mut tabs = views::ALL.iter().filter(|view| (view.suits)(profile));
        let key = 2 + tabs.position(|other| other.name == view.name).unwrap();
        terminal.start(&format!("skidless report -i {file}")).shows(&[view.name, "row 1/"]);
        terminal.press(&key.to_string()).shows(&[title]);
        terminal.press("C-c").ends_with(0);

        skidless(&terminal.scratch, &["report", "-i", file, "--html", "page.html"]);
        let unpack =
            r#"grep 'id="report"' page.html | cut -d'>' -f2 | cut -d'<' -f1 | base64 -d | zcat"#;
        let page = run(terminal.scratch.command("sh").args(["-c", unpack])).ok().stdout;
        let page = page.parse::<serde_json::Value>().unwrap();
        let tab = page["views"].as_array().unwrap().iter().find(|tab| tab["name"] == view.name);
        assert_eq!(tab.unwrap()["blocks"][0]["title"], title);
    }
}
