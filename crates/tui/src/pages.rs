//! The pages that every screen can open: the keys, the findings and the recording's header.

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use skidless_engine::Profile;
use skidless_findings::Finding;
use skidless_output::{escape, header};

use crate::console::{Console, Flow, RESIZED};
use crate::screen::{self, Hint, Screen, Surround};
use crate::scroll::Scroll;
use crate::theme;

const EVERYWHERE: &[Hint] = &[
    ("↑ ↓ PgUp PgDn", "Move; also Space, Home and End"),
    ("f", "Read the findings: what limits how far the figures can be trusted"),
    ("i", "Describe the machine and the run"),
    ("? h F1", "Show this page"),
    ("q", "Go back, or quit from the report"),
    ("Ctrl-C", "Quit"),
    ("Ctrl-Z", "Suspend"),
];

/// Paragraphs, each with a label at its left.
struct Page {
    title: &'static str,
    paragraphs: Vec<(String, String)>,
    scroll: Scroll,
    length: usize,
}

impl Screen for Page {
    fn surround(&self) -> Surround<'_> {
        let hints = vec![("q", "back"), ("↑↓", "scroll")];
        Surround { title: self.title.into(), hints, ..Surround::default() }
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer) {
        let margin = self.paragraphs.iter().map(|it| escape::width(&it.0) + 2).max().unwrap_or(0);
        let room = usize::from(area.width).saturating_sub(margin).max(10);
        let mut lines = vec![Line::default()];
        for (label, text) in &self.paragraphs {
            let labels = std::iter::once(&**label).chain(std::iter::repeat(""));
            lines.extend(labels.zip(screen::wrapped(text, room)).map(|(label, text)| {
                Line::from(vec![Span::styled(format!("{label:margin$}"), theme::KEY), text.into()])
            }));
        }
        self.length = lines.len();
        let window = self.scroll.window(self.length, area.height);
        if window.end < self.length && window.len() > 2 {
            lines[window.end - 1] = Line::styled("↓ more", theme::FAINT);
        }
        lines.drain(window).for_each(|line| line.render(screen::take_top(&mut area), buffer));
    }
}

fn show(console: &mut Console, title: &'static str, paragraphs: Vec<(String, String)>) -> Flow {
    let mut page = Page { title, paragraphs, scroll: Scroll::default(), length: 0 };
    loop {
        match console.key(&mut page)? {
            RESIZED => {}
            key if page.scroll.slide(key, page.length) => {}
            _ => return Ok(()),
        }
    }
}

fn keys(own: &[Hint]) -> Vec<(String, String)> {
    let all = own.iter().chain(&[("", "")]).chain(EVERYWHERE);
    all.map(|&(key, action)| (key.into(), action.into())).collect()
}

/// Those that matter first.
fn described(findings: &[Finding]) -> Vec<(String, String)> {
    let (notable, others): (Vec<_>, Vec<_>) = findings.iter().partition(|it| it.is_warning());
    let paragraphs = |it: &Finding| [(it.kind.to_string(), it.to_string()), Default::default()];
    notable.into_iter().chain(others).flat_map(paragraphs).collect()
}

fn header(profile: &Profile) -> Flow<Vec<(String, String)>> {
    let mut text = Vec::new();
    profile.inputs.iter().try_for_each(|input| header::write(input, &mut text))?;
    let paragraph = |line: &str| {
        let line = line.trim_start_matches(['#', ' ']);
        let (label, text) = line.split_once(": ").unwrap_or(("", line));
        (label.trim().into(), text.trim().into())
    };
    Ok(String::from_utf8_lossy(&text)
        .lines()
        .filter(|line| !line.ends_with("===="))
        .map(paragraph)
        .collect())
}

/// For a key that a screen has no use for. `own` are the keys that it has.
pub fn offer(
    key: KeyCode,
    own: &[Hint],
    findings: &[Finding],
    profile: &Profile,
    console: &mut Console,
) -> Flow {
    match key {
        KeyCode::Char('?' | 'h') | KeyCode::F(1) => return show(console, "Keys", keys(own)),
        KeyCode::Char('i') => return show(console, "The recording", header(profile)?),
        KeyCode::Char('f') if findings.is_empty() => console.say("there are no findings"),
        KeyCode::Char('f') => return show(console, "Findings", described(findings)),
        RESIZED => {}
        _ => console.say("that key does nothing here; ? lists the keys"),
    }
    Ok(())
}
