//! What views are made of: headings, tables and bar charts.

use serde_json::{Value as Json, json};
use skidless_analysis::values::Span;
use skidless_engine::{Value, Weight};
use skidless_findings::counted;

use crate::grid::{Cell, Grid};

/// Beyond this, a script's numbers lose their low bits.
const MOST_EXACT: u64 = 1 << 53;

pub(super) fn heading(text: impl Into<String>, note: impl Into<String>) -> Json {
    json!({ "type": "heading", "text": text.into(), "note": note.into() })
}

pub(super) fn value(value: &Value<'_>) -> Json {
    match *value {
        Value::Absent => Json::Null,
        Value::Unsigned(number) if number < MOST_EXACT => number.into(),
        Value::Signed(number) if number.unsigned_abs() < MOST_EXACT => number.into(),
        _ => value.to_string().into(),
    }
}

pub(super) struct Column {
    title: String,
    kind: &'static str,
    cells: Vec<Json>,
}

impl Column {
    pub fn new<T: Into<Json>>(
        title: &str,
        kind: &'static str,
        cells: impl Iterator<Item = T>,
    ) -> Self {
        Self { title: title_of(title).into(), kind, cells: cells.map(Into::into).collect() }
    }

    /// Of a field, whose numbers may be ids and so are not grouped.
    pub fn of_field<'v>(name: &str, values: impl Iterator<Item = &'v Value<'v>>) -> Self {
        Self::new(name, "text", values.map(value))
    }

    pub fn of_grid(grid: &Grid<'_>) -> Vec<Self> {
        let column = |(index, title): (usize, &String)| {
            let cells = grid.rows.iter().map(|row| &row[index]);
            let kind = match cells.clone().find(|cell| **cell != Cell::ABSENT) {
                Some(Cell::Percent(_)) => "percent",
                Some(Cell::Decimal(_)) => "decimal",
                Some(Cell::Value(Value::Unsigned(_))) => "count",
                _ => "text",
            };
            let json = |cell: &Cell<'_>| match cell {
                Cell::Value(it) => value(it),
                Cell::Percent(number) | Cell::Decimal(number) => Json::from(*number),
            };
            Self::new(title, kind, cells.map(json))
        };
        grid.columns.iter().enumerate().map(column).collect()
    }
}

fn title_of(name: &str) -> &str {
    match name {
        "sym" | "symbol" => "Function",
        "dso" => "Binary",
        "comm" => "Thread name",
        "srcline" => "Source",
        "mem" => "Served by",
        "symbol_daddr" => "Data",
        "dso_daddr" => "Mapping",
        "percent" => "Share",
        "taken_percent" => "Taken share",
        "missed" => "Mispredicted",
        "missed_percent" => "Mispredicted share",
        "target_sym" => "Target function",
        "caller_dso" => "Caller's binary",
        "callee_dso" => "Callee's binary",
        "tail_calls" => "Tail calls",
        other => other,
    }
}

/// `is_cut` says that lighter rows were left out.
pub(super) fn table(title: &str, columns: Vec<Column>, is_cut: bool) -> Json {
    let column = |it: Column| json!({ "title": it.title, "kind": it.kind, "cells": it.cells });
    let columns = Json::from_iter(columns.into_iter().map(column));
    json!({ "type": "table", "title": title, "columns": columns, "isCut": is_cut })
}

pub(super) fn bar(label: String, weight: Weight, whole: Weight) -> Json {
    json!({ "label": label, "percent": weight.percent_of(whole), "samples": weight.samples })
}

pub(super) fn chart(title: &str, note: String, bars: Vec<Json>) -> Json {
    json!({ "title": title, "note": note, "bars": bars })
}

pub(super) fn histogram(title: &str, buckets: &[(Span, Weight)]) -> Json {
    let whole: Weight = buckets.iter().map(|(_, weight)| *weight).sum();
    let label = |Span { low, high }| match low.checked_ilog2() {
        _ if low == high => low.to_string(),
        Some(power @ 24..) => format!("2^{power} – 2^{}", power + 1),
        _ => format!("{low} – {high}"),
    };
    let bars = buckets.iter().map(|&(span, weight)| bar(label(span), weight, whole));
    chart(title, counted(whole.samples, "sample"), bars.collect())
}

pub(super) fn charts(charts: impl Iterator<Item = Json>) -> Json {
    json!({ "type": "charts", "charts": Json::from_iter(charts) })
}
