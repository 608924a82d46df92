//! perf 6.12 and skidless read the same recordings of perf's.

use skidless_testkit::{Scratch, need};

use crate::rig::with_link;

fn recorded(flags: &str) -> Option<Scratch> {
    let scratch = with_link()?;
    scratch.perf(&format!("record -o perf.data -F 999 {flags} ./app"))?;
    Some(scratch)
}

/// The rows, with single spaces between their words and without perf's mark of user mode.
fn rows(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let words = |line: &str| {
        let cells = Vec::from_iter(line.split(',').map(str::trim)).join(",").replace("[.] ", "");
        Vec::from_iter(cells.split_whitespace()).join(" ")
    };
    lines.map(words).collect()
}

fn both(scratch: &Scratch, line: &str) -> [String; 2] {
    [scratch.skidless(line).ok().stdout, scratch.perf(line).unwrap()]
}

#[test]
fn columns_levels_and_groups_have_perfs_rows_in_perfs_order() {
    let scratch = need!(recorded("-e {cpu-clock:u,task-clock:u}"));
    for flags in [
        "-t, -n --show-total-period",
        "-F sample,overhead,sym",
        "-F sym,period",
        "-F period,sym -s sym",
        "-F +sample -t,",
        "-H -s comm,dso,sym --percent-limit 10",
        "--group-sort-idx 1",
    ] {
        // In a hierarchy, perf's upper levels also count samples that -S hides.
        let only = if flags.starts_with("-H") { "" } else { "-S seventy,thirty" };
        let line = format!("report -i perf.data -q --stdio --group {only} {flags}");
        let [ours, theirs] = both(&scratch, &line).map(|text| rows(&text));
        assert!(ours.len() >= 2, "{line}");
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn slices_of_time_are_perfs() {
    let scratch = need!(recorded("-e cpu-clock:u"));
    for flags in ["", "--time-quantum 20ms", "--time-quantum 1s --ns"] {
        let line = format!("report -i perf.data -q --stdio -F time,sample {flags}");
        let [ours, theirs] = both(&scratch, &line).map(|text| rows(&text));
        assert!(!ours.is_empty() && ours == theirs, "{line}: {ours:?} {theirs:?}");
    }
}

#[test]
fn counts_of_records_and_the_topology_are_perfs_text() {
    for events in ["cpu-clock:u,page-faults:u", "{cpu-clock:u,task-clock:u}:S"] {
        let scratch = need!(recorded(&format!("-e {events}")));
        let [ours, theirs] = both(&scratch, "report -i perf.data --stats");
        assert_eq!(ours.trim(), theirs.trim());
        let [ours, theirs] = both(&scratch, "report -i perf.data --header-only -I").map(|text| {
            let starts = ["# sibling", "# CPU ", "# node", "#  L"];
            let lines = text.lines().filter(|line| starts.iter().any(|it| line.starts_with(it)));
            Vec::from_iter(lines.map(str::to_owned))
        });
        assert!(!ours.is_empty() && ours == theirs, "{ours:?} {theirs:?}");
    }
}

#[test]
fn computed_differences_are_perfs() {
    let scratch = need!(recorded("-e cpu-clock:u"));
    need!(scratch.perf("record -o later.data -F 999 -e cpu-clock:u ./app 400"));
    for method in ["ratio", "wdiff:2,3", "delta", "delta-abs"] {
        let line = format!("diff -c {method} -s sym perf.data later.data");
        let [ours, theirs] = both(&scratch, &line).map(|text| rows(&text));
        let figure = |rows: &[String], column| {
            let row = rows.iter().find(|row| row.ends_with(" seventy")).unwrap();
            row.split(' ').nth(column).unwrap().trim_end_matches('%').parse::<f64>().unwrap()
        };
        assert_eq!(figure(&ours, 0), figure(&theirs, 1), "{line}");
    }
}

#[test]
fn a_limit_keeps_the_heaviest_branches() {
    let scratch = need!(recorded("-e cpu-clock:u -g"));
    let tree = |style: &str| {
        let text = scratch.skidless(&format!("report -q -s comm -g {style},caller")).ok().stdout;
        ["seventy", "thirty"].map(|name| text.contains(name))
    };
    assert_eq!(tree("graph,0.5,2"), [true, true]);
    assert_eq!(tree("graph,0.5,1"), [true, false]);
    assert_eq!(tree("folded,0.5,1"), [true, false]);
}

#[test]
fn perf_finds_the_build_ids_that_were_injected() {
    let scratch = need!(recorded("-e cpu-clock:u --no-buildid"));
    let id = scratch.perf("buildid-list -i app").unwrap();
    let lists =
        |file| scratch.perf(&format!("buildid-list -i {file}")).unwrap().contains(id.trim());
    scratch.skidless("inject -b -i perf.data -o ids.data").ok();
    assert!(lists("ids.data") && !lists("perf.data"));
}
