//! The lines of an annotated function.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line as Text, Span};
use ratatui::widgets::Widget;
use skidless_analysis::annotate::Line;
use skidless_findings::counted;

use super::listing::{Figure, Listing, Part};
use crate::screen::{self, Screen, Surround};
use crate::theme;

const WIDEST_TITLE: usize = 16;
const WIDEST_BINARY: usize = 24;

type Count = fn(&Line) -> Option<String>;

/// What branch stacks add, with a width that holds its title and any likely figure.
const COUNTS: [(&str, usize, Count); 4] = [
    ("Executions", 10, |line| Some(line.executions?.to_string())),
    ("Taken", 6, |line| Some(format!("{:.1}%", line.condition?.taken_percent()))),
    ("Interval", 18, |line| Some(line.condition?.rate?.to_string())),
    ("Cycles", 6, |line| Some(format!("{:.1}", line.cycles?))),
];

struct Painter<'a> {
    listing: &'a Listing<'a>,
    /// For each event that is shown, its place, title and width.
    events: Vec<(usize, Span<'static>, usize)>,
    counts: Vec<(&'static str, usize, Count)>,
    /// Of an address or a source line's place.
    label_width: usize,
}

impl<'a> Painter<'a> {
    fn new(listing: &'a Listing<'a>, shown: impl Iterator<Item = usize>) -> Self {
        let column = |&event: &usize| {
            let name = &listing.profile.event(listing.sampled.events[event]).name;
            let title = screen::fitted(name, WIDEST_TITLE, theme::PLAIN);
            let digits = listing.annotation.function.total[event].period.to_string().len();
            let width =
                title.width().max(if listing.figure == Figure::Period { digits } else { 8 });
            (event, title, width)
        };
        let has = |count: Count| listing.lines().iter().any(|line| count(line).is_some());
        let label_width = |row: usize| {
            let line = &listing.lines()[listing.rows[row].line];
            match listing.rows[row].part {
                Part::Source => listing.source(line).0.len(),
                _ => format!("{:x}", line.address.unwrap_or(0)).len(),
            }
        };
        Self {
            listing,
            events: listing.events.iter().map(column).collect(),
            counts: COUNTS.into_iter().filter(|it| has(it.2)).collect(),
            label_width: shown.map(label_width).max().unwrap_or(0),
        }
    }

    fn heading(&self) -> Text<'static> {
        let mut text = Text::default().style(theme::HEADING);
        for (_, title, width) in &self.events {
            text.extend([" ".repeat(width - title.width()).into(), title.clone(), Span::raw("  ")]);
        }
        text.extend(
            self.counts.iter().map(|(title, width, _)| format!("{title:>width$}  ").into()),
        );
        text.push_span("Code");
        text
    }

    /// Of the function's samples, whatever the figures show.
    fn heat(&self, line: &Line, event: usize) -> Style {
        theme::heat(line.hits[event].percent_of(self.listing.annotation.function.total[event]))
    }

    fn figures(&self, line: Option<&Line>) -> Text<'static> {
        let (listing, mut text) = (self.listing, Text::default());
        let totals = &listing.annotation.function.total;
        let wholes = if listing.is_global { &listing.sampled.whole } else { totals };
        for &(event, _, width) in &self.events {
            let line = line.filter(|line| line.hits[event].samples > 0);
            let figure = line.map(|line| match listing.figure {
                Figure::Percent => format!("{:.2}%", line.hits[event].percent_of(wholes[event])),
                Figure::Samples => line.hits[event].samples.to_string(),
                Figure::Period => line.hits[event].period.to_string(),
            });
            let style = line.map_or(theme::PLAIN, |line| self.heat(line, event));
            text.push_span(Span::styled(
                format!("{:>width$}  ", figure.unwrap_or_default()),
                style,
            ));
        }
        let count = |&(_, width, count): &(_, usize, Count)| {
            Span::raw(format!("{:>width$}  ", line.and_then(count).unwrap_or_default()))
        };
        text.extend(self.counts.iter().map(count));
        text
    }

    /// As in perf, only the jump under the cursor is drawn.
    fn arrow(&self, row: usize, line: &Line) -> &'static str {
        let (listing, from) = (self.listing, self.listing.scroll.cursor);
        match listing.jump_target() {
            Some(to) if row == to => ["└─>", "┌─>"][usize::from(to < from)],
            Some(to) if row == from => ["┌──", "└──"][usize::from(to < from)],
            Some(to) if (from.min(to)..from.max(to)).contains(&row) => "│  ",
            _ => match line.jump.filter(|_| listing.rows[row].part == Part::Instruction) {
                Some(to) => ["  ↓", "  ↑"][usize::from(to <= listing.rows[row].line)],
                None => "   ",
            },
        }
    }

    fn row(&self, row: usize) -> Text<'static> {
        let (listing, width) = (self.listing, self.label_width);
        let (line, part) = (&listing.lines()[listing.rows[row].line], listing.rows[row].part);
        let mut text = self.figures(Some(line).filter(|_| part != Part::Caption));
        let event = listing.events[0];
        let style =
            if line.hits[event].samples > 0 { self.heat(line, event) } else { theme::PLAIN };
        let arrow = Span::styled(format!(" {} ", self.arrow(row, line)), theme::KEY);
        let (place, source) = listing.source(line);
        text.extend(match part {
            Part::Caption => vec![
                " ".repeat(width).into(),
                arrow,
                screen::text(&format!("{place}  "), theme::FAINT),
                screen::text(source.trim_start(), theme::SOURCE),
            ],
            Part::Source => vec![
                screen::text(&format!("{place:width$}  "), theme::FAINT),
                screen::text(&source, style),
            ],
            Part::Instruction => vec![
                Span::styled(format!("{:width$x}", line.address.unwrap_or(0)), theme::FAINT),
                arrow,
                screen::text(&format!("    {}", line.instruction.as_deref().unwrap_or("")), style),
            ],
        });
        if let Some(percent) = line.caused[event].filter(|_| part == Part::Instruction) {
            text.push_span(Span::styled(
                format!("  ← likely cause of {percent:.0}%"),
                theme::WARNING,
            ));
        }
        text
    }
}

impl Screen for Listing<'_> {
    fn surround(&self) -> Surround<'_> {
        let (function, event) = (self.annotation.function, self.events[0]);
        let title = self.annotation.name.as_deref().unwrap_or("Code without a symbol").into();
        let binary = &self.profile.binaries.info(function.binary).name;
        let figures = format!(
            " in {}: {}, {:.2}% of all",
            screen::fitted(binary, WIDEST_BINARY, theme::PLAIN),
            counted(function.total[event].samples, "sample"),
            function.total[event].percent_of(self.sampled.whole[event]),
        );
        let unit = String::from(match (self.figure, self.is_global) {
            (Figure::Percent, false) => "% of the function",
            (Figure::Percent, true) => "% of all",
            (Figure::Samples, _) => "samples",
            (Figure::Period, _) => "periods",
        });
        let rank = self.rank().map(|rank| format!("hot line {}/{}", rank + 1, self.hot.len()));
        let notes = [unit].into_iter().chain(rank).collect();
        let mut hints = vec![("?", "keys"), ("q", "back"), ("Tab", "next hot"), ("H", "hottest")];
        hints.extend([("l", "lines"), ("s", "source"), ("/", "search"), ("Enter", "follow")]);
        Surround { title, figures, notes, findings: &self.findings, hints }
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer) {
        let heading = (area.height > 2).then(|| screen::take_top(&mut area));
        let window = self.scroll.window(self.rows.len(), area.height);
        let painter = Painter::new(self, window.clone());
        heading.into_iter().for_each(|area| painter.heading().render(area, buffer));
        for row in window {
            let is_selected = row == self.scroll.cursor;
            screen::draw_line(painter.row(row), is_selected, screen::take_top(&mut area), buffer);
        }
    }
}
