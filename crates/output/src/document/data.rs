//! Tables as CSV and JSON. Rows are written here, and not by `csv` or `serde_json`, because text
//! must not become a formula or a terminal's command, and numbers have a fixed precision.

use std::io::{self, Write};

use skidless_engine::Value;

use super::block::Block;
use super::table::{Cell, Format, Table};
use crate::escape;

fn tables<'b, 'a>(blocks: &'b [Block<'a>]) -> impl Iterator<Item = &'b Table<'a>> {
    blocks.iter().filter_map(|block| match block {
        Block::Table(table) => Some(table),
        _ => None,
    })
}

pub(super) fn write_csv_header(blocks: &[Block<'_>], out: &mut dyn Write) -> io::Result<()> {
    let columns = tables(blocks).take(1).flat_map(|table| &table.columns);
    writeln!(out, "{}", Vec::from_iter(columns.map(|it| escape::for_csv(&it.heading))).join(","))
}

/// `has_started` says whether a row came before these. Returns the same for the next rows.
pub(super) fn write_rows(
    blocks: &[Block<'_>],
    format: Format,
    has_started: bool,
    out: &mut dyn Write,
) -> io::Result<bool> {
    tables(blocks).try_fold(has_started, |has_started, table| {
        write_table(table, format, has_started, out).map(|()| has_started || table.rows() > 0)
    })
}

/// An object with a member for each fact and for each table.
pub(super) fn write_object(
    facts: &Table<'_>,
    blocks: &[Block<'_>],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut object = Vec::new();
    write_row(facts, 0, &prefixes(facts, Format::Json), Format::Json, &mut object)?;
    out.write_all(&object)?;
    for table in tables(blocks) {
        write!(out, ",{}:", escape::for_json(&table.heading))?;
        write_array(table, out)?;
    }
    writeln!(out, "}}")
}

fn write_array(table: &Table<'_>, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"[")?;
    write_table(table, Format::Json, false, out)?;
    out.write_all(b"\n]\n")
}

/// What comes before each column's cell.
fn prefixes(table: &Table<'_>, format: Format) -> Vec<String> {
    let prefixes = table.columns.iter().enumerate().map(|(index, column)| match (format, index) {
        (Format::Json, 0) => format!("{{{}:", escape::for_json(&column.heading)),
        (Format::Json, _) => format!(",{}:", escape::for_json(&column.heading)),
        _ => if index == 0 { "" } else { "," }.into(),
    });
    prefixes.collect()
}

fn write_table(
    table: &Table<'_>,
    format: Format,
    has_started: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (prefixes, mut line) = (prefixes(table, format), Vec::new());
    (0..table.rows()).try_for_each(|row| {
        line.clear();
        if format == Format::Json {
            line.extend(if has_started || row > 0 { ",\n" } else { "\n" }.as_bytes());
        }
        write_row(table, row, &prefixes, format, &mut line)?;
        line.push(if format == Format::Json { b'}' } else { b'\n' });
        out.write_all(&line)
    })
}

fn write_row(
    table: &Table<'_>,
    row: usize,
    prefixes: &[String],
    format: Format,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    for (prefix, column) in prefixes.iter().zip(&table.columns) {
        out.extend(prefix.as_bytes());
        write_cell(&column.cells[row], format == Format::Json, out)?;
    }
    Ok(())
}

fn write_cell(cell: &Cell<'_>, is_json: bool, out: &mut Vec<u8>) -> io::Result<()> {
    let text = |text: &str, out: &mut Vec<u8>| match is_json {
        true => out.write_all(escape::for_json(text).as_bytes()),
        false => out.write_all(escape::for_csv(text).as_bytes()),
    };
    match cell {
        Cell::Value(Value::Text(name)) => text(name, out),
        Cell::Figure(figure) => text(figure, out),
        Cell::Value(Value::Unsigned(count)) => {
            out.write_all(itoa::Buffer::new().format(*count).as_bytes())
        }
        // As a string, because many readers lose the low bits of a large number.
        Cell::Value(address @ Value::Address(_)) if is_json => write!(out, "\"{address}\""),
        Cell::Value(number) if !cell.is_absent() => write!(out, "{number}"),
        Cell::Percent(number) | Cell::Decimal(number) if number.is_finite() => {
            write!(out, "{number:.2}")
        }
        Cell::Estimate(estimate) => write!(out, "{:.2}", estimate.mean),
        Cell::Flag(flag) => write!(out, "{flag}"),
        Cell::Rows(table) if is_json => write_array(table, out),
        _ => out.write_all(if is_json { b"null" } else { b"" }),
    }
}
