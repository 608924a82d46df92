//! The terminal's own sixteen colours, so that light and dark backgrounds both work. Whatever must
//! stand out also has an attribute, for `NO_COLOR`.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use ratatui::text::Span;
use skidless_output::document::Mark;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const HEADING: Style = Style::new().bold().underlined();
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const KEY: Style = ACCENT.bold();
pub const SELECTED: Style = ACCENT.reversed().not_dim();
pub const SOURCE: Style = Style::new().fg(Color::Blue).bold();
pub const KERNEL: Style = Style::new().fg(Color::Magenta);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const MISTAKE: Style = Style::new().fg(Color::Red).bold();

/// With perf's thresholds.
pub fn heat(percent: f64) -> Style {
    match percent {
        5.0.. => Style::new().fg(Color::Red).bold(),
        0.5.. => Style::new().fg(Color::Green),
        0.005.. => PLAIN,
        _ => FAINT,
    }
}

/// The `part` of a document's line, styled by its marks. Names get `names`.
pub fn marked(
    text: &str,
    marks: &[(Range<usize>, Mark)],
    part: Range<usize>,
    names: Style,
) -> Vec<Span<'static>> {
    let (mut spans, mut done) = (Vec::new(), part.start);
    let mut add = |end: usize, style| {
        let end = end.clamp(done, part.end);
        spans.push(Span::styled(text[std::mem::replace(&mut done, end)..end].to_owned(), style));
    };
    for (range, mark) in marks {
        add(range.start, PLAIN);
        add(
            range.end,
            match *mark {
                Mark::Title | Mark::Label => KEY,
                Mark::ColumnTitles => HEADING,
                Mark::Share(percent) => heat(percent),
                Mark::Name => names,
            },
        );
    }
    add(part.end, PLAIN);
    spans
}

pub fn honour_no_color(buffer: &mut Buffer) {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        buffer.set_style(buffer.area, Style::new().fg(Color::Reset).bg(Color::Reset));
    }
}
