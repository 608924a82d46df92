//! A document, to move about in.

use std::io;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use skidless_findings::Finding;
use skidless_output::document::{self, Document, Mark, Style, TextWriter};
use skidless_output::escape;

use crate::console::{Console, Flow};
use crate::screen::{self, Hint, Screen, Surround};
use crate::scroll::{self, Scroll};
use crate::{prompt, theme};

const SIDEWAYS_STEP: u16 = 16;
const WIDEST_LINE: usize = 4096;
/// On a narrower terminal it is better to scroll than to lose most of each name.
const NARROWEST_TABLE: usize = 100;

#[derive(Default)]
pub struct Pager {
    title: String,
    pub findings: Vec<Finding>,
    pub hints: Vec<Hint>,
    /// There may be millions of lines, so they share one text and one list of marks.
    text: String,
    marks: Vec<(Range<usize>, Mark)>,
    /// Each line's part of `text`, and of `marks`.
    lines: Vec<(Range<usize>, Range<usize>)>,
    pub scroll: Scroll,
    left: u16,
    widest: u16,
    search: String,
}

impl Pager {
    pub fn new(title: String, mut document: Document<'_>, width: usize) -> io::Result<Self> {
        let findings = std::mem::take(&mut document.findings);
        let mut pager = Self { title, findings, ..Self::default() };
        let (width, screen_width) = (Some(width.max(NARROWEST_TABLE)), Some(width));
        let style = Style { width, screen_width, ..Style::default() };
        let mut writer = TextWriter::new(style, |line: &mut document::Line| {
            let (text, marks) = (pager.text.len(), pager.marks.len());
            pager.text.push_str(&line.text);
            // A name is marked only to be dimmed in the report's table.
            pager.marks.extend(line.marks.drain(..).filter(|(_, mark)| *mark != Mark::Name));
            pager.lines.push((text..pager.text.len(), marks..pager.marks.len()));
            pager.widest = pager.widest.max(escape::width(&line.text).min(WIDEST_LINE) as u16);
            Ok(())
        });
        document.each(|block| writer.block(&block))?;
        Ok(pager)
    }

    fn line(&self, index: usize) -> (&str, &[(Range<usize>, Mark)]) {
        let (text, marks) = self.lines[index].clone();
        (&self.text[text], &self.marks[marks])
    }

    /// Returns `false` if the key is not one of the pager's.
    pub fn take(&mut self, key: KeyCode, console: &mut Console) -> Flow<bool> {
        let (cursor, length) = (self.scroll.cursor, self.lines.len());
        let is_title = |it: usize| matches!(self.line(it).1, [(_, Mark::Title)]);
        let starts_section = |it: usize| is_title(it) && (it == 0 || !is_title(it - 1));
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
        let is_match = |line| scroll::contains(self.line(line).0, &self.search);
        let found = scroll::next_line(self.scroll.cursor, self.lines.len(), is_match);
        if found.is_none() {
            console.say(format!("no line has {:?}", self.search));
        }
        found
    }
}

impl Screen for Pager {
    fn surround(&self) -> Surround<'_> {
        Surround {
            title: self.title.clone(),
            figures: String::new(),
            notes: vec![format!("line {}/{}", self.scroll.cursor + 1, self.lines.len().max(1))],
            findings: &self.findings,
            hints: self.hints.clone(),
        }
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer) {
        self.left = self.left.min(self.widest.saturating_sub(area.width));
        if self.lines.is_empty() {
            Line::raw("No selected sample has anything for this view.").render(area, buffer);
        }
        for index in self.scroll.window(self.lines.len(), area.height) {
            let (row, (text, marks)) = (screen::take_top(&mut area), self.line(index));
            let line = Line::from(theme::marked(text, marks, 0..text.len(), theme::PLAIN));
            let is_cut = line.width() > usize::from(self.left) + usize::from(row.width);
            Paragraph::new(line).scroll((0, self.left)).render(row, buffer);
            if is_cut {
                Line::from(Span::styled("›", theme::KEY)).right_aligned().render(row, buffer);
            }
            screen::draw_line(Line::default(), index == self.scroll.cursor, row, buffer);
        }
    }
}
