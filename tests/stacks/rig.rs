use std::collections::BTreeMap;

use serde_json::Value;
pub use skidless_testkit::skidless;
use skidless_testkit::{Scratch, perf_events};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
pub const NO_FRAME_POINTERS: &str = "-O2 -g -fomit-frame-pointer";
pub const FRAME_POINTERS: &str = "-O2 -g -fno-omit-frame-pointer";

/// A folder that holds the program `./nested`.
pub fn nested(flags: &str) -> Option<Scratch> {
    perf_events()?;
    let (scratch, source) = (Scratch::default(), include_str!("programs/nested.c"));
    scratch.build("gcc", "nested.c", source, &format!("{flags} -pthread"))?;
    Some(scratch)
}

/// Samples only user mode, so that any user can.
pub fn record(scratch: &Scratch, arguments: &str) {
    skidless(scratch, &format!("record -e cpu-clock:u -F 997 {arguments}")).ok();
}

/// Each row's percentage, by the values of its keys with spaces between.
pub struct Shares(pub BTreeMap<String, f64>);

impl Shares {
    pub fn of(&self, row: &str) -> f64 {
        self.0.get(row).copied().unwrap_or(0.0)
    }

    #[track_caller]
    pub fn has(&self, row: &str, least: f64) -> &Self {
        assert!(self.of(row) >= least, "{row} is under {least}%: {:#?}", self.0);
        self
    }

    #[track_caller]
    pub fn lacks(&self, row: &str, most: f64) -> &Self {
        assert!(self.of(row) <= most, "{row} is over {most}%: {:#?}", self.0);
        self
    }
}

/// With the children, if `flags` asks for them.
pub fn shares(scratch: &Scratch, keys: &str, flags: &str) -> Shares {
    let rows = scratch.rows(&format!("report --sort {keys} {flags}"));
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let share = |row: &Value| {
        let values: Vec<String> = keys.split(',').map(|key| text(&row[key])).collect();
        (values.join(" "), row["percent"].as_f64().unwrap())
    };
    Shares(rows.iter().map(share).collect())
}

pub fn inclusive(scratch: &Scratch, flags: &str) -> Shares {
    shares(scratch, "sym", &format!("--children {flags}"))
}

/// The number of the line that holds `mark`.
pub fn line_of(source: &str, mark: &str) -> usize {
    1 + source.lines().position(|line| line.contains(mark)).unwrap()
}
