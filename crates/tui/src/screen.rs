//! What surrounds every screen: the views on top, and findings and hints below.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};
use skidless_engine::Profile;
use skidless_findings::{Finding, counted};
use skidless_output::escape::{self, wrapped};

use crate::theme;

/// A lower terminal has room only for the screen itself and the last line.
const FULL_HEIGHT: u16 = 9;
/// A title is not made shorter than this for the sake of a note.
const NARROWEST_TITLE: usize = 24;

/// A key and what it does.
pub type Hint = (&'static str, &'static str);

#[derive(Default)]
pub struct Surround<'a> {
    /// It is shortened to fit.
    pub title: String,
    /// They follow the title, and stay whole.
    pub figures: String,
    /// At the right, the most useful last. Each is shown whole or not at all.
    pub notes: Vec<String>,
    pub findings: &'a [Finding],
    /// The most useful first.
    pub hints: Vec<Hint>,
}

pub trait Screen {
    fn surround(&self) -> Surround<'_>;

    fn draw(&mut self, area: Rect, buffer: &mut Buffer);
}

/// What stays from one screen to the next.
#[derive(Default)]
pub struct Bar {
    /// The files, or the state of a live recording.
    pub source: String,
    pub views: Vec<&'static str>,
    pub current_view: usize,
    /// The filter and the zooms.
    pub limits: Vec<String>,
    pub message: Option<String>,
}

impl Bar {
    pub fn of(profile: &Profile) -> Self {
        let paths = profile.inputs.iter().map(|input| input.path.display().to_string());
        Self { source: Vec::from_iter(paths).join(", "), ..Self::default() }
    }

    fn tabs(&self) -> Line<'static> {
        let mut line = Line::from(Span::styled("skidless ", theme::STRONG));
        for (index, name) in self.views.iter().enumerate() {
            let style = if index == self.current_view { theme::SELECTED } else { theme::PLAIN };
            line.push_span(Span::styled(format!(" {} ", index + 1), theme::KEY.patch(style)));
            line.push_span(Span::styled(format!("{name} "), style));
        }
        line
    }
}

/// Escapes `text`.
pub fn text(text: &str, style: Style) -> Span<'static> {
    Span::styled(escape::for_terminal(text).into_owned(), style)
}

/// Escapes `text`, and shortens it to `room` columns.
pub fn fitted(text: &str, room: usize, style: Style) -> Span<'static> {
    Span::styled(escape::shorten(&escape::for_terminal(text), room).into_owned(), style)
}

pub fn take_top(area: &mut Rect) -> Rect {
    let top = Rect { height: area.height.min(1), ..*area };
    (area.y, area.height) = (area.y + top.height, area.height - top.height);
    top
}

fn take_bottom(area: &mut Rect) -> Rect {
    let height = area.height.min(1);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

/// Draws one of a list's lines.
pub fn draw_line(line: Line<'_>, is_selected: bool, area: Rect, buffer: &mut Buffer) {
    line.render(area, buffer);
    if is_selected {
        buffer.set_style(area, theme::SELECTED);
    }
}

/// Over whatever is there.
pub fn draw_from_bottom(lines: Vec<Line<'_>>, buffer: &mut Buffer) {
    let mut area = buffer.area;
    for line in lines.into_iter().rev() {
        let row = take_bottom(&mut area);
        Clear.render(row, buffer);
        line.render(row, buffer);
    }
}

/// `right` gets only the room that `left` leaves.
fn draw_ends(left: Line<'_>, right: &str, style: Style, area: Rect, buffer: &mut Buffer) {
    let room = usize::from(area.width).saturating_sub(left.width() + 2);
    if room >= escape::width(right).min(12) {
        Line::from(fitted(right, room, style)).right_aligned().render(area, buffer);
    }
    left.render(area, buffer);
}

pub fn draw(screen: &mut dyn Screen, bar: &Bar, buffer: &mut Buffer) {
    let (mut area, surround) = (buffer.area, screen.surround());
    let (width, is_full) = (usize::from(area.width), area.height >= FULL_HEIGHT);
    if area.height > 2 {
        hints(&surround.hints, width).render(take_bottom(&mut area), buffer);
    }
    if is_full {
        draw_ends(bar.tabs(), &bar.source, theme::FAINT, take_top(&mut area), buffer);
        title_line(&surround, width).render(take_top(&mut area), buffer);
        if !bar.limits.is_empty() {
            let limits = format!("Only {}", bar.limits.join(" · "));
            fitted(&limits, width, theme::ACCENT).render(take_top(&mut area), buffer);
        }
        if let Some(line) = first_finding(surround.findings, width) {
            line.render(take_bottom(&mut area), buffer);
        }
    }
    screen.draw(area, buffer);
    let message = bar.message.iter().flat_map(|message| wrapped(message, width));
    draw_from_bottom(
        message.map(|it| Line::styled(it, theme::WARNING.reversed())).collect(),
        buffer,
    );
}

fn title_line(surround: &Surround<'_>, width: usize) -> Line<'static> {
    let (figures, notes) = (text(&surround.figures, theme::STRONG), &surround.notes);
    let room = width.saturating_sub(figures.width());
    let whole = text(&surround.title, theme::STRONG).width();
    let fitting = (0..notes.len()).find_map(|first| {
        let shown = text(&format!("  {}", notes[first..].join(" · ")), theme::ACCENT);
        let title = if first + 1 < notes.len() { whole } else { whole.min(NARROWEST_TITLE) };
        (title + shown.width() <= room).then_some(shown)
    });
    let notes = fitting.unwrap_or_default();
    let room = room - notes.width();
    let title = fitted(&surround.title, room.max(NARROWEST_TITLE / 2), theme::STRONG);
    let gap = " ".repeat(room.saturating_sub(title.width()));
    Line::from(vec![title, figures, gap.into(), notes])
}

fn first_finding(findings: &[Finding], width: usize) -> Option<Line<'static>> {
    let mut notable = findings.iter().filter(|finding| finding.is_warning());
    let first = notable.next()?;
    let label = format!(" f {} ", counted(1 + notable.count() as u64, "finding"));
    let lines = wrapped(&first.to_string(), width.saturating_sub(label.len() + 3));
    let start = format!(" {}{}", lines[0], if lines.len() > 1 { "…" } else { "" });
    let label = Span::styled(label, theme::WARNING.reversed());
    Some(Line::from(vec![label, Span::styled(start, theme::WARNING)]))
}

/// As many as fit.
pub fn hints(hints: &[Hint], width: usize) -> Line<'static> {
    let mut line = Line::default();
    for &(key, action) in hints {
        if line.width() + escape::width(key) + 1 + action.len() <= width {
            line.extend([Span::styled(key, theme::KEY), Span::raw(format!(" {action}  "))]);
        }
    }
    line
}

pub fn progress(doing: &str, percent: u64, start: Instant) -> Line<'static> {
    const WIDTH: usize = 20;
    let done = percent as usize * WIDTH / 100;
    let mut line = Line::from(vec![
        Span::styled(format!("{doing} "), theme::STRONG),
        Span::styled("█".repeat(done), theme::ACCENT),
        Span::styled("░".repeat(WIDTH - done), theme::FAINT),
        Span::raw(format!(" {percent:3}%  {:.1} s  ", start.elapsed().as_secs_f64())),
    ]);
    line.extend(hints(&[("Esc", "stop")], usize::MAX));
    line
}
