//! The tables of `report`.

mod tree;

pub use tree::{TreeShape, TreeStyle, TreeValue};

use std::io::{self, Write};

use skidless_analysis::table::{Query, Row, Table};
use skidless_engine::{Profile, Weight};
use skidless_findings::counted;

use crate::escape;
use crate::grid::{Cell, Format, Grid, TextLayout};

/// Choices that only text has.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextStyle {
    pub show_samples: bool,
    pub show_period: bool,
    /// Leave out titles and headings.
    pub quiet: bool,
    pub tree: TreeStyle,
    pub width: Option<usize>,
}

pub struct Report<'a> {
    pub profile: &'a Profile,
    pub query: &'a Query,
    pub tables: &'a [Table<'a>],
}

fn measures<'a>(weight: Weight, whole: Weight) -> [Cell<'a>; 3] {
    [
        Cell::count(weight.samples),
        Cell::count(weight.period),
        Cell::Percent(weight.percent_of(whole)),
    ]
}

fn values<'a>(row: &'a Row<'_>) -> impl Iterator<Item = Cell<'a>> {
    row.values.iter().map(Cell::of)
}

impl Report<'_> {
    pub fn write(&self, format: Format, style: &TextStyle, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => self.tables.iter().enumerate().try_for_each(|(index, table)| {
                out.write_all(if index > 0 { b"\n" } else { b"" })?;
                self.write_text(table, style, out)
            }),
            Format::Csv => self.grid().write(format, None, out),
            Format::Json => self.write_json(out),
        }
    }

    fn key_names(&self) -> impl Iterator<Item = &str> {
        self.query.keys.iter().map(|field| &*field.name)
    }

    fn rows(&self) -> impl Iterator<Item = (&Table<'_>, &Row<'_>)> {
        self.tables.iter().flat_map(|table| table.rows.iter().map(move |row| (table, row)))
    }

    fn grid(&self) -> Grid<'_> {
        let mut grid = Grid::new(
            ["event", "samples", "period", "percent"].into_iter().chain(self.key_names()),
        );
        for (table, row) in self.rows() {
            let event = [Cell::text(&table.section.name)].into_iter();
            grid.rows
                .push(event.chain(measures(row.total, table.whole)).chain(values(row)).collect());
        }
        grid
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut rows = self.rows();
        self.grid().write_json(out, |_, out| {
            let Some((table, row)) = rows.next() else { return Ok(()) };
            let own = ["self_samples", "self_period", "self_percent"]
                .iter()
                .zip(measures(row.own, table.whole));
            for (name, cell) in own.filter(|_| self.query.children) {
                write!(out, ",\"{name}\":")?;
                cell.write_json(out)?;
            }
            if self.query.tree.is_none() {
                return Ok(());
            }
            let mut nodes = Grid::new(["depth", "sym", "samples", "period", "percent"]);
            for node in &row.tree {
                let place =
                    [Cell::count(node.depth as u64), Cell::Value(self.profile.show(node.function))];
                nodes
                    .rows
                    .push(place.into_iter().chain(measures(node.weight, table.whole)).collect());
            }
            write!(out, ",\"call_tree\":")?;
            nodes.write(Format::Json, None, out)
        })
    }

    fn write_text(
        &self,
        table: &Table<'_>,
        style: &TextStyle,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let shown = [self.query.children, true, style.show_samples, style.show_period];
        let titles = self.text_titles(shown);
        let rows = table.rows.iter().map(|row| text_cells(row, table.whole, shown));
        let (layout, mut cells) = (TextLayout::of_rows(&titles, rows, style.width), Vec::new());
        if !style.quiet {
            let title = self.title(table);
            writeln!(out, "{}\n", escape::shorten(&title, style.width.unwrap_or(usize::MAX)))?;
            layout.write_heading(out)?;
        }
        for row in &table.rows {
            cells.clear();
            cells.extend(text_cells(row, table.whole, shown));
            layout.write_row(&cells, out)?;
            if !row.tree.is_empty() {
                tree::write(row, table.whole, style, self.profile, out)?;
                writeln!(out)?;
            }
        }
        Ok(())
    }

    /// The event and its totals, after a `#`.
    pub fn title(&self, table: &Table<'_>) -> String {
        let Weight { samples, period } = table.whole;
        if table.counts_branches {
            let event = escape::for_terminal(&table.section.name);
            return format!("# {event}: {}", counted(samples, "branch record"));
        }
        let is_clock =
            table.section.events.iter().all(|&id| self.profile.event(id).attr.is_timer());
        let total = match is_clock {
            true => format!("{:.3} s of CPU time", period as f64 / 1e9),
            false => format!("standing for {}", counted(period, "event")),
        };
        format!(
            "# {}: {}, {total}",
            escape::for_terminal(&table.section.name),
            counted(samples, "sample")
        )
    }

    fn text_titles(&self, shown: [bool; 4]) -> Vec<String> {
        let own = if self.query.children { "Self" } else { "Overhead" };
        let titles = only_shown(["Children", own, "Samples", "Period"], shown);
        titles.chain(self.key_names().map(title_of)).map(String::from).collect()
    }
}

fn only_shown<T>(columns: [T; 4], shown: [bool; 4]) -> impl Iterator<Item = T> {
    columns.into_iter().zip(shown).filter_map(|(column, shown)| shown.then_some(column))
}

fn text_cells<'r>(
    row: &'r Row<'_>,
    whole: Weight,
    shown: [bool; 4],
) -> impl Iterator<Item = Cell<'r>> {
    let [samples, period, own] = measures(row.own, whole);
    only_shown([Cell::Percent(row.total.percent_of(whole)), own, samples, period], shown)
        .chain(values(row))
}

/// perf's titles where they are familiar.
pub fn title_of(key: &str) -> &str {
    match key {
        "comm" => "Command",
        "dso" => "Shared Object",
        "sym" | "symbol" => "Symbol",
        "caller" => "Caller",
        "dso_from" => "Source Shared Object",
        "dso_to" => "Target Shared Object",
        "symbol_from" => "Source Symbol",
        "symbol_to" => "Target Symbol",
        "cycles" => "Basic Block Cycles",
        other => other,
    }
}
