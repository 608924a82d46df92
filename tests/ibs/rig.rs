use std::collections::BTreeMap;

use serde_json::Value;
use skidless_testkit::Scratch;
pub use skidless_testkit::{number, text};

/// Samples and their period.
pub type Weight = (u64, u64);

#[derive(Default)]
pub struct Rig(pub Scratch);

impl std::ops::Deref for Rig {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Rig {
    /// With one of the corpus's made recordings as `perf.data`.
    pub fn on(name: &str) -> Option<Self> {
        Scratch::with_recording(&format!("made/{name}.data")).map(Self)
    }

    /// By the event and the value of `key`, with a comma between.
    #[track_caller]
    pub fn report(&self, key: &str, flags: &str) -> BTreeMap<String, Weight> {
        let rows = self.json(&format!("report --sort {key} {flags}"));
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
        let verdict = self.json(&format!("check -i {file}"));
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
