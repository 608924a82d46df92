//! The report's tables, one event at a time, with call trees that fold.

mod bookmark;
mod draw;
mod outline;

use std::collections::BTreeSet;

use ratatui::crossterm::event::KeyCode;
use skidless_analysis::table::{Query, Row, Table};
use skidless_engine::{Profile, Value};
use skidless_findings::Finding;
use skidless_output::document::{Format, Layout};
use skidless_output::views::report::Report;

use crate::choice::{Choice, Settings};
use crate::console::Error;
use crate::screen::Hint;
use crate::scroll::{self, Scroll};
use outline::{Entry, Outline};

pub use bookmark::Bookmark;
pub use outline::Fold;

pub struct TableScreen<'p> {
    profile: &'p Profile,
    /// The names of the kernel and its modules.
    pub kernel: BTreeSet<&'p str>,
    query: Query,
    pub tables: Vec<Table<'p>>,
    /// Measured over all rows of the current event.
    layout: Layout,
    pub findings: Vec<Finding>,
    pub settings: Settings,
    event: usize,
    pub search: String,
    /// A row must have one of the values in each of these columns.
    zooms: Vec<(usize, Vec<String>)>,
    most_rows: usize,
    /// For the keys that only a live recording has.
    pub more_hints: Vec<Hint>,
    outline: Outline,
    scroll: Scroll,
}

impl<'p> TableScreen<'p> {
    pub fn count(profile: &'p Profile, choice: &Choice, settings: Settings) -> Result<Self, Error> {
        let question = choice.for_tables();
        let (tables, mut findings) = (settings.count)(&question, profile)?;
        let of_filter = |filter| skidless_analysis::findings::of_filter(profile, filter);
        findings.splice(..0, question.selection.filter.iter().flat_map(of_filter));
        let kernel = profile.binaries.iter().filter(|(_, info)| info.is_in_kernel());
        let zooms = choice.zooms.iter();
        let zooms = zooms.filter_map(|it| Some((choice.column_of(&it.field)?, it.values.clone())));
        let mut screen = Self {
            profile,
            kernel: kernel.map(|(_, info)| &*info.name).collect(),
            layout: Layout::default(),
            query: question.query,
            tables,
            findings,
            settings,
            event: 0,
            search: String::new(),
            zooms: zooms.collect(),
            most_rows: choice.most_rows.unwrap_or(usize::MAX),
            more_hints: Vec::new(),
            outline: Outline::default(),
            scroll: Scroll::default(),
        };
        screen.show_event(0);
        Ok(screen)
    }

    fn report(&self) -> Report<'_> {
        let Settings { show_samples, show_period, .. } = self.settings;
        let Self { profile, query, .. } = self;
        Report { profile, query, format: Format::Browser, show_samples, show_period }
    }

    fn measure(&mut self) {
        let all = self
            .table()
            .map(|it| self.report().table("", it.whole, it.section.is_latency, it.rows.iter()));
        self.layout = all.as_ref().map(Layout::measure).unwrap_or_default();
    }

    /// Shows the event that `earlier` showed, with its search.
    pub fn take_over_from(&mut self, earlier: &Self) {
        self.show_same(earlier.table().map(|table| &table.section.name), &earlier.search);
    }

    fn show_same(&mut self, name: Option<&String>, search: &str) {
        let same = self.tables.iter().position(|table| Some(&table.section.name) == name);
        self.search = search.to_owned();
        match same {
            Some(event @ 1..) => self.show_event(event),
            _ => self.choose_rows(),
        }
    }

    /// Moves to the row that `earlier` was on, or that names the function of the node it was on.
    pub fn follow_cursor_of(&mut self, earlier: &Self) -> bool {
        let Some((entry, row)) = earlier.entry().zip(earlier.row()) else { return false };
        let function = entry.node.map(|it| self.profile.show(row.tree[it as usize].function));
        let is_it = |other: &Row<'_>| match &function {
            Some(function) => other.values.contains(function),
            None => other.values == row.values,
        };
        let line = self.outline.rows.iter().position(|&it| is_it(&self.rows()[it as usize]));
        line.inspect(|&line| self.scroll.jump(line)).is_some()
    }

    pub fn table(&self) -> Option<&Table<'p>> {
        self.tables.get(self.event)
    }

    fn rows(&self) -> &[Row<'p>] {
        self.table().map_or(&[], |table| &table.rows)
    }

    fn entry(&self) -> Option<Entry> {
        self.outline.lines.get(self.scroll.cursor).copied()
    }

    /// The row that the cursor is on, or whose tree it is in.
    pub fn row(&self) -> Option<&Row<'p>> {
        self.rows().get(self.entry()?.row as usize)
    }

    /// The function of the node that the cursor is on.
    pub fn node_name(&self) -> Option<String> {
        let node = self.row()?.tree[self.entry()?.node? as usize];
        Some(self.profile.show(node.function).to_string())
    }

    pub fn show_event(&mut self, event: usize) {
        (self.event, self.outline) = (event, Outline::default());
        self.measure();
        self.choose_rows();
    }

    pub fn set_search(&mut self, search: String) {
        if std::mem::replace(&mut self.search, search) != self.search {
            let entry = self.entry().filter(|_| self.search.is_empty());
            self.choose_rows();
            entry.into_iter().for_each(|it| self.scroll.jump(self.outline.line_of(it)));
        }
    }

    fn choose_rows(&mut self) {
        let holds = |value: &Value<'_>, test: &dyn Fn(&str) -> bool| match value {
            Value::Text(text) => test(text),
            number => test(&number.to_string()),
        };
        // Formatting a million numbers takes longer than a keystroke should.
        let may_be_number =
            self.search.chars().all(|it| it.is_ascii_hexdigit() || "x-".contains(it));
        let is_found = |value: &Value<'_>| {
            (may_be_number || matches!(value, Value::Text(_)))
                && holds(value, &|text| scroll::contains(text, &self.search))
        };
        let is_zoomed = |row: &Row<'_>, (column, values): &(usize, Vec<String>)| {
            holds(&row.values[*column], &|text| values.iter().any(|value| value == text))
        };
        let rows = (0..).zip(self.rows()).filter(|(_, row)| {
            (self.search.is_empty() || row.values.iter().any(is_found))
                && self.zooms.iter().all(|zoom| is_zoomed(row, zoom))
        });
        let rows = rows.map(|(index, _)| index).take(self.most_rows).collect();
        self.outline.show(rows);
        self.scroll.put_on_top(0);
    }

    /// Whether what the cursor is on is open. `None` if nothing is below it.
    pub fn is_open(&self) -> Option<bool> {
        self.outline.is_open(self.entry()?, self.rows())
    }

    /// Folds what the cursor is on.
    pub fn fold(&mut self, fold: Fold) {
        let before = self.outline.lines.len();
        self.fold_entries(Vec::from_iter(self.entry()), fold);
        self.scroll.reveal(self.outline.lines.len().saturating_sub(before));
    }

    fn fold_entries(&mut self, entries: Vec<Entry>, fold: Fold) {
        let Some((cursor, table)) = self.entry().zip(self.tables.get(self.event)) else { return };
        self.outline.fold(entries, fold, &table.rows);
        self.scroll.cursor = self.outline.line_of(cursor);
    }

    fn fold_all(&mut self, fold: Fold) {
        let rows =
            self.outline.rows.iter().filter(|&&it| !self.rows()[it as usize].tree.is_empty());
        self.fold_entries(rows.map(|&row| Entry { row, node: None }).collect(), fold);
        self.scroll.jump(self.scroll.cursor);
    }

    /// Goes to the fork or the row that the cursor's node hangs from.
    fn climb(&mut self, entry: Entry) {
        let link_of = |node| self.outline.link(entry.row, node);
        let mut above = std::iter::successors(entry.node, |&node| link_of(node).parent).skip(1);
        let node = above.find(|&node| !link_of(node).continues);
        self.scroll.cursor = self.outline.line_of(Entry { node, ..entry });
    }

    /// `false` if the key needs more than these tables.
    pub fn take(&mut self, key: KeyCode) -> bool {
        let (events, is_open) = (self.tables.len(), self.is_open());
        let node = self.entry().filter(|entry| entry.node.is_some());
        match (key, is_open, node) {
            (KeyCode::Tab, ..) if events > 1 => self.show_event((self.event + 1) % events),
            (KeyCode::BackTab, ..) if events > 1 => {
                self.show_event((self.event + events - 1) % events);
            }
            (KeyCode::Char('+') | KeyCode::Right, Some(false), _) => self.fold(Fold::Open),
            (KeyCode::Char('e'), Some(false), _) => self.fold(Fold::OpenAll),
            (KeyCode::Char('+' | '-' | 'e') | KeyCode::Left, Some(true), _) => {
                self.fold(Fold::Close)
            }
            (KeyCode::Right, Some(true), _) => self.scroll.cursor += 1,
            (KeyCode::Char('-') | KeyCode::Left, _, Some(entry)) => self.climb(entry),
            (KeyCode::Char('+' | 'e') | KeyCode::Right, _, Some(_)) => {}
            (KeyCode::Char('c'), ..) => {
                let row = self.entry().map(|entry| Entry { node: None, ..entry });
                self.fold_entries(Vec::from_iter(row), Fold::Close);
            }
            (KeyCode::Char('E'), ..) => self.fold_all(Fold::OpenAll),
            (KeyCode::Char('C'), ..) => self.fold_all(Fold::Close),
            (KeyCode::Char('H'), ..) => self.settings.quiet ^= true,
            (KeyCode::Char(key @ ('n' | 'p')), ..) => {
                self.settings.show_samples ^= key == 'n';
                self.settings.show_period ^= key == 'p';
                self.measure();
            }
            (KeyCode::Char('-') | KeyCode::Left, ..) => {}
            _ => return self.scroll.follow(key, self.outline.lines.len()),
        }
        true
    }
}
