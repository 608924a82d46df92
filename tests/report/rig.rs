use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use skidless_testkit::{Finished, Scratch, perf_events, run};

pub fn skidless(scratch: &Scratch, arguments: &str) -> Finished {
    run(scratch.command(env!("CARGO_BIN_EXE_skidless")).args(arguments.split_whitespace()))
}

pub fn json(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&skidless(scratch, &format!("{arguments} --format json")).stdout).unwrap()
}

/// A column of the report, by the values of its keys with spaces between.
pub fn column(scratch: &Scratch, keys: &str, flags: &str, name: &str) -> BTreeMap<String, f64> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let mut column = BTreeMap::new();
    for row in json(scratch, &format!("report --sort {keys} {flags}")).as_array().unwrap() {
        let values: Vec<String> = keys.split(',').map(|key| text(&row[key])).collect();
        *column.entry(values.join(" ")).or_default() += row[name].as_f64().unwrap();
    }
    column
}

pub fn samples(scratch: &Scratch, keys: &str, flags: &str) -> BTreeMap<String, f64> {
    column(scratch, keys, flags, "samples")
}

pub fn counts<const N: usize>(rows: [(&str, u32); N]) -> BTreeMap<String, f64> {
    rows.into_iter().map(|(name, count)| (name.to_owned(), count.into())).collect()
}

pub fn seventy_thirty(scratch: &Scratch, flags: &str) -> Option<PathBuf> {
    perf_events()?;
    let source = include_str!("../programs/seventy_thirty.c");
    scratch.build("gcc", "split.c", source, &format!("-O0 -fno-omit-frame-pointer {flags}"))
}
