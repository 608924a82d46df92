//! Counts as CSV or JSON.

use skidless_output::document::Cell;

use skidless_pmu::counts::Runs;

pub const COLUMNS: [&str; 6] =
    ["elapsed_ns", "event", "count", "unit", "error_percent", "running_percent"];

/// Adds a row for each event. One that was not counted has no count.
pub fn add(rows: &mut Vec<[Cell<'_>; 6]>, runs: &Runs, seconds: f64) {
    rows.extend(runs.rows.iter().map(|row| {
        let count = row.counts.mean().map(|count| match &row.unit {
            Some((scale, _)) => Cell::Decimal(count * scale),
            None => Cell::from(count.round() as u64),
        });
        [
            Cell::from((seconds * 1e9) as u64),
            row.name.clone().into(),
            count.into(),
            row.unit.as_ref().map(|(_, unit)| unit.clone()).into(),
            row.counts.error().map(|_| Cell::Percent(row.counts.noise())).into(),
            (row.enabled > 0).then(|| Cell::Percent(row.share())).into(),
        ]
    }));
}
