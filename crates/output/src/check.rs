//! The verdict of `check`.

use std::io::{self, Write};

use skidless_analysis::check::Verdict;

use crate::escape;
use crate::grid::{Cell, Format, Grid};

/// CSV holds the findings alone.
pub fn write(
    verdict: &Verdict,
    format: Format,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Text => write_text(verdict, width, out),
        Format::Csv => findings(verdict).write(format, None, out),
        Format::Json => {
            write!(out, "{{\"complete\":{},", verdict.complete)?;
            for (name, _, count) in counts(verdict) {
                write!(out, "\"{name}\":{},", count.map_or("null".into(), |it| it.to_string()))?;
            }
            write!(out, "\n\"events\":")?;
            events(verdict).write(format, None, out)?;
            write!(out, ",\"findings\":")?;
            findings(verdict).write(format, None, out)?;
            writeln!(out, "}}")
        }
    }
}

/// Each count's name for programs and for people.
fn counts(verdict: &Verdict) -> [(&'static str, &'static str, Option<u64>); 6] {
    [
        ("samples", "Samples", Some(verdict.samples)),
        ("lost", "Lost samples", Some(verdict.lost)),
        ("lost_records", "Other lost records", Some(verdict.lost_records)),
        ("dropped", "Dropped by a filter", Some(verdict.dropped)),
        ("dropped_period", "Dropped period", verdict.dropped_period),
        ("out_of_order", "Out of order", Some(verdict.out_of_order)),
    ]
}

fn events(verdict: &Verdict) -> Grid<'_> {
    let mut grid = Grid::new(["event", "samples", "exact_percent", "throttled_ms"]);
    for event in &verdict.events {
        let exact = (event.samples > 0).then(|| 100.0 * event.exact as f64 / event.samples as f64);
        grid.rows.push(vec![
            Cell::text(&event.name),
            Cell::count(event.samples),
            exact.map_or(Cell::ABSENT, Cell::Percent),
            Cell::Decimal(event.throttled_nanoseconds as f64 / 1e6),
        ]);
    }
    grid
}

fn findings(verdict: &Verdict) -> Grid<'_> {
    let mut grid = Grid::new(["kind", "count", "message"]);
    for finding in &verdict.findings {
        let count = finding.count.map_or(Cell::ABSENT, Cell::count);
        grid.rows.push(vec![
            Cell::text(finding.kind.to_string()),
            count,
            Cell::text(finding.to_string()),
        ]);
    }
    grid
}

fn write_text(verdict: &Verdict, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{:20} {}", "Complete", if verdict.complete { "yes" } else { "no" })?;
    for (_, label, count) in counts(verdict) {
        writeln!(out, "{label:20} {}", count.map_or("unknown".into(), |it| it.to_string()))?;
    }
    writeln!(out)?;
    let titles = Grid::new(["Event", "Samples", "Exact IPs", "Throttled (ms)"]);
    Grid { rows: events(verdict).rows, ..titles }.write(Format::Text, width, out)?;
    writeln!(out, "{}", if verdict.findings.is_empty() { "\nNo findings." } else { "" })?;
    verdict.findings.iter().try_for_each(|finding| {
        writeln!(
            out,
            "{}: {}",
            escape::for_terminal(&finding.kind.to_string()),
            escape::for_terminal(&finding.to_string())
        )
    })
}
