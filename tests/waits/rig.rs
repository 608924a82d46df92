use std::collections::BTreeMap;

use serde_json::Value;
use skidless_testkit::{Finished, Scratch, cells, machine, number, perf_events};

/// A folder that holds the program `./waits`.
pub fn waits(flags: &str) -> Option<Scratch> {
    perf_events()?;
    machine::ptrace()?;
    let (scratch, source) = (Scratch::default(), include_str!("../programs/waits.c"));
    let flags = format!("{flags} -g -w -pthread -fno-optimize-sibling-calls");
    scratch.build("gcc", "waits.c", source, &flags)?;
    Some(scratch)
}

/// Records without privileges, where the test has any to give up.
pub fn record(scratch: &Scratch, line: &str) -> Finished {
    let line = format!("record {line}");
    let as_user = machine::is_root().then(|| scratch.as_user(4316, "--nofile=8192", &line));
    as_user.flatten().unwrap_or_else(|| scratch.skidless(&line)).ok()
}

/// Nanoseconds by name.
#[derive(Debug)]
pub struct Times(pub BTreeMap<String, u64>);

impl Times {
    /// From lines of a name and a number.
    pub fn printed(text: &str) -> Self {
        let pair = |line: &str| line.split_once(' ').map(|it| (it.0.into(), it.1.parse().unwrap()));
        Self(text.lines().filter_map(pair).collect())
    }

    /// The periods of some rows, by the values of their `keys` with spaces between.
    pub fn of(rows: &[Value], keys: &str) -> Self {
        let mut sums = BTreeMap::new();
        rows.iter()
            .for_each(|it| *sums.entry(cells(it, keys)).or_default() += number(&it["period"]));
        Self(sums)
    }

    pub fn reported(scratch: &Scratch, keys: &str, flags: &str) -> Self {
        Self::of(&scratch.rows(&format!("report --sort {keys} {flags}")), keys)
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    #[track_caller]
    pub fn is_near(&self, name: &str, expected: u64, percent: u64) -> &Self {
        let is_near = self.get(name).abs_diff(expected) <= expected * percent / 100;
        assert!(is_near, "{name} is not within {percent}% of {expected}: {self:#?}");
        self
    }
}
