use std::collections::BTreeMap;
use std::ffi::OsStr;

use serde_json::Value;
use skidless_testkit::{Finished, Scratch, corpus, run, words};

/// Samples and their period.
pub type Weight = (u64, u64);

#[derive(Default)]
pub struct Rig(pub Scratch);

impl Rig {
    /// With one of the corpus's made recordings as `perf.data`.
    pub fn on(name: &str) -> Option<Self> {
        let rig = Self::default();
        std::fs::copy(corpus()?.join(format!("made/{name}.data")), rig.0.path("perf.data"))
            .unwrap();
        Some(rig)
    }

    pub fn run(&self, program: impl AsRef<OsStr>, line: &str) -> Finished {
        run(self.0.command(program).args(words(line)))
    }

    pub fn skidless(&self, line: &str) -> Finished {
        self.run(env!("CARGO_BIN_EXE_skidless"), line)
    }

    #[track_caller]
    pub fn json(&self, command: &str, flags: &str) -> Value {
        let done = self.skidless(&format!("{command} --format json {flags}")).ok();
        serde_json::from_str(&done.stdout).unwrap()
    }

    /// By the event and the value of `key`, with a comma between.
    #[track_caller]
    pub fn report(&self, key: &str, flags: &str) -> BTreeMap<String, Weight> {
        let rows = self.json("report", &format!("--sort {key} {flags}"));
        let row = |row: &Value| {
            let name = format!("{},{}", text(&row["event"]), text(&row[key]));
            (name, (number(&row["samples"]), number(&row["period"])))
        };
        rows.as_array().unwrap().iter().map(row).collect()
    }

    /// By event.
    #[track_caller]
    pub fn totals(&self, flags: &str) -> BTreeMap<String, Weight> {
        let rows = self.report("host", flags).into_iter();
        rows.map(|(name, weight)| (name.rsplit_once(',').unwrap().0.into(), weight)).collect()
    }

    #[track_caller]
    pub fn total(&self, flags: &str) -> Weight {
        sum(self.totals(flags).into_values())
    }

    /// What `check` says was dropped from a file that lost nothing.
    #[track_caller]
    pub fn dropped(&self, file: &str) -> Weight {
        let verdict = self.json("check", &format!("-i {file}"));
        assert_eq!(verdict["lost"], 0);
        (number(&verdict["dropped"]), number(&verdict["dropped_period"]))
    }

    /// A numeric field of each sample, in order.
    #[track_caller]
    pub fn column(&self, field: &str, flags: &str) -> Vec<u64> {
        let lines = self.skidless(&format!("script -F {field} {flags}")).ok().stdout;
        let last = |line: &str| line.trim().rsplit(['=', ' ']).next().unwrap().parse().expect(line);
        lines.lines().map(last).collect()
    }
}

pub fn sum(weights: impl IntoIterator<Item = Weight>) -> Weight {
    weights.into_iter().fold((0, 0), |sum, weight| (sum.0 + weight.0, sum.1 + weight.1))
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}
