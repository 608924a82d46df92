//! The tables of `diff`.

use std::io::{self, Write};

use skidless_analysis::diff::{Change, Comparison, Row, Table, Verdict};
use skidless_engine::{Field, Value};
use skidless_findings::counted;

use crate::escape;
use crate::grid::{Cell, Format, Grid, TextLayout};

const COLUMNS: &str = "event,row,before_samples,after_samples,before_period,after_period,change,\
                       noise,change_percent,percent_of_total,verdict";
const WITHIN_NOISE: &str = "~";
const USUAL_NOISE_ROWS: usize = 10;
const SHARE: &str = "Of total";
/// On a narrower terminal, names get the room of that column.
const WIDTH_FOR_SHARE: usize = 100;

pub struct Report<'a> {
    pub comparison: &'a Comparison<'a>,
    pub keys: &'a [Field],
    /// Rows under this percentage of both totals are left out. Without it, text has only the first
    /// few of the rows within the noise.
    pub least_percent: Option<f64>,
    /// Leave out the rows that only the later recording has.
    pub baseline_only: bool,
    /// Leave titles and headings out of text.
    pub quiet: bool,
    pub format: Format,
    pub width: Option<usize>,
}

/// Which recordings have samples of a row.
fn presence(change: &Change) -> &'static str {
    match (change.before.samples, change.after.samples) {
        (0, _) => "new",
        (_, 0) => "gone",
        _ => "both",
    }
}

/// What a table's periods are shown in, so that the larger total has a few digits.
#[derive(Clone, Copy)]
struct Unit {
    size: f64,
    name: &'static str,
}

impl Unit {
    fn of(table: &Table<'_>) -> Self {
        let largest = table.total.before.period.max(table.total.after.period) as f64;
        let units: &[(f64, &str)] = match table.is_time {
            true => &[(1e6, "ms of CPU time"), (1e9, "s of CPU time")],
            false => &[(1.0, "events"), (1e3, "thousands"), (1e6, "millions"), (1e9, "billions")],
        };
        let fitting = units.iter().find(|(size, _)| largest / size < 1e5);
        let &(size, name) = fitting.unwrap_or(&units[units.len() - 1]);
        Self { size, name }
    }

    fn figures(self, change: &Change, total: &Change) -> [String; 7] {
        let (Self { size, .. }, digits) = (self, usize::from(self.size > 1.0));
        let percent = |of| change.percent_of(of).map(|percent| format!("{percent:+.1}%"));
        let relative = percent(change.before).filter(|_| change.after.samples > 0);
        [
            format!("{:.digits$}", change.before.period as f64 / size),
            format!("{:.digits$}", change.after.period as f64 / size),
            format!("{:+.digits$}", change.difference() as f64 / size),
            format!("±{:.digits$}", change.noise / size),
            relative.unwrap_or_else(|| presence(change).replace("both", "-")),
            percent(total.before).unwrap_or_else(|| "-".into()),
            if change.verdict() == Verdict::Noise { WITHIN_NOISE } else { "" }.into(),
        ]
    }
}

impl Report<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.format != Format::Text {
            return self.grid().write(self.format, None, out);
        }
        for (index, table) in self.comparison.tables.iter().enumerate() {
            out.write_all(if index > 0 { b"\n" } else { b"" })?;
            if !self.quiet {
                self.write_title(table, out)?;
            }
            self.write_text(table, out)?;
        }
        Ok(())
    }

    /// The total, which has no row, and then the rows that are shown.
    fn changes<'t>(
        &self,
        table: &'t Table<'t>,
    ) -> impl Iterator<Item = (Option<&'t Row<'t>>, &'t Change)> {
        let is_shown = |Row { change, .. }: &&Row<'_>| {
            let before = change.before.percent_of(table.total.before);
            before.max(change.after.percent_of(table.total.after))
                >= self.least_percent.unwrap_or(0.0)
                && (change.before.samples > 0 || !self.baseline_only)
        };
        let rows = table.rows.iter().filter(is_shown).map(|row| (Some(row), &row.change));
        [(None, &table.total)].into_iter().chain(rows)
    }

    fn grid(&self) -> Grid<'_> {
        let mut grid = Grid::new(COLUMNS.split(',').chain(self.keys.iter().map(|key| &*key.name)));
        for table in &self.comparison.tables {
            for (row, change) in self.changes(table) {
                let Change { before, after, noise } = *change;
                let difference = change.difference().clamp(i64::MIN.into(), i64::MAX.into());
                let kind = row.map_or("total", |_| presence(change));
                let mut cells = vec![Cell::text(&table.sections[1].name), Cell::text(kind)];
                let counts = [before.samples, after.samples, before.period, after.period];
                cells.extend(counts.map(Cell::count));
                cells.extend([
                    Cell::Value(Value::Signed(difference as i64)),
                    Cell::count(noise as u64),
                ]);
                let percent = |of| change.percent_of(of).map_or(Cell::ABSENT, Cell::Percent);
                cells.extend([before, table.total.before].map(percent));
                cells.push(Cell::text(match change.verdict() {
                    Verdict::More => "more",
                    Verdict::Less => "less",
                    Verdict::Noise => "noise",
                }));
                cells.extend(row.into_iter().flat_map(|row| &row.values).map(Cell::of));
                cells.resize(grid.columns.len(), Cell::ABSENT);
                grid.rows.push(cells);
            }
        }
        grid
    }

    fn write_title(&self, table: &Table<'_>, out: &mut dyn Write) -> io::Result<()> {
        let sides = ["Before", "After"].into_iter().zip(self.comparison.sides).zip(&table.sections);
        for (((when, side), section), weight) in sides.zip([table.total.before, table.total.after])
        {
            let samples = counted(weight.samples, "sample");
            let line = format!("# {when}: {}, {samples} of {}", side.name(), section.name);
            writeln!(out, "{}", escape::for_terminal(&line))?;
        }
        let unit = Unit::of(table).name;
        writeln!(out, "# In {unit}; {WITHIN_NOISE} marks a change within the sampling noise\n")
    }

    fn write_text(&self, table: &Table<'_>, out: &mut dyn Write) -> io::Result<()> {
        let titles = ["Before", "After", "Change", "Noise", "Relative", SHARE, " "];
        let (unit, mut figures) = (Unit::of(table), vec![titles.map(String::from)]);
        let mut names = Grid::new(self.keys.iter().map(|key| &*key.name));
        let is_clear = |(row, change): &(Option<_>, &Change)| {
            row.is_none() || change.verdict() != Verdict::Noise
        };
        let usual = self.changes(table).take_while(is_clear).count() + USUAL_NOISE_ROWS;
        let mut changes = self.changes(table);
        for (row, change) in changes.by_ref().take(self.least_percent.map_or(usual, |_| usize::MAX))
        {
            figures.push(unit.figures(change, &table.total));
            let values = row.map(|row| row.values.iter().map(Cell::of).collect());
            names.rows.push(values.unwrap_or_else(|| vec![Cell::text("(total)")]));
        }
        let is_narrow = self.width.is_some_and(|width| width < WIDTH_FOR_SHARE);
        let columns = (0..titles.len()).filter(|&it| !is_narrow || titles[it] != SHARE);
        let widest = |column: usize| {
            figures.iter().map(|row: &[String; 7]| escape::width(&row[column])).max()
        };
        let columns =
            Vec::from_iter(columns.map(|column: usize| (column, widest(column).unwrap_or(0))));
        let used = columns.iter().map(|(_, width)| width + 2).sum::<usize>();
        let layout = TextLayout::new(&names, self.width.map(|width| width.saturating_sub(used)));
        for (index, row) in figures.iter().enumerate().skip(self.quiet.into()) {
            columns.iter().try_for_each(|&(it, width)| write!(out, "{:>width$}  ", row[it]))?;
            match index.checked_sub(1) {
                None => layout.write_heading(out),
                Some(index) => layout.write_row(&names.rows[index], out),
            }?;
        }
        match changes.count() {
            more @ 1.. if !self.quiet => {
                writeln!(out, "# and {more} more within the noise; --percent-limit 0 shows all")
            }
            _ => Ok(()),
        }
    }
}

/// Describes a row, or else the total, that failed `--fail-above`.
pub fn regression(table: &Table<'_>, row: Option<&Row<'_>>, change: Change) -> String {
    let (unit, total) = (Unit::of(table), &table.total);
    let [before, after, _, noise, _, of_total, _] = unit.figures(&change, total);
    let values = |row: &Row<'_>| Vec::from_iter(row.values.iter().map(Value::to_string)).join(" ");
    let size = match change.percent_of(total.before) {
        Some(_) => format!("{of_total} of the earlier total"),
        None => "the earlier recording has none of this event".into(),
    };
    let text = format!(
        "{} grew from {before} to {after} ({noise}; {}, in {}): {size}",
        row.map_or("the total".into(), values),
        table.sections[1].name,
        unit.name,
    );
    escape::for_terminal(&text).into_owned()
}
