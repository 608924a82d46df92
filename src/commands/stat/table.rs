//! Counts as CSV or JSON.

use skidless_output::document::Cell;

use skidless_pmu::counts::{Part, Runs};

pub const COLUMNS: [&str; 9] = [
    "elapsed_ns",
    "event",
    "count",
    "unit",
    "error_percent",
    "running_percent",
    "cpu",
    "tid",
    "comm",
];

/// Adds a row for each event. One that was not counted has no count.
pub fn add(rows: &mut Vec<[Cell<'_>; COLUMNS.len()]>, runs: &Runs, seconds: f64) {
    rows.extend(runs.rows().into_iter().map(|row| {
        let count = row.counts.mean().map(|count| match &row.unit {
            Some((scale, _)) if *scale != 1.0 => Cell::Decimal(count * scale),
            _ => Cell::from(count.round() as u64),
        });
        [
            Cell::from((seconds * 1e9) as u64),
            row.name.clone().into(),
            count.into(),
            row.unit.as_ref().map(|(_, unit)| unit.clone()).into(),
            row.counts.error().map(|_| Cell::Percent(row.counts.noise())).into(),
            (row.enabled > 0).then(|| Cell::Percent(row.share())).into(),
            if let Part::Cpu(cpu) = row.part { Some(u64::from(cpu)) } else { None }.into(),
            if let Part::Thread(tid) = row.part { Some(tid as u64) } else { None }.into(),
            row.thread_name.clone().into(),
        ]
    }));
}
