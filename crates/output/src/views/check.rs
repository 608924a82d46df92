//! `check`: how far a recording can be trusted.

use skidless_analysis::check::Verdict;

use crate::document::{Block, Cell, Document, Format, Table};

/// CSV has room only for the findings.
pub fn document(verdict: &Verdict, format: Format) -> Document<'_> {
    let facts = Table::of(format, [verdict])
        .column("complete", "Complete", |it| it.complete)
        .column("samples", "Samples", |it| it.samples)
        .column("lost", "Lost samples", |it| it.lost)
        .column("lost_records", "Other lost records", |it| it.lost_records)
        .column("dropped", "Dropped by a filter", |it| it.dropped)
        .column("dropped_period", "Dropped period", |it| it.dropped_period)
        .column("out_of_order", "Out of order", |it| it.out_of_order)
        .finish();
    let events = Table::of(format, &verdict.events)
        .heading("events", "")
        .column("event", "Event", |it| &*it.name)
        .column("samples", "Samples", |it| it.samples)
        .column("exact_percent", "Exact IPs", |it| {
            (it.samples > 0).then(|| Cell::Percent(100.0 * it.exact as f64 / it.samples as f64))
        })
        .column("throttled_ms", "Throttled (ms)", |it| it.throttled_nanoseconds as f64 / 1e6)
        .finish();
    let findings = Table::of(format, &verdict.findings)
        .heading("findings", "")
        .data("kind", |it| it.kind.to_string())
        .data("count", |it| it.count)
        .data("message", |it| it.to_string())
        .finish();
    let mut lines = Vec::from_iter(verdict.findings.iter().map(|it| format!("{}: {it}", it.kind)));
    lines.extend(lines.is_empty().then(|| "No findings.".into()));
    let blocks = match format {
        Format::Csv => vec![findings.into()],
        _ => vec![Block::Facts(facts), events.into(), findings.into(), Block::Text(lines)],
    };
    Document { blocks, ..Document::default() }
}
