//! The titles and widths of a table's columns.

use skidless_analysis::table::{Query, Table};
use skidless_engine::{Kind, Profile, Value};
use skidless_output::escape;
use skidless_output::report::{Report, title_of};

pub const GAP: usize = 2;
const NARROWEST: usize = 6;
/// A function's name gets this many times the room of any other.
const FUNCTION_SHARE: usize = 3;

pub struct Column {
    /// Its place among a row's values.
    pub key: usize,
    pub title: String,
    pub is_text: bool,
    pub is_function: bool,
    widest: usize,
}

pub struct Columns {
    pub event: String,
    /// What follows the event in the title.
    pub totals: String,
    /// Those that are empty in every row take no room, unless all are.
    pub keys: Vec<Column>,
}

fn width_of(value: &Value<'_>) -> usize {
    match value {
        Value::Text(text) => escape::width(&escape::for_terminal(text)),
        number => number.to_string().len(),
    }
}

impl Columns {
    pub fn of(table: &Table<'_>, query: &Query, profile: &Profile) -> Self {
        let title = Report { profile, query, tables: &[] }.title(table);
        let keys = query.keys.iter().enumerate().map(|(index, field)| {
            let title = title_of(&field.name);
            let widths = table.rows.iter().map(|row| width_of(&row.values[index]));
            Column {
                key: index,
                title: title.into(),
                is_text: field.kind == Kind::Text,
                is_function: field.name.starts_with("sym") || field.name == "caller",
                widest: widths.fold(escape::width(title), usize::max),
            }
        });
        let mut keys = Vec::from_iter(keys);
        let has_value =
            |it: &Column| table.rows.iter().any(|row| row.values[it.key] != Value::Absent);
        if keys.iter().any(has_value) {
            keys.retain(has_value);
        }
        let title = title.trim_start_matches("# ");
        let (event, totals) = title.split_at(title.rfind(": ").unwrap_or(title.len()));
        Self { event: event.into(), totals: totals.into(), keys }
    }

    /// Only names are ever shortened.
    pub fn widths(&self, room: usize) -> Vec<usize> {
        let capped = |cap: usize| {
            self.keys.iter().map(move |column| match column {
                Column { is_text: false, widest, .. } => *widest,
                Column { is_function: true, widest, .. } => (cap * FUNCTION_SHARE / 2).min(*widest),
                Column { widest, .. } => (cap / 2).max(NARROWEST).min(*widest),
            })
        };
        let fits = |&cap: &usize| capped(cap).map(|width| width + GAP).sum::<usize>() <= room + GAP;
        capped((NARROWEST..=2 * room).rev().find(fits).unwrap_or(NARROWEST)).collect()
    }
}
