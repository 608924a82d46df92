//! The flags that choose `report`'s columns, and how its rows are arranged.

use std::num::NonZeroU64;

use anyhow::ensure;
use skidless_analysis::table::Query;
use skidless_analysis::table::lines::{Column, Figure, Ranking};
use skidless_engine::{FIELDS, Field, Formats, Role, Scope};
use skidless_output::document::Format;
use skidless_output::views::arrangement::Arrangement;

use crate::failure::usage;
use crate::reading::{separator, sort_keys_with};
use crate::refusal;

/// perf's default.
const USUAL_QUANTUM: NonZeroU64 = NonZeroU64::new(100_000_000).unwrap();

#[derive(clap::Args)]
#[command(next_help_heading = "Columns")]
pub struct LayoutArgs {
    /// The fields to group by (`skidless list fields`); a leading + adds to the default [default: comm,dso,sym]
    #[arg(short, long, value_name = "KEYS")]
    pub sort: Option<String>,
    /// The columns, which also order the rows: overhead, overhead_children, sample, period or any field; a leading + adds to the default
    #[arg(short = 'F', long, value_name = "COLUMNS", conflicts_with_all = ["tui", "html"])]
    fields: Option<String>,
    /// Show each row's samples
    #[arg(short = 'n', long)]
    pub show_nr_samples: bool,
    /// Show each row's period
    #[arg(long)]
    pub show_total_period: bool,
    /// Give each sort key a level, with the sum of the rows below it
    #[arg(short = 'H', long, conflicts_with_all = ["tui", "html", "children"])]
    hierarchy: bool,
    /// Show the events of a group side by side, or all events if no group was recorded
    #[arg(long, overrides_with = "no_group", conflicts_with_all = ["tui", "html"])]
    group: bool,
    #[arg(long, hide = true)]
    no_group: bool,
    /// Sort by this event of the group, from 0; implies --group
    #[arg(long, value_name = "N", conflicts_with_all = ["tui", "html"])]
    group_sort_idx: Option<usize>,
    /// Put this between the columns, and do not pad them
    #[arg(short = 't', long, value_name = "TEXT", value_parser = separator, conflicts_with_all = ["tui", "html", "format"])]
    pub field_separator: Option<&'static str>,
    /// The length of the slices of the sort key `time`, in s, ms, us or ns [default: 100ms; 1ns in CSV and JSON]
    #[arg(long, value_name = "TIME", value_parser = quantum)]
    time_quantum: Option<NonZeroU64>,
    /// Show times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Add each function's address and each binary's path
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

fn quantum(text: &str) -> Result<NonZeroU64, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1), ("", 1)];
    let size = units.into_iter().find(|(name, _)| *name == unit.trim()).map(|(_, size)| size);
    let nanoseconds =
        number.parse::<u64>().ok().zip(size).and_then(|(it, size)| it.checked_mul(size));
    nanoseconds
        .and_then(NonZeroU64::new)
        .ok_or("give a whole number above 0 and a unit, as in 100ms")
}

fn figure(name: &str) -> Option<Figure> {
    match name {
        "overhead_children" => Some(Figure::Children),
        "overhead" => Some(Figure::Overhead),
        "sample" => Some(Figure::Samples),
        "period" => Some(Figure::Period),
        _ => None,
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.trim_start_matches('+').split([',', ' ']).filter(|name| !name.is_empty())
}

/// Where the field of this name, under any of its spellings, is among `keys`.
fn position(keys: &[Field], name: &str) -> Option<usize> {
    let is_meant = |field: &&Field| field.name == name || field.aliases.contains(&name);
    let spellings = FIELDS.iter().find(is_meant).map(|it| [&[&*it.name], it.aliases].concat());
    let spellings = spellings.unwrap_or_else(|| vec![name]);
    keys.iter().position(|key| spellings.contains(&&*key.name))
}

impl LayoutArgs {
    fn listed(&self) -> impl Iterator<Item = &str> {
        names(self.fields.as_deref().unwrap_or_default())
    }

    /// Whether `--fields` takes the place of the usual columns.
    fn replaces_columns(&self) -> bool {
        self.fields.as_ref().is_some_and(|list| !list.starts_with('+'))
    }

    fn joins_groups(&self) -> bool {
        self.group || self.group_sort_idx.is_some()
    }

    /// Whether the flags ask for what only printed text has.
    pub fn needs_text(&self) -> bool {
        self.fields.is_some()
            || self.hierarchy
            || self.joins_groups()
            || self.field_separator.is_some()
    }

    /// Whether samples count for their callers too, if the columns decide that.
    pub fn children(&self) -> Option<bool> {
        let is_listed = self.listed().any(|name| figure(name) == Some(Figure::Children));
        (is_listed || self.hierarchy || self.replaces_columns()).then_some(is_listed)
    }

    /// The fields that `--fields` names, and then the other sort keys.
    pub fn keys(
        &self,
        usual: &str,
        format: Format,
        formats: &Formats,
    ) -> anyhow::Result<Vec<Field>> {
        ensure!(
            !(self.hierarchy && format.is_data()),
            usage("CSV and JSON have a column for each key, and no sums; leave out --hierarchy")
        );
        ensure!(
            !(self.hierarchy && self.children() == Some(true)),
            usage("--hierarchy adds rows up, which overhead_children cannot be; drop one")
        );
        ensure!(
            self.fields.is_none() || self.listed().count() > 0,
            usage("--fields needs a column")
        );
        let sort_names = names(self.sort.as_deref().unwrap_or_default());
        let mut all_names = self
            .listed()
            .filter(|it| figure(it).is_none())
            .chain(sort_names)
            .filter(|it| formats.field(it).is_err());
        all_names.find_map(|name| refusal::of("report -s", name)).map_or(Ok(()), Err)?;

        let has_sort_keys = self.sort.is_some() || !self.replaces_columns();
        let mut keys = if has_sort_keys {
            sort_keys_with(self.sort.as_deref(), usual, formats)?
        } else {
            Vec::new()
        };
        for name in self.listed().filter(|name| figure(name).is_none()) {
            let field = formats.field(name).map_err(|it| usage(format!("--fields: {it}")))?;
            keys.extend(position(&keys, name).is_none().then_some(field));
        }
        ensure!(!(self.hierarchy && keys.is_empty()), usage("--hierarchy needs a key; add --sort"));
        let quantum = self.time_quantum.or((!format.is_data()).then_some(USUAL_QUANTUM));
        for (key, quantum) in keys.iter_mut().filter(|key| key.name == "time").zip(quantum) {
            *key = Field::time_slice(
                quantum,
                if self.ns || quantum.get() % 1000 != 0 { 9 } else { 6 },
            );
        }
        if self.verbose > 0 && !self.hierarchy {
            let is_binary = |key: &Field| key.role == Role::Binary && key.scope() == Scope::Frame;
            keys.extend(keys.iter().any(Field::is_function).then(Field::function_address));
            keys.extend(keys.iter().any(is_binary).then(Field::binary_path));
        }
        Ok(keys)
    }

    /// `None` if the rows stay as they were counted.
    pub fn arrangement(&self, query: &Query, format: Format) -> Option<Arrangement> {
        let joins_groups = self.joins_groups() && !format.is_data();
        if self.fields.is_none() && !self.hierarchy && !joins_groups {
            return None;
        }
        let column = |name| {
            figure(name).map(Column::Figure).or(position(&query.keys, name).map(Column::Key))
        };
        let usual = !self.replaces_columns();
        let figures = [
            (usual && query.children, Figure::Children),
            (usual, Figure::Overhead),
            (self.show_nr_samples, Figure::Samples),
            (self.show_total_period, Figure::Period),
        ];
        let figures =
            figures.into_iter().filter_map(|(is_shown, it)| is_shown.then_some(Column::Figure(it)));
        let (mut wanted, listed) = (Vec::from_iter(figures), self.listed().filter_map(column));
        match usual {
            true => wanted.extend(listed.filter(|it| matches!(it, Column::Figure(_)))),
            false => _ = wanted.splice(..0, listed),
        }
        let mut columns = Vec::new();
        for column in wanted.into_iter().chain((0..query.keys.len()).map(Column::Key)) {
            columns.extend((!columns.contains(&column)).then_some(column));
        }
        // As in perf, with columns of one's own the sort keys order the rows before the columns do.
        let first = names(self.sort.as_deref().filter(|_| !usual).unwrap_or_default());
        let first = first.filter_map(column).filter(|_| !self.hierarchy);
        let ranking = Ranking {
            columns: first.chain(columns.iter().copied()).collect(),
            first_table: self.group_sort_idx.unwrap_or(0),
        };
        Some(Arrangement {
            columns,
            ranking,
            is_hierarchy: self.hierarchy,
            joins_groups,
            joins_cells: self.field_separator.is_some(),
            least_percent: query.least_percent,
        })
    }
}
