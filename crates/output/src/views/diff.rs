//! `diff`: how much each row changed between two recordings.

use skidless_analysis::diff::{Change, Comparison, Computation, Row, Table, Verdict};
use skidless_engine::{Field, Value};
use skidless_findings::counted;

use crate::document::{self, Block, Cell, Document, Format};
use crate::escape;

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
    /// A further column, by which the rows are then sorted.
    pub computation: Option<Computation>,
    pub format: Format,
    pub width: Option<usize>,
}

/// A row's change, or the total's, with its table.
type Entry<'a> = (&'a Table<'a>, Option<&'a Row<'a>>, &'a Change);

/// Which recordings have samples of a row.
fn presence(change: &Change) -> &'static str {
    match (change.before.samples, change.after.samples) {
        (0, _) => "new",
        (_, 0) => "gone",
        _ => "both",
    }
}

/// The column's name in CSV and JSON, and its title.
fn names(computation: Computation) -> (&'static str, &'static str) {
    match computation {
        Computation::Delta | Computation::AbsoluteDelta => ("delta", "Delta"),
        Computation::Ratio => ("ratio", "Ratio"),
        Computation::Weighted(_) => ("wdiff", "Weighted diff"),
    }
}

/// What a table's periods are shown in, so that the larger total has a few digits.
#[derive(Clone, Copy)]
struct Unit {
    size: f64,
    name: &'static str,
    kind_of_time: Option<&'static str>,
}

impl Unit {
    fn of(table: &Table<'_>) -> Self {
        let largest = table.total.before.period.max(table.total.after.period) as f64;
        let units: &[(f64, &str)] = match table.kind_of_time {
            Some(_) => &[(1e6, "ms"), (1e9, "s")],
            None if table.counts_bytes => &[(1.0, "bytes"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")],
            None => &[(1.0, "events"), (1e3, "thousands"), (1e6, "millions"), (1e9, "billions")],
        };
        let fitting = units.iter().find(|(size, _)| largest / size < 1e5);
        let &(size, name) = fitting.unwrap_or(&units[units.len() - 1]);
        Self { size, name, kind_of_time: table.kind_of_time }
    }

    fn described(self) -> String {
        self.kind_of_time.map_or(self.name.into(), |kind| format!("{} {kind}", self.name))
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

impl<'a> Report<'a> {
    pub fn document(&self) -> Document<'a> {
        let tables = self.comparison.tables.iter();
        if self.format.is_data() {
            return self.data(&Vec::from_iter(tables.flat_map(|it| self.entries(it)))).into();
        }
        let mut document = Document::default();
        for table in tables {
            let entries = Vec::from_iter(self.entries(table));
            let clear = entries[1..].iter().take_while(|it| it.2.verdict() != Verdict::Noise);
            let usual = entries.len().min(1 + clear.count() + USUAL_NOISE_ROWS);
            let shows_all = self.least_percent.is_some() || self.computation.is_some();
            let shown = if shows_all { entries.len() } else { usual };
            document.push(self.heading(table));
            document.push(self.figures(table, &entries[..shown]));
            if let more @ 1.. = entries.len() - shown {
                let note = format!("and {more} more within the noise; --percent-limit 0 shows all");
                document.heading("", [note]);
            }
        }
        document
    }

    /// The total, and then the rows that are shown.
    fn entries(&self, table: &'a Table<'a>) -> impl Iterator<Item = Entry<'a>> {
        let is_shown = |Row { change, .. }: &&Row<'_>| {
            let before = change.before.percent_of(table.total.before);
            before.max(change.after.percent_of(table.total.after))
                >= self.least_percent.unwrap_or(0.0)
                && (change.before.samples > 0 || !self.baseline_only)
        };
        let rows = table.rows.iter().filter(is_shown).map(move |it| (table, Some(it), &it.change));
        let mut rows = Vec::from_iter(rows);
        if let Some(computation) = self.computation {
            let rank = |entry: &Entry<'_>| computation.rank(entry.2, &table.total);
            rows.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        }
        [(table, None, &table.total)].into_iter().chain(rows)
    }

    fn data(&self, entries: &[Entry<'a>]) -> document::Table<'a> {
        document::Table::of(self.format, entries.iter().copied())
            .data("event", |(table, ..)| &*table.sections[1].name)
            .data("row", |(_, row, change)| row.map_or("total", |_| presence(change)))
            .data("before_samples", |(.., change)| change.before.samples)
            .data("after_samples", |(.., change)| change.after.samples)
            .data("before_period", |(.., change)| change.before.period)
            .data("after_period", |(.., change)| change.after.period)
            .data("change", |(.., change)| {
                Value::Signed(change.difference().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
            })
            .data("noise", |(.., change)| change.noise as u64)
            .data("change_percent", |(.., it)| it.percent_of(it.before).map(Cell::Percent))
            .data("percent_of_total", |(of, _, it)| {
                it.percent_of(of.total.before).map(Cell::Percent)
            })
            .data("verdict", |(.., change)| match change.verdict() {
                Verdict::More => "more",
                Verdict::Less => "less",
                Verdict::Noise => "noise",
            })
            .data(self.computation.map_or("", |it| names(it).0), |(table, _, change)| {
                self.computation?.of(change, &table.total)
            })
            .fields(self.keys, |(_, row, _), key| Some(&row?.values[key]))
            .finish()
    }

    fn heading(&self, table: &Table<'_>) -> Block<'a> {
        let weights = [table.total.before, table.total.after];
        let sides = ["Before", "After"].into_iter().enumerate().map(|(side, when)| {
            let (file, event) = (self.comparison.sides[side].name(), &table.sections[side].name);
            format!("{when}: {file}, {} of {event}", counted(weights[side].samples, "sample"))
        });
        let unit = Unit::of(table).described();
        let legend = format!("In {unit}; {WITHIN_NOISE} marks a change within the sampling noise");
        Block::Heading { title: String::new(), notes: sides.chain([legend]).collect() }
    }

    fn figures(&self, table: &Table<'_>, entries: &[Entry<'a>]) -> document::Table<'a> {
        let (unit, is_narrow) =
            (Unit::of(table), self.width.is_some_and(|it| it < WIDTH_FOR_SHARE));
        let rows = Vec::from_iter(entries.iter().map(|it| (it, unit.figures(it.2, &table.total))));
        let mut shown = document::Table::of(self.format, &rows);
        if let Some(computation) = self.computation {
            shown.shown(names(computation).1, |((.., change), _)| {
                computation.of(change, &table.total).map(|value| {
                    Cell::Figure(match computation {
                        Computation::Delta | Computation::AbsoluteDelta => format!("{value:+.2}%"),
                        Computation::Ratio => format!("{value:.6}"),
                        Computation::Weighted(_) => format!("{value:.0}"),
                    })
                })
            });
        }
        let titles = ["Before", "After", "Change", "Noise", "Relative", SHARE, " "].into_iter();
        for (index, title) in titles.enumerate().filter(|it| !is_narrow || it.1 != SHARE) {
            shown.shown(title, |(_, figures)| Cell::Figure(figures[index].clone()));
        }
        shown.fields(self.keys, |&(&(_, row, _), _), key| match (row, key) {
            (Some(row), _) => Cell::from(&row.values[key]),
            (None, 0) => "(total)".into(),
            (None, _) => Cell::Figure(String::new()),
        });
        shown.finish()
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
        unit.described(),
    );
    escape::for_terminal(&text).into_owned()
}
