//! The rows of an annotated function, and the ways to move among them.

use ratatui::crossterm::event::KeyCode;
use skidless_analysis::annotate::{Annotation, Detail, Line, Sampled, Sources};
use skidless_engine::{EventId, Profile};
use skidless_findings::Finding;

use crate::scroll::{self, Scroll};

/// More would leave no room for the code.
const MOST_EVENTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The source of the instructions that follow.
    Caption,
    Instruction,
    /// A source line with figures of its own.
    Source,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// An index into [`Listing::lines`].
    pub line: usize,
    pub part: Part,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Percent,
    Samples,
    Period,
}

pub struct Listing<'a> {
    pub profile: &'a Profile,
    pub sampled: &'a Sampled,
    pub annotation: Annotation<'a>,
    sources: Sources,
    pub findings: Vec<Finding>,
    /// Places in [`Sampled::events`]. The first decides which lines are hot.
    pub events: Vec<usize>,
    /// Shown instead of the annotation's own lines.
    by_source_line: Option<Vec<Line>>,
    shows_source: bool,
    pub figure: Figure,
    pub is_global: bool,
    pub rows: Vec<Row>,
    /// The rows that have samples, hottest first.
    pub hot: Vec<usize>,
    pub scroll: Scroll,
}

fn place(line: &Line) -> Option<(&str, u32)> {
    line.source.as_ref().map(|it| (&*it.file, it.line))
}

impl<'a> Listing<'a> {
    pub fn new(
        profile: &'a Profile,
        sampled: &'a Sampled,
        annotation: Annotation<'a>,
        sources: Sources,
        findings: Vec<Finding>,
        chosen: &[EventId],
    ) -> Self {
        let totals = &annotation.function.total;
        let mut events = Vec::from_iter((0..totals.len()).filter(|&it| totals[it].samples > 0));
        events.sort_by_key(|&event| !chosen.contains(&sampled.events[event]));
        events.truncate(MOST_EVENTS);
        let mut listing = Self {
            profile,
            sampled,
            annotation,
            sources,
            findings,
            events,
            by_source_line: None,
            shows_source: true,
            figure: Figure::Percent,
            is_global: false,
            rows: Vec::new(),
            hot: Vec::new(),
            scroll: Scroll::default(),
        };
        listing.lay_out();
        listing.go_to_hot(0);
        listing
    }

    pub fn lines(&self) -> &[Line] {
        self.by_source_line.as_ref().unwrap_or(&self.annotation.lines)
    }

    fn lay_out(&mut self) {
        let is_source =
            self.by_source_line.is_some() || self.annotation.detail == Detail::SourceLines;
        let (mut rows, mut current) = (Vec::new(), None);
        for (line, at) in self.lines().iter().map(place).enumerate() {
            let is_new = at.is_some() && std::mem::replace(&mut current, at) != at;
            let has_caption = is_new && self.shows_source && !is_source;
            rows.extend(has_caption.then_some(Row { line, part: Part::Caption }));
            rows.push(Row { line, part: if is_source { Part::Source } else { Part::Instruction } });
        }
        let hits = |row: usize| self.lines()[rows[row].line].hits[self.events[0]];
        let is_hot = |&row: &usize| rows[row].part != Part::Caption && hits(row).samples > 0;
        let mut hot = Vec::from_iter((0..rows.len()).filter(is_hot));
        hot.sort_by_key(|&row| std::cmp::Reverse(hits(row)));
        (self.rows, self.hot) = (rows, hot);
    }

    /// The row that has a line's figures.
    pub fn row_of(&self, line: usize) -> usize {
        self.rows.partition_point(|row| row.line <= line).saturating_sub(1)
    }

    fn instruction(&self) -> Option<&Line> {
        let row = self.rows.get(self.scroll.cursor).filter(|row| row.part == Part::Instruction)?;
        Some(&self.lines()[row.line])
    }

    /// The row that the cursor's instruction jumps to.
    pub fn jump_target(&self) -> Option<usize> {
        Some(self.row_of(self.instruction()?.jump?))
    }

    /// The function that the cursor's instruction names as its target.
    pub fn callee(&self) -> Option<String> {
        let (mnemonic, target) = self.instruction()?.instruction.as_ref()?.split_once(' ')?;
        let is_direct = ["call", "j"].iter().any(|it| mnemonic.starts_with(it))
            && !target.trim().starts_with(['*', '0']);
        let name = target.split("+0x").next().filter(|_| is_direct)?;
        Some(name.trim().trim_end_matches("@plt").into())
    }

    /// A line's place and its text.
    pub fn source(&self, line: &Line) -> (String, String) {
        let Some(source) = &line.source else { return ("no source line".into(), String::new()) };
        let text = self.sources.text(source).unwrap_or_default().replace('\t', "    ");
        let inlined = line
            .inlined_at
            .as_ref()
            .map(|it| format!("  (inlined at {})", self.annotation.spell(it)));
        (self.annotation.spell(source), text + &inlined.unwrap_or_default())
    }

    pub fn rank(&self) -> Option<usize> {
        self.hot.iter().position(|&row| row == self.scroll.cursor)
    }

    fn go_to_hot(&mut self, rank: usize) {
        self.scroll.jump(self.hot.get(rank % self.hot.len().max(1)).copied().unwrap_or(0));
    }

    /// To the hottest row of a `srcline`. That is a file and line, or else it stands for `address`.
    pub fn go_to_line(&mut self, srcline: &str, address: Option<u64>) {
        let line_of = |row: &usize| &self.lines()[self.rows[*row].line];
        let is_it = |row: &usize| {
            line_of(row).source.as_ref().is_some_and(|it| self.annotation.spell(it) == srcline)
        };
        let is_at = |row: &usize| address.is_some() && line_of(row).address == address;
        let hot = || self.hot.iter().copied();
        let row = hot().find(is_it).or_else(|| hot().find(is_at));
        if let Some(row) = row.or_else(|| (0..self.rows.len()).find(is_it)) {
            self.scroll.jump(row);
        }
    }

    fn toggle_source(&mut self) {
        let line = self.rows.get(self.scroll.cursor).map_or(0, |row| row.line);
        self.shows_source ^= true;
        self.lay_out();
        self.scroll.jump(self.row_of(line));
    }

    /// From a source line, it goes to that line's hottest instruction.
    fn toggle_lines(&mut self) {
        let current = self.rows.get(self.scroll.cursor).map(|row| self.lines()[row.line].clone());
        let sums = self.by_source_line.is_none().then(|| self.annotation.by_source_line());
        self.by_source_line = sums;
        self.lay_out();
        let line_of = |row: usize| &self.lines()[self.rows[row].line];
        let is_same = |&row: &usize| place(line_of(row)) == current.as_ref().and_then(place);
        self.go_to_hot(self.hot.iter().position(is_same).unwrap_or(0));
    }

    pub fn find(&mut self, text: &str) -> bool {
        let has_it = |row: usize| {
            let Row { line, part } = self.rows[row];
            let line = &self.lines()[line];
            let (label, rest) = match (part, line.address) {
                (Part::Instruction, Some(address)) => {
                    (format!("{address:x}"), line.instruction.clone().unwrap_or_default())
                }
                _ => self.source(line),
            };
            scroll::contains(&format!("{label}  {rest}"), text)
        };
        let found = scroll::next_line(self.scroll.cursor, self.rows.len(), has_it);
        found.inspect(|&row| self.scroll.jump(row)).is_some()
    }

    /// `false` if the key needs more than this listing.
    pub fn take(&mut self, key: KeyCode) -> bool {
        match (key, self.jump_target()) {
            (KeyCode::Char('H'), _) => self.go_to_hot(0),
            (KeyCode::Tab, _) => self.go_to_hot(self.rank().map_or(0, |rank| rank + 1)),
            (KeyCode::BackTab, _) => {
                self.go_to_hot(self.rank().map_or(0, |rank| rank + self.hot.len() - 1));
            }
            (KeyCode::Enter | KeyCode::Right, Some(target)) => self.scroll.jump(target),
            (KeyCode::Enter, None) if self.by_source_line.is_some() => self.toggle_lines(),
            (KeyCode::Char('l'), _) => self.toggle_lines(),
            (KeyCode::Char('s'), _) => self.toggle_source(),
            (KeyCode::Char('p'), _) => self.is_global ^= true,
            (KeyCode::Char('t'), _) => {
                self.figure = match self.figure {
                    Figure::Percent => Figure::Samples,
                    Figure::Samples => Figure::Period,
                    Figure::Period => Figure::Percent,
                }
            }
            _ => return self.scroll.follow(key, self.rows.len()),
        }
        true
    }
}
