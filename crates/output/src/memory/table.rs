//! The table of `mem report`. Rows are written as they come, since there may be millions.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::panic::resume_unwind;
use std::thread::Builder;

use skidless_analysis::memory::table::{Measures, Row, Rows, Section, Table, is_by_period};
use skidless_engine::{Field, Profile};

use crate::escape;
use crate::grid::{Cell, Format, Grid, TextLayout, write_csv_row};

/// Text has its columns measured, and its heading repeated, for this many rows at a time.
const PAGE: usize = 4096;
/// Merging cannot keep more threads busy.
const MOST_PAGES: usize = 4;
const LATENCY_COLUMNS: [&str; 6] =
    ["weight_total", "weight_mean", "weight_p50", "weight_p90", "weight_p99", "weight_max"];
const PERCENTILE_TITLES: [&str; 4] = ["p50", "p90", "p99", "max"];

pub struct Report<'a> {
    pub profile: &'a Profile,
    pub keys: &'a [Field],
    pub format: Format,
    /// Rows under this percentage are left out.
    pub least_percent: f64,
    /// Leave titles and headings out of text.
    pub quiet: bool,
    pub width: Option<usize>,
}

fn if_timed<'a>(measures: &Measures, cycles: u64) -> Cell<'a> {
    if measures.latencies.samples > 0 { Cell::count(cycles) } else { Cell::ABSENT }
}

fn percentiles<'a>(measures: &Measures) -> [Cell<'a>; 4] {
    measures.latencies.percentiles.map(|cycles| if_timed(measures, cycles))
}

impl<'a> Report<'a> {
    pub fn write(&self, mut table: Table, out: &mut dyn Write) -> io::Result<()> {
        match self.format {
            Format::Text => {}
            Format::Csv => write_csv_row(self.columns().map(Cell::text), out)?,
            Format::Json => write!(out, "[")?,
        }
        let mut is_first = true;
        for (index, section) in table.sections.iter().enumerate() {
            if self.format == Format::Text && !self.quiet {
                write!(out, "{}{}", if index == 0 { "" } else { "\n" }, self.title(section))?;
            }
            self.write_pages(&mut table.rows, section, &mut is_first, out)?;
        }
        out.write_all(if self.format == Format::Json { b"\n]\n" } else { b"" })
    }

    fn columns(&self) -> impl Iterator<Item = &'a str> {
        let keys = self.keys.iter().map(|key| &*key.name);
        ["event", "samples", "period", "percent"].into_iter().chain(keys).chain(LATENCY_COLUMNS)
    }

    /// Other threads format the pages while this one merges the next.
    fn write_pages(
        &self,
        rows: &mut Rows,
        section: &Section,
        is_first: &mut bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        std::thread::scope(|scope| {
            let mut formatting = VecDeque::new();
            loop {
                let page = self.next_page(rows, section)?;
                let is_over = page.is_empty();
                if !is_over {
                    let is_first = std::mem::take(is_first);
                    let format = move || self.format_page(&page, section, is_first);
                    formatting.push_back(Builder::new().spawn_scoped(scope, format)?);
                }
                let jobs = self.profile.options.jobs.get();
                let most = if is_over || jobs == 1 { 0 } else { jobs.min(MOST_PAGES) };
                for thread in formatting.drain(..formatting.len().saturating_sub(most)) {
                    out.write_all(&thread.join().unwrap_or_else(|it| resume_unwind(it))?)?;
                }
                if is_over {
                    return Ok(());
                }
            }
        })
    }

    fn format_page(&self, page: &[Row], section: &Section, is_first: bool) -> io::Result<Vec<u8>> {
        let mut out = Vec::with_capacity(page.len() * 192);
        let mut rows = page.iter().map(|row| self.cells(row, section));
        match self.format {
            Format::Text => self.write_text(page, section, &mut out)?,
            Format::Csv => rows.try_for_each(|cells| write_csv_row(cells, &mut out))?,
            Format::Json => {
                let members = Vec::from_iter(self.columns().map(escape::for_json));
                rows.enumerate().try_for_each(|(index, cells)| {
                    write_object(members.iter().zip(cells), is_first && index == 0, &mut out)
                })?;
            }
        }
        Ok(out)
    }

    fn next_page(&self, rows: &mut Rows, section: &Section) -> io::Result<Vec<Row>> {
        let is_shown = |row: &Row| row.measures.percent_of(&section.whole) >= self.least_percent;
        let rest = std::iter::from_fn(|| rows.next_of(section).transpose());
        let shown = rest.filter(|row| row.as_ref().map_or(true, is_shown)).take(PAGE);
        shown.collect::<Result<_, _>>().map_err(io::Error::other)
    }

    fn values(&self, row: &Row) -> impl Iterator<Item = Cell<'a>> {
        row.keys.iter().map(|&key| Cell::Value(self.profile.show(key)))
    }

    fn cells(&self, row: &Row, section: &Section) -> impl Iterator<Item = Cell<'a>> {
        let measures = &row.measures;
        let counts = [
            Cell::text(&self.profile.event(section.event).name),
            Cell::count(measures.weight.samples),
            Cell::count(measures.weight.period),
            Cell::Percent(measures.percent_of(&section.whole)),
        ];
        let mean = measures.latencies.mean().map_or(Cell::ABSENT, Cell::Decimal);
        let sums = [if_timed(measures, measures.latencies.total), mean];
        counts.into_iter().chain(self.values(row)).chain(sums).chain(percentiles(measures))
    }

    fn title(&self, Section { event, whole, .. }: &Section) -> String {
        let name = escape::for_terminal(&self.profile.event(*event).name);
        let [p50, p90, p99, most] = whole.latencies.percentiles;
        let basis = if is_by_period(self.profile, *event) { "period" } else { "samples" };
        let latency = whole.latencies.mean().map_or(format!("No latencies, so overhead is by {basis}"), |mean| {
            format!("Cycles: mean {mean:.1}, p50 {p50}, p90 {p90}, p99 {p99}, max {most}; overhead is by cycles")
        });
        format!("# {name}: {}\n# {latency}\n", super::accesses(whole.weight.samples))
    }

    /// Leaves out the columns that the event has nothing for.
    fn write_text(&self, page: &[Row], section: &Section, out: &mut dyn Write) -> io::Result<()> {
        let timed = if section.whole.latencies.samples > 0 { PERCENTILE_TITLES.len() } else { 0 };
        let keys = self.keys.iter().zip(&section.has_values).filter(|(_, shown)| **shown);
        let titles = ["Overhead", "Samples"].iter().chain(&PERCENTILE_TITLES[..timed]).copied();
        let mut grid = Grid::new(titles.chain(keys.map(|(key, _)| title_of(&key.name))));
        for row in page {
            let mut cells = Vec::with_capacity(grid.columns.len());
            cells.push(Cell::Percent(row.measures.percent_of(&section.whole)));
            cells.push(Cell::count(row.measures.weight.samples));
            cells.extend(percentiles(&row.measures).into_iter().take(timed));
            let values = self.values(row).zip(&section.has_values);
            cells.extend(values.filter_map(|(cell, shown)| shown.then_some(cell)));
            grid.rows.push(cells);
        }
        let layout = TextLayout::new(&grid, self.width);
        if !self.quiet {
            writeln!(out)?;
            layout.write_heading(out)?;
        }
        grid.rows.iter().try_for_each(|row| layout.write_row(row, out))
    }
}

fn write_object<'a>(
    members: impl Iterator<Item = (&'a String, Cell<'a>)>,
    is_first: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    out.write_all(if is_first { b"\n" } else { b",\n" })?;
    for (index, (name, cell)) in members.enumerate() {
        write!(out, "{}{name}:", if index == 0 { "{" } else { "," })?;
        cell.write_json(out)?;
    }
    out.write_all(b"}")
}

fn title_of(key: &str) -> &str {
    match key {
        "comm" => "Command",
        "sym" | "symbol" => "Symbol",
        "dso" => "Shared Object",
        "mem" => "Memory",
        "symbol_daddr" => "Data Symbol",
        "dso_daddr" => "Data Object",
        "snoop" => "Snoop",
        "tlb" => "TLB",
        "locked" => "Locked",
        "blocked" => "Blocked",
        other => other,
    }
}
