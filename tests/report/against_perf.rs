use std::collections::BTreeMap;
use std::path::Path;

use skidless_testkit::{Scratch, corpus, need, perf_6_12, run, tool};

use crate::rig::{column, samples, seventy_thirty, skidless};

/// One of the leading numeric columns of perf's report, by the keys after them.
fn perf_column(
    perf: &Path,
    scratch: &Scratch,
    flags: &str,
    index: usize,
    numbers: usize,
) -> BTreeMap<String, f64> {
    let arguments = format!("report -f --stdio -q -g none -t | {flags}");
    let mut column = BTreeMap::new();
    for line in run(scratch.command(perf).args(arguments.split_whitespace())).ok().stdout.lines() {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        if let Some(keys) = cells.get(numbers..).filter(|keys| !keys.is_empty()) {
            let keys =
                keys.iter().filter(|key| !key.starts_with("- ")).map(|key| without_mode(key));
            let number: f64 = cells[index].trim_end_matches('%').parse().unwrap();
            *column.entry(keys.collect::<Vec<_>>().join(" ")).or_default() += number;
        }
    }
    column
}

fn without_mode(key: &str) -> &str {
    key.strip_prefix("[.] ").or(key.strip_prefix("[k] ")).unwrap_or(key)
}

#[test]
fn both_perfs_read_our_recording_as_we_do() {
    let scratch = Scratch::default();
    need!(seventy_thirty(&scratch, ""));
    scratch.write("two.sh", "./split 150 & ./split 100; wait");
    skidless(&scratch, "record -g -- sh two.sh").ok();
    for perf in [need!(perf_6_12()), need!(tool("perf"))] {
        let theirs = perf_column(&perf, &scratch, "--no-children -n --sort comm,dso", 1, 2);
        assert_eq!(samples(&scratch, "comm,dso", ""), theirs);
        let theirs = perf_column(&perf, &scratch, "--children --sort sym", 0, 2);
        let ours = column(&scratch, "sym", "--children", "percent");
        for function in ["seventy", "thirty", "work", "main"] {
            assert!((ours[function] - theirs[function]).abs() < 0.011, "{ours:?}\n{theirs:?}");
        }
    }
}

#[test]
fn real_recordings_give_the_same_counts_as_in_perf() {
    let (scratch, perf, corpus) = (Scratch::default(), need!(perf_6_12()), need!(corpus()));
    for name in [
        "callgraph-3.8",
        "armv7-3.4",
        "i686-3.4",
        "remmap-3.2",
        "hw_and_sw-3.4",
        "lost_samples-4.4",
    ] {
        let file = corpus.join(format!("google+perf_data_converter/perf.data.{name}"));
        let flags = format!("-i {} --symfs none --no-children", file.display());
        let theirs =
            perf_column(&perf, &scratch, &format!("{flags} --no-group -n --sort dso"), 1, 2);
        assert_eq!(samples(&scratch, "dso", &flags), theirs, "{name}");
    }
}

#[test]
fn the_number_of_jobs_never_shows() {
    let (scratch, corpus) = (Scratch::default(), need!(corpus()));
    let file = corpus.join("google+perf_data_converter/perf.data.callgraph-3.8");
    // Several inputs, so that there is work for several workers.
    let inputs = format!("-i {} ", file.display()).repeat(6);
    for flags in ["", "--no-children -g callee,0", "--sort pid,caller,ip --format csv"] {
        let report =
            |jobs| skidless(&scratch, &format!("report {inputs} {flags} --jobs {jobs}")).ok();
        let (one, five) = (report(1), report(5));
        assert!(one.stdout.lines().count() > 100);
        assert!((one.stdout, one.stderr) == (five.stdout, five.stderr), "{flags}");
    }
}
