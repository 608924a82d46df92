//! A folder with a program whose calls are known.

use skidless_testkit::{Finished, Scratch, machine};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");

pub struct Rig(pub Scratch);

impl std::ops::Deref for Rig {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Rig {
    /// With the program `calls`, for a machine that has breakpoints.
    pub fn live(flags: &str) -> Option<Self> {
        machine::breakpoints()?;
        Self::built(flags)
    }

    pub fn built(flags: &str) -> Option<Self> {
        let (scratch, source) = (Scratch::default(), include_str!("programs/calls.c"));
        // Without tail calls, each caller is on the stack.
        let usual = "-O1 -g -w -pthread -fno-builtin -fno-optimize-sibling-calls -U_FORTIFY_SOURCE";
        scratch.build("gcc", "calls.c", source, &format!("{usual} {flags}"))?;
        Some(Self(scratch))
    }

    #[track_caller]
    pub fn record(&self, command: &str, line: &str) -> Finished {
        self.skidless(&format!("{command} -N {line}")).ok()
    }

    /// Each row of a report as its samples and then its keys, sorted.
    #[track_caller]
    pub fn rows(&self, keys: &str) -> Vec<String> {
        let csv = self.skidless(&format!("report --format csv --sort {keys}")).ok().stdout;
        let row = |line: &str| {
            let cells = Vec::from_iter(line.split(','));
            [&cells[1..2], &cells[4..]].concat().join(" ")
        };
        let mut rows = Vec::from_iter(csv.lines().skip(1).map(row));
        rows.sort();
        rows
    }

    #[track_caller]
    pub fn values(&self, flags: &str) -> serde_json::Value {
        self.json(&format!("values report {flags}"))
    }
}

/// The `first` member and the samples of each object in a list.
pub fn pairs(list: &serde_json::Value, first: &str) -> String {
    let pair = |it: &serde_json::Value| format!("{}={}", it[first], it["samples"]).replace('"', "");
    Vec::from_iter(list.as_array().unwrap().iter().map(pair)).join(" ")
}
