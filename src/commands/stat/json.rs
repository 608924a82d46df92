//! Counts as `perf stat -j` prints them: an object on each line, with most numbers in quotes.

use std::time::Duration;

use serde_json::Value;
use skidless_pmu::counts::{EventTotals, Part, Runs};

use super::text::{count_with, metric_for_programs, seconds, thread, unit};

/// `time` is the end of an interval.
pub fn lines(runs: &Runs, time: Option<Duration>) -> String {
    let line = |row| {
        let members = members(runs, row, time).into_iter();
        let members = Vec::from_iter(members.map(|(key, value)| format!("\"{key}\" : {value}")));
        format!("{{{}}}\n", members.join(", "))
    };
    runs.rows().into_iter().map(line).collect()
}

fn members(runs: &Runs, row: &EventTotals, time: Option<Duration>) -> Vec<(&'static str, String)> {
    let quoted = |text: &str| Value::from(text).to_string();
    let mut members = Vec::from_iter(time.map(|time| ("interval", seconds(time))));
    members.extend(match row.part {
        Part::WholeTarget => None,
        Part::Cpu(cpu) => Some(("cpu", quoted(&cpu.to_string()))),
        Part::Thread(tid) => Some(("thread", quoted(&thread(row, tid)))),
    });
    members.extend([
        ("counter-value", quoted(&count_with(row, 6))),
        ("unit", quoted(unit(row))),
        ("event", quoted(&row.name)),
    ]);
    members
        .extend(runs.elapsed.error().map(|_| ("variance", format!("{:.2}", row.counts.noise()))));
    // perf writes a zero without a unit where there is no metric.
    let (metric, metric_unit) = metric_for_programs(runs, row).unwrap_or_default();
    members.extend([
        ("event-runtime", (row.running / runs.elapsed.count() as u64).to_string()),
        ("pcnt-running", format!("{:.2}", row.share())),
        ("metric-value", quoted(&format!("{metric:.6}"))),
        ("metric-unit", quoted(metric_unit)),
    ]);
    members
}
