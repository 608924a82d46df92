//! A document's blocks, as the data that `script/blocks.js` draws.

use std::io;

use serde_json::{Value as Json, json};
use skidless_engine::Value;

use super::pictures;
use super::references::References;
use crate::document::{Bar, Block, Cell, Chart, Column, Document, Table};

/// From here on, a script's numbers lose their low bits.
const LEAST_INEXACT: u64 = 1 << 53;
/// A page must stay small enough to send.
const MOST_ROWS: usize = 500;
const MOST_HEADINGS: usize = 30;

/// `command` prints what does not fit.
pub(super) fn of(
    document: Document<'_>,
    command: &str,
    references: &mut References,
) -> io::Result<Vec<Json>> {
    let (mut blocks, mut headings) = (Vec::<Json>::new(), 0);
    document.each(|next| {
        headings += usize::from(matches!(next, Block::Heading { .. }));
        match (next, blocks.last_mut()) {
            _ if headings > MOST_HEADINGS => {}
            (Block::About(about), Some(last)) => {
                last["about"] = about.iter().map(|it| references.add(it)).collect();
            }
            (next, _) => blocks.extend(block(next, references)),
        }
        Ok(())
    })?;
    if let more @ 1.. = headings.saturating_sub(MOST_HEADINGS) {
        let notes = vec![format!("`skidless {command}` shows all.")];
        let title = format!("And {more} more");
        blocks.extend(block(Block::Heading { title, notes }, references));
    }
    Ok(blocks)
}

fn block(block: Block<'_>, references: &mut References) -> Option<Json> {
    let bars = |bars: Vec<Bar>| {
        let bar =
            |it: Bar| json!({ "label": it.label, "percent": it.percent, "samples": it.samples });
        Json::from_iter(bars.into_iter().map(bar))
    };
    Some(match block {
        Block::Heading { title, notes } => {
            json!({ "type": "heading", "title": title, "notes": notes })
        }
        Block::Text(notes) => json!({ "type": "text", "notes": notes }),
        Block::Table(it) if it.heading.is_empty() && it.rows() == 0 => return None,
        Block::Table(it) => table(&it, "table", MOST_ROWS, references),
        Block::Facts(it) if it.columns.is_empty() => return None,
        Block::Facts(it) => table(&it, "facts", 1, references),
        Block::Chart(Chart { title, note, values, histogram, depth }) => {
            let (values, histogram) = (bars(values), bars(histogram));
            json!({ "type": "chart", "title": title, "note": note, "depth": depth, "values": values, "histogram": histogram })
        }
        Block::Picture(picture) => pictures::of(picture, references),
        Block::About(_) => return None,
    })
}

pub(super) fn table(
    table: &Table<'_>,
    kind: &str,
    most_rows: usize,
    references: &mut References,
) -> Json {
    let columns = table.columns.iter().map(|it| column(it, most_rows, references));
    json!({
        "type": kind,
        "title": table.heading,
        "columns": Json::from_iter(columns),
        "isCut": table.is_cut || table.rows() > most_rows,
    })
}

fn column(column: &Column<'_>, most_rows: usize, references: &mut References) -> Json {
    let Column { heading, role, cells, .. } = column;
    let own = Vec::from_iter(column.references.iter().take(most_rows).map(|it| references.add(it)));
    let is_of_ids = role.is_some() || own.iter().any(Option::is_some);
    let kind = match cells.iter().find(|cell| !cell.is_absent()) {
        Some(Cell::Percent(_)) => "percent",
        Some(Cell::Decimal(_) | Cell::Estimate(_)) => "decimal",
        // A field's numbers may be ids, whose digits must not be grouped.
        Some(Cell::Value(Value::Unsigned(_))) if !is_of_ids => "count",
        _ => "text",
    };
    let cells = cells.iter().take(most_rows).map(|cell| match cell {
        Cell::Value(it) => value(it),
        Cell::Percent(number) | Cell::Decimal(number) => Json::from(*number),
        Cell::Flag(flag) => if *flag { "yes" } else { "no" }.into(),
        Cell::Figure(text) => text.clone().into(),
        Cell::Estimate(it) => json!([it.mean, it.error, it.samples]),
        Cell::Rows(_) => Json::Null,
    });
    json!({ "title": heading, "kind": kind, "references": own, "cells": Json::from_iter(cells) })
}

pub(super) fn value(value: &Value<'_>) -> Json {
    match *value {
        Value::Absent => Json::Null,
        Value::Unsigned(number) if number < LEAST_INEXACT => number.into(),
        Value::Signed(number) if number.unsigned_abs() < LEAST_INEXACT => number.into(),
        _ => value.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use skidless_engine::Field;

    use super::*;
    use crate::document::Format;

    #[test]
    fn cells_keep_their_types_and_what_is_left_out_is_named() {
        let table = Table::of(Format::Page, 0..501u64)
            .shown("Count", |row| row << 53)
            .fields(&["tid", "sym"].map(Field::known), |row, _| format!("n{row}"))
            .finish();
        let mut document = Document::from(table);
        (0..32).for_each(|_| document.heading("event", []));
        let mut references = References::default();
        let blocks = of(document, "ibs", &mut references).unwrap();
        let (columns, last) = (&blocks[0]["columns"], &blocks[31]);
        let each = |member: &str| Json::from_iter((0..3).map(|at| columns[at][member].clone()));
        assert_eq!(each("kind"), json!(["count", "text", "text"]));
        let function = columns[2]["references"][7].as_u64().unwrap() as usize;
        assert_eq!(references.json()[function], json!({ "kind": "function", "name": "n7" }));
        assert_eq!(columns[0]["cells"][1], "9007199254740992");
        assert!(blocks[0]["isCut"] == true && columns[0]["cells"][500].is_null());
        assert!(last["title"] == "And 2 more" && last["notes"][0] == "`skidless ibs` shows all.");
    }
}
