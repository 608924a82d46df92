use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
pub use skidless_testkit::skidless;
use skidless_testkit::{Scratch, cells, perf_events};

/// Whatever the exit status is, since `check` fails on a damaged file.
pub fn json(scratch: &Scratch, arguments: &str) -> Value {
    skidless(scratch, &format!("{arguments} --format json")).json()
}

/// A column of the report, by the values of its keys with spaces between.
pub fn column(scratch: &Scratch, keys: &str, flags: &str, name: &str) -> BTreeMap<String, f64> {
    let mut column = BTreeMap::new();
    for row in scratch.rows(&format!("report --sort {keys} {flags}")) {
        *column.entry(cells(&row, keys)).or_default() += row[name].as_f64().unwrap();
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
