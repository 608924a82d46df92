use std::collections::BTreeMap;
use std::path::Path;

use skidless_testkit::{Scratch, corpus, need, perf_6_12, run};

use crate::rig::{Stepped, rows, skidless};

type Counts = BTreeMap<String, u64>;

const FILES: [&str; 7] = [
    "google+perf_data_converter/perf.data.branch-4.14",
    "google+perf_data_converter/perf.data.branch_stack_spec",
    "google+perf_data_converter/perf.data.callgraph_and_branch-3.8",
    "google+autofdo/hierarchical_discriminator_test.x86_64.perf.data",
    "google+autofdo/propeller_sample_1.perfdata1",
    "google+autofdo/test.lbr",
    "GrapheneOS+platform_system_extras/perf_b.data",
];

fn as_we_spell(cell: &str) -> String {
    match cell.parse::<i16>() {
        // perf prints cycles as a signed number.
        Ok(cycles) => cycles.cast_unsigned().to_string(),
        Err(_) => format!("{:.20}", cell.trim_start_matches("[.] ").replace("N/A", "-")),
    }
}

fn theirs(perf: &Path, scratch: &Scratch, keys: &str, flags: &str) -> Counts {
    let arguments = format!("report -f --stdio -q -g none -t | -n --sort {keys} {flags}");
    let mut counts = Counts::new();
    for line in run(scratch.command(perf).args(arguments.split_whitespace())).ok().stdout.lines() {
        if let [_, count, cells @ ..] = &line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
            let cells = cells.iter().take(keys.split(',').count());
            let cells: Vec<_> = cells.map(|cell| as_we_spell(cell)).collect();
            *counts.entry(cells.join(" ")).or_default() += count.parse::<u64>().unwrap();
        }
    }
    counts
}

fn ours(scratch: &Scratch, keys: &str, flags: &str) -> Counts {
    let mut counts = Counts::new();
    for row in scratch.json(&format!("report --sort {keys} {flags}")).as_array().unwrap() {
        let cell =
            |key| row[key].as_str().map_or(row[key].to_string().replace("null", "-"), Into::into);
        // perf cuts a name at 20 characters.
        let cells: Vec<String> = keys.split(',').map(|key| format!("{:.20}", cell(key))).collect();
        *counts.entry(cells.join(" ")).or_default() += row["samples"].as_u64().unwrap();
    }
    counts
}

#[test]
fn real_stacks_give_the_counts_of_perf_less_what_is_dropped() {
    let (scratch, perf, corpus) = (Scratch::default(), need!(perf_6_12()), need!(corpus()));
    for file in FILES {
        let input = format!("-i {} --symfs none", corpus.join(file).display());
        let findings = &scratch.json(&format!("check {input}"))["findings"];
        let kinds = ["branch-zeroed", "branch-duplicated", "branch-wrong-path"];
        let findings = kinds.iter().flat_map(|kind| rows(findings, "kind", kind));
        let dropped: u64 = findings.map(|it| it["count"].as_u64().unwrap()).sum();
        let (keys, flags) = ("dso_from,dso_to,mispredict,cycles", format!("-b {input}"));
        let mut left = theirs(&perf, &scratch, keys, &flags);
        for (key, count) in ours(&scratch, keys, &flags) {
            let rest = left.get(&key).and_then(|it| it.checked_sub(count));
            left.insert(
                key.clone(),
                rest.unwrap_or_else(|| panic!("{file}: {count} of {key}\n{left:?}")),
            );
        }
        assert_eq!(left.values().sum::<u64>(), dropped, "{file}");
    }
}

#[test]
fn functions_at_both_ends_are_those_of_perf() {
    let (stepped, perf) = (need!(Stepped::new("gcc", "-O1")).recorded(), need!(perf_6_12()));
    for keys in ["symbol_from,symbol_to", "sym"] {
        let own = |mut counts: Counts| {
            counts.retain(|key, _| key.contains("nest") || key.contains("dispatch"));
            counts
        };
        let expected = own(theirs(&perf, &stepped.scratch, keys, "-b"));
        assert!(expected.len() >= 2);
        assert_eq!(own(ours(&stepped.scratch, keys, "")), expected);
    }
}

#[test]
fn call_stack_mode_gives_ordinary_chains() {
    let (scratch, perf, corpus) = (Scratch::default(), need!(perf_6_12()), need!(corpus()));
    let input =
        format!("-i {} --symfs none", corpus.join("KDAB+perfparser/perf.lbr.data").display());
    let arguments = format!("script -f -F ip {input}");
    let chains = run(scratch.command(&perf).args(arguments.split_whitespace())).ok().stdout;
    let own = skidless(&scratch, &arguments).ok().stdout;
    // The first eight have no calls recorded, and perf reads one from beyond the record's end.
    let [own, chains] = [&own, &chains].map(|it| Vec::from_iter(it.split("\n\n\n").skip(8)));
    assert!(chains.len() > 20);
    assert_eq!(own, chains);
    assert_eq!(
        ours(&scratch, "dso", &input),
        theirs(&perf, &scratch, "dso", &format!("--no-children {input}"))
    );
    assert!(skidless(&scratch, &format!("report {input}")).ok().stdout.contains("Children"));
    skidless(&scratch, &format!("branches {input}")).says(1, &["calls in progress"]);
}

#[test]
fn the_number_of_jobs_never_shows() {
    let (scratch, corpus) = (Scratch::default(), need!(corpus()));
    let inputs = format!("-i {} ", corpus.join(FILES[2]).display()).repeat(2);
    for command in ["report", "branches --top 200"] {
        let output = |jobs| skidless(&scratch, &format!("{command} {inputs} --jobs {jobs}")).ok();
        let (one, five) = (output(1), output(5));
        assert!(one.stdout.lines().count() > 100);
        assert!((one.stdout, one.stderr) == (five.stdout, five.stderr), "{command}");
    }
}

#[test]
fn an_ibs_sample_of_a_taken_branch_is_one_entry() {
    let (scratch, corpus) = (Scratch::default(), need!(corpus()));
    let input = format!("-i {}", corpus.join("made/ibs-two-phases.data").display());
    let taken = ours(&scratch, "ip,ibs.br_target", &format!("{input} --where ibs.brn_taken"));
    assert!(!taken.is_empty());
    assert_eq!(ours(&scratch, "addr_from,addr_to", &format!("{input} -b")), taken);
}
