//! Text that another command would print, to move about in.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use skidless_findings::Finding;
use skidless_output::escape;

use crate::console::{Console, Flow};
use crate::screen::{self, Hint, Screen, Surround};
use crate::scroll::{self, Scroll};
use crate::{prompt, theme};

const SIDEWAYS_STEP: u16 = 16;
const WIDEST: usize = 4096;
const NARROWEST_PROSE: usize = 20;

#[derive(Default)]
pub struct Pager {
    pub title: String,
    pub findings: Vec<Finding>,
    pub hints: Vec<Hint>,
    /// Already escaped. There may be millions of lines, so they share one allocation.
    text: String,
    lines: Vec<Range<usize>>,
    pub scroll: Scroll,
    left: u16,
    widest: u16,
    search: String,
}

/// A table's rows have two spaces between their columns, and must be scrolled instead.
fn with_prose_wrapped(text: &str, width: usize) -> String {
    let mut all = String::with_capacity(text.len());
    for line in text.lines() {
        let words = line.strip_prefix("# ").unwrap_or(line.trim_start());
        if line.len() <= width || words.contains("  ") {
            all.extend([line, "\n"]);
            continue;
        }
        // A title's mark is not drawn.
        let margin = &line[..line.len() - words.len()];
        let room = width.saturating_sub(if margin == "# " { 0 } else { margin.len() });
        for part in screen::wrapped(words, room.max(NARROWEST_PROSE)) {
            all.extend([margin, part.trim_end(), "\n"]);
        }
    }
    all
}

impl Pager {
    pub fn new(title: &str, text: &str, width: usize) -> Self {
        let text = with_prose_wrapped(text, width);
        let mut start = 0;
        let span = |line: &str| {
            start += line.len() + 1;
            start - line.len() - 1..start - 1
        };
        let lines = text.trim_end().split('\n').map(span).collect();
        let widest = text
            .lines()
            .map(|it| escape::width(it.trim_start_matches("# ")))
            .max()
            .unwrap_or(0)
            .min(WIDEST) as u16;
        Self { title: title.into(), lines, widest, text, ..Self::default() }
    }

    fn line(&self, index: usize) -> &str {
        &self.text[self.lines[index].clone()]
    }

    fn follows_gap(&self, index: usize) -> bool {
        index == 0 || self.line(index - 1).is_empty()
    }

    /// A text either marks its titles, or indents what they are followed by.
    fn is_title(&self, index: usize) -> bool {
        match self.text.starts_with("# ") {
            true => self.line(index).starts_with("# "),
            false => self.follows_gap(index) && !self.line(index).starts_with(' '),
        }
    }

    fn is_heading(&self, index: usize) -> bool {
        let mut words = self.line(index).split("  ").map(str::trim).filter(|it| !it.is_empty());
        (self.follows_gap(index) || self.is_title(index - 1))
            && words.clone().count() > 2
            && words.all(|word| word.starts_with(char::is_alphabetic))
    }

    /// `false` if the key is not one of the pager's.
    pub fn take(&mut self, key: KeyCode, console: &mut Console) -> Flow<bool> {
        let (cursor, length) = (self.scroll.cursor, self.lines.len());
        let starts_section = |it: usize| self.is_title(it) && (it == 0 || !self.is_title(it - 1));
        let target = match key {
            KeyCode::Tab => scroll::next_line(cursor, length, starts_section),
            KeyCode::BackTab => (cursor..length).chain(0..cursor).rfind(|&it| starts_section(it)),
            KeyCode::Char('/') => {
                let Some(search) = prompt::search(console, self)? else { return Ok(true) };
                self.search = search;
                self.find(console)
            }
            KeyCode::Char('n') => self.find(console),
            KeyCode::Left | KeyCode::Right => {
                let left = [self.left.saturating_sub(SIDEWAYS_STEP), self.left + SIDEWAYS_STEP];
                self.left = left[usize::from(key == KeyCode::Right)].min(self.widest);
                None
            }
            _ => return Ok(self.scroll.follow(key, length)),
        };
        target.into_iter().for_each(|line| self.scroll.put_on_top(line));
        Ok(true)
    }

    fn find(&self, console: &mut Console) -> Option<usize> {
        let is_it = |line| scroll::contains(self.line(line), &self.search);
        let found = scroll::next_line(self.scroll.cursor, self.lines.len(), is_it);
        if found.is_none() {
            console.say(format!("no line has {:?}", self.search));
        }
        found
    }

    fn styled(&self, index: usize) -> Line<'_> {
        let line = self.line(index);
        if self.is_title(index) {
            return Line::styled(line.trim_start_matches("# "), theme::KEY);
        } else if self.is_heading(index) {
            return Span::styled(line, theme::HEADING).into();
        }
        // The first percentage of a row is its share.
        let share = line.split_once("% ").and_then(|(before, _)| {
            let start = before.trim_end_matches(|it| matches!(it, '0'..='9' | '.')).len();
            Some((start..before.len() + 1, before[start..].parse().ok()?))
        });
        let Some((span, percent)) = share else { return Line::raw(line) };
        let share = Span::styled(&line[span.clone()], theme::heat(percent));
        Line::from(vec![line[..span.start].into(), share, line[span.end..].into()])
    }
}

impl Screen for Pager {
    fn surround(&self) -> Surround<'_> {
        Surround {
            title: self.title.clone(),
            figures: String::new(),
            notes: vec![format!("line {}/{}", self.scroll.cursor + 1, self.lines.len())],
            findings: &self.findings,
            hints: self.hints.clone(),
        }
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer) {
        self.left = self.left.min(self.widest.saturating_sub(area.width));
        for index in self.scroll.window(self.lines.len(), area.height) {
            let (row, line) = (screen::take_top(&mut area), self.styled(index));
            let is_cut = line.width() > usize::from(self.left) + usize::from(row.width);
            Paragraph::new(line).scroll((0, self.left)).render(row, buffer);
            if is_cut {
                Line::from(Span::styled("›", theme::KEY)).right_aligned().render(row, buffer);
            }
            screen::draw_line(Line::default(), index == self.scroll.cursor, row, buffer);
        }
    }
}
