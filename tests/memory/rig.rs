use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use skidless_testkit::{Finished, Scratch, run};

pub const SHARING: &str = include_str!("../programs/sharing.c");

pub fn command(scratch: &Scratch, arguments: &str) -> Command {
    let mut command = scratch.command(env!("CARGO_BIN_EXE_skidless"));
    command.args(arguments.split_whitespace());
    command
}

pub fn skidless(scratch: &Scratch, arguments: &str) -> Finished {
    run(&mut command(scratch, arguments))
}

pub fn perf(scratch: &Scratch, perf: &Path, arguments: &str) -> String {
    run(scratch.command(perf).args(arguments.split_whitespace())).ok().stdout
}

pub fn rows(scratch: &Scratch, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&skidless(scratch, &format!("{arguments} --format json")).ok().stdout)
        .unwrap()
}

/// The values of some columns, with spaces between. An absent one reads `null`.
pub fn cells(row: &Value, columns: &str) -> String {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    Vec::from_iter(columns.split(',').map(|column| text(&row[column]))).join(" ")
}

/// The samples of a report, by the values of its keys.
pub fn samples(scratch: &Scratch, report: &str, keys: &str) -> BTreeMap<String, u64> {
    let mut samples = BTreeMap::new();
    for row in rows(scratch, &format!("{report} --sort {keys}")) {
        *samples.entry(cells(&row, keys)).or_default() += row["samples"].as_u64().unwrap();
    }
    samples
}

pub fn counts<const N: usize>(rows: [(&str, u64); N]) -> BTreeMap<String, u64> {
    rows.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}

pub fn sharing(scratch: &Scratch, flags: &str) -> Option<PathBuf> {
    scratch.build("gcc", "sharing.c", SHARING, &format!("-g -O0 -pthread {flags}"))
}

/// A scratch folder in which `perf.data` is this file.
pub fn with_recording(path: PathBuf) -> Scratch {
    let scratch = Scratch::default();
    std::fs::copy(path, scratch.path("perf.data")).unwrap();
    scratch
}
