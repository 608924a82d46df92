//! The titles and widths of a table's columns.

use skidless_analysis::table::{Query, Table};
use skidless_engine::{Kind, Profile, Value};
use skidless_output::escape;
use skidless_output::grid::Format;
use skidless_output::report::{Report, TextStyle};

pub const GAP: usize = 2;
const NARROWEST: usize = 6;
/// A function's name gets this many times the room of any other.
const FUNCTION_SHARE: usize = 3;

pub struct Column {
    pub title: String,
    pub is_text: bool,
    pub is_function: bool,
    widest: usize,
}

pub struct Columns {
    /// The event and its totals.
    pub title: String,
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
        // The printed report has the wording, in its first and last line if there are no rows.
        let Table { whole, counts_branches, .. } = *table;
        let bare = Table { section: table.section.clone(), whole, rows: vec![], counts_branches };
        let (report, mut text) = (Report { profile, query, tables: &[bare] }, Vec::new());
        let _ = report.write(Format::Text, &TextStyle::default(), &mut text);
        let text = String::from_utf8_lossy(&text);
        let (title, heading) = text.trim().split_once("\n\n").unwrap_or_default();
        let titles = heading.split("  ").skip(1 + usize::from(query.children));
        let keys = query.keys.iter().zip(titles).enumerate().map(|(index, (field, title))| {
            let widths = table.rows.iter().map(|row| width_of(&row.values[index]));
            Column {
                title: title.into(),
                is_text: field.kind == Kind::Text,
                is_function: field.name.starts_with("sym") || field.name == "caller",
                widest: widths.fold(escape::width(title), usize::max),
            }
        });
        Self { title: title.trim_start_matches("# ").into(), keys: keys.collect() }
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
