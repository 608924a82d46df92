//! Counts as CSV or JSON.

use skidless_output::grid::{Cell, Grid};

use super::runs::Runs;

pub fn empty() -> Grid<'static> {
    Grid::new(["elapsed_ns", "event", "count", "unit", "error_percent", "running_percent"])
}

/// Adds a row for each event. One that was not counted has no count.
pub fn add(grid: &mut Grid<'_>, runs: &Runs, seconds: f64) {
    for row in &runs.rows {
        let count = row.counts.mean().map(|count| match &row.unit {
            Some((scale, _)) => Cell::Decimal(count * scale),
            None => Cell::count(count.round() as u64),
        });
        let cells = [
            Some(Cell::count((seconds * 1e9) as u64)),
            Some(Cell::text(row.name.clone())),
            count,
            row.unit.as_ref().map(|(_, unit)| Cell::text(unit.clone())),
            row.counts.error().map(|_| Cell::Percent(row.counts.noise())),
            (row.enabled > 0).then(|| Cell::Percent(row.share())),
        ];
        grid.rows.push(cells.map(|cell| cell.unwrap_or(Cell::ABSENT)).into());
    }
}
