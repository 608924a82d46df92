//! Any table, as text, CSV or JSON.

use std::borrow::{Borrow, Cow};
use std::io::{self, Write};

use skidless_engine::Value;

use crate::escape;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Value(Value<'a>),
    Percent(f64),
    Decimal(f64),
}

impl<'a> Cell<'a> {
    pub const ABSENT: Self = Self::Value(Value::Absent);

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Value(Value::Text(text.into()))
    }

    pub fn of(value: &'a Value<'_>) -> Self {
        match value {
            Value::Text(text) => Self::text(&**text),
            number => Self::Value(number.clone()),
        }
    }

    pub fn count(count: u64) -> Self {
        Self::Value(Value::Unsigned(count))
    }

    fn is_text(&self) -> bool {
        matches!(self, Self::Value(Value::Text(_)))
    }

    /// `digits` is room for a count, of which a long table has millions.
    #[inline]
    fn for_terminal<'s>(&'s self, digits: &'s mut itoa::Buffer) -> Cow<'s, str> {
        match self {
            Self::Value(Value::Absent) => "-".into(),
            Self::Value(Value::Unsigned(count)) => digits.format(*count).into(),
            Self::Value(Value::Text(text)) => escape::for_terminal(text),
            Self::Value(number) => number.to_string().into(),
            // A long report is nearly all such rows, and formatting a float is slow.
            Self::Percent(0.0..0.005) => "0.00%".into(),
            Self::Percent(percent) => format!("{percent:.2}%").into(),
            Self::Decimal(number) => format!("{number:.1}").into(),
        }
    }

    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Value(Value::Text(text)) => out.write_all(escape::for_csv(text).as_bytes()),
            Self::Value(number) => write!(out, "{number}"),
            Self::Percent(number) | Self::Decimal(number) => write!(out, "{number:.2}"),
        }
    }

    /// Addresses are strings, because many readers lose the low bits of a large number.
    pub(crate) fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Value(Value::Absent) => write!(out, "null"),
            Self::Value(Value::Text(text)) => out.write_all(escape::for_json(text).as_bytes()),
            Self::Value(address @ Value::Address(_)) => write!(out, "\"{address}\""),
            Self::Value(number) => write!(out, "{number}"),
            Self::Percent(number) | Self::Decimal(number) if number.is_finite() => {
                write!(out, "{number:.2}")
            }
            _ => write!(out, "null"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Grid<'a> {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell<'a>>>,
}

impl<'a> Grid<'a> {
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// JSON is an array with an object for each row. Text is made to fit `width`, if one is given.
    pub fn write(
        &self,
        format: Format,
        width: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match format {
            Format::Text => {
                let layout = TextLayout::new(self, width);
                layout.write_heading(out)?;
                self.rows.iter().try_for_each(|row| layout.write_row(row, out))
            }
            Format::Csv => {
                write_csv_row(self.columns.iter().map(Cell::text), out)?;
                self.rows.iter().try_for_each(|row| write_csv_row(row.iter().cloned(), out))
            }
            Format::Json => self.write_json(out, |_, _| Ok(())),
        }
    }

    /// `more` may add members, each after a comma, to the object of the row with that index.
    pub(crate) fn write_json(
        &self,
        out: &mut dyn Write,
        mut more: impl FnMut(usize, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let names: Vec<String> = self.columns.iter().map(|name| escape::for_json(name)).collect();
        write!(out, "[")?;
        for (index, row) in self.rows.iter().enumerate() {
            write!(out, "{}\n{{", if index > 0 { "," } else { "" })?;
            for (column, (name, cell)) in names.iter().zip(row).enumerate() {
                write!(out, "{}{name}:", if column > 0 { "," } else { "" })?;
                cell.write_json(out)?;
            }
            more(index, out)?;
            write!(out, "}}")?;
        }
        writeln!(out, "\n]")
    }
}

pub(crate) fn write_csv_row<'a>(
    cells: impl Iterator<Item = Cell<'a>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (column, cell) in cells.enumerate() {
        out.write_all(if column > 0 { b"," } else { b"" })?;
        cell.write_csv(out)?;
    }
    out.write_all(b"\n")
}

const GAP: usize = 2;
/// Below this a shortened name says nothing.
const NARROWEST_TEXT: usize = 8;
/// One long name does not push all other rows apart. It runs over instead.
const WIDEST_PADDING: usize = 60;

struct TextColumn<'g> {
    name: &'g str,
    width: usize,
    is_text: bool,
}

/// Numbers go right and names left. Only names are ever shortened.
pub(crate) struct TextLayout<'g> {
    columns: Vec<TextColumn<'g>>,
    shortens: bool,
}

impl<'g> TextLayout<'g> {
    pub fn new(grid: &'g Grid<'_>, width: Option<usize>) -> Self {
        Self::of_rows(&grid.columns, &grid.rows, width)
    }

    /// For rows that are too many to keep as cells.
    pub fn of_rows<'c>(
        names: &'g [String],
        rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Borrow<Cell<'c>>>>,
        width: Option<usize>,
    ) -> Self {
        let heading =
            |name: &'g String| TextColumn { name, width: escape::width(name), is_text: false };
        let mut columns: Vec<TextColumn> = names.iter().map(heading).collect();
        for (column, cell) in rows.into_iter().flat_map(|row| row.into_iter().enumerate()) {
            let cell = cell.borrow();
            if width.is_none() && columns[column].is_text && columns[column].width >= WIDEST_PADDING
            {
                continue;
            }
            let needed = match cell {
                Cell::Percent(..=100.0) => "100.00%".len(),
                Cell::Value(Value::Unsigned(count)) => {
                    count.checked_ilog10().unwrap_or(0) as usize + 1
                }
                Cell::Value(Value::Text(text)) if escape::is_plain(text) => text.len(),
                _ => escape::width(&cell.for_terminal(&mut itoa::Buffer::new())),
            };
            columns[column].width = columns[column].width.max(needed);
            columns[column].is_text |= cell.is_text();
        }
        let total = |columns: &[TextColumn], cap: usize| -> usize {
            let capped = |it: &TextColumn| if it.is_text { it.width.min(cap) } else { it.width };
            columns.iter().map(|column| capped(column) + GAP).sum::<usize>().saturating_sub(GAP)
        };
        let cap = width.map_or(WIDEST_PADDING, |width| {
            let fitting =
                (NARROWEST_TEXT..=width.min(4096)).rev().find(|&cap| total(&columns, cap) <= width);
            fitting.unwrap_or(NARROWEST_TEXT)
        });
        columns.iter_mut().filter(|it| it.is_text).for_each(|it| it.width = it.width.min(cap));
        Self { columns, shortens: width.is_some() }
    }

    pub fn width(&self) -> usize {
        self.columns.iter().map(|column| column.width + GAP).sum::<usize>().saturating_sub(GAP)
    }

    pub fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_row(&Vec::from_iter(self.columns.iter().map(|it| Cell::text(it.name))), out)
    }

    pub fn write_row(&self, row: &[Cell<'_>], out: &mut dyn Write) -> io::Result<()> {
        let (mut line, mut blanks) = (String::with_capacity(256), 0);
        let mut digits = itoa::Buffer::new();
        for (column, cell) in self.columns.iter().zip(row) {
            let mut place = |text: &str, width: usize| {
                let padding = column.width.saturating_sub(width);
                let (before, after) = if column.is_text { (0, padding) } else { (padding, 0) };
                pad(&mut line, blanks + before);
                line.push_str(text);
                blanks = after + GAP;
            };
            let room = if self.shortens { column.width } else { usize::MAX };
            match cell {
                Cell::Value(Value::Text(text)) if text.len() <= room && escape::is_plain(text) => {
                    place(text, text.len());
                }
                _ if column.is_text => {
                    let text = cell.for_terminal(&mut digits);
                    let text = escape::shorten(&text, room);
                    place(&text, escape::width(&text));
                }
                _ => {
                    let number = cell.for_terminal(&mut digits);
                    place(&number, escape::width(&number));
                }
            }
        }
        line.push('\n');
        out.write_all(line.as_bytes())
    }
}

fn pad(line: &mut String, mut blanks: usize) {
    const BLANKS: &str = "                                ";
    while blanks > 0 {
        let some = blanks.min(BLANKS.len());
        line.push_str(&BLANKS[..some]);
        blanks -= some;
    }
}
