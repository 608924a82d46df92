//! A line of input at the bottom, with its mistakes and the names that could complete it above.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::text::{Line, Span};
use skidless_engine::{FIELDS, Field};
use skidless_output::escape;

use crate::console::{Console, Flow, RESIZED, control};
use crate::screen::{self, Screen};
use crate::{Error, theme};

const MOST_SUGGESTIONS: usize = 6;

pub struct Prompt {
    label: &'static str,
    /// What to type, shown above the line.
    advice: &'static str,
    completes_fields: bool,
    before_cursor: String,
    after_cursor: String,
    mistake: Option<String>,
}

impl Prompt {
    pub fn new(label: &'static str, advice: &'static str, text: &str) -> Self {
        let (before_cursor, after_cursor) = (text.replace(char::is_control, " "), String::new());
        Self { label, advice, completes_fields: false, before_cursor, after_cursor, mistake: None }
    }

    pub fn of_fields(self) -> Self {
        Self { completes_fields: true, ..self }
    }

    /// Until `read` takes the text. `None` if the user gives up.
    pub fn ask<T>(
        mut self,
        console: &mut Console,
        behind: &mut dyn Screen,
        read: impl Fn(&str) -> Result<T, Error>,
    ) -> Flow<Option<T>> {
        loop {
            match self.step(console, behind)? {
                KeyCode::Esc => return Ok(None),
                KeyCode::Enter => match read(&self.text()) {
                    Ok(answer) => return Ok(Some(answer)),
                    Err(mistake) => self.mistake = Some(mistake.to_string()),
                },
                _ => {}
            }
        }
    }

    /// Takes one key, and gives it back.
    pub fn step(&mut self, console: &mut Console, behind: &mut dyn Screen) -> Flow<KeyCode> {
        let key = console.key_over(behind, |frame| self.draw(frame))?;
        self.edit(key);
        Ok(key)
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.before_cursor, self.after_cursor)
    }

    fn edit(&mut self, key: KeyCode) {
        const START: KeyCode = control('a');
        const END: KeyCode = control('e');
        const CUT_START: KeyCode = control('u');
        const CUT_END: KeyCode = control('k');
        const CUT_WORD: KeyCode = control('w');
        let (earlier, completion) = (self.text(), self.completion());
        let Self { before_cursor: before, after_cursor: after, .. } = self;
        match key {
            KeyCode::Left => before.pop().into_iter().for_each(|it| after.insert(0, it)),
            KeyCode::Right if !after.is_empty() => before.push(after.remove(0)),
            KeyCode::Home | START => after.insert_str(0, &std::mem::take(before)),
            KeyCode::End | END => before.push_str(&std::mem::take(after)),
            KeyCode::Backspace => _ = before.pop(),
            KeyCode::Delete if !after.is_empty() => _ = after.remove(0),
            CUT_START => before.clear(),
            CUT_END => after.clear(),
            CUT_WORD => {
                let words = before.trim_end_matches(|it| !is_in_name(it));
                before.truncate(words.trim_end_matches(is_in_name).len());
            }
            KeyCode::Tab => before.push_str(completion),
            KeyCode::Char(character) if !character.is_control() => before.push(character),
            _ => {}
        }
        if key != RESIZED && self.text() != earlier {
            self.mistake = None;
        }
    }

    /// The name that is being typed, and the fields that it could become.
    fn candidates(&self) -> (&str, Vec<&'static Field>) {
        let before = &self.before_cursor;
        let word = &before[before.trim_end_matches(is_in_name).len()..];
        let is_quoted = before.matches(['"', '\'']).count() % 2 == 1;
        let is_name = self.completes_fields && !word.is_empty() && !is_quoted;
        (word, FIELDS.iter().filter(|it| is_name && it.name.starts_with(word)).collect())
    }

    /// What all candidates go on with.
    fn completion(&self) -> &'static str {
        let (word, fields) = self.candidates();
        let rests = fields.into_iter().map(|field| &field.name[word.len()..]);
        let common = rests.reduce(|common, rest| {
            &common[..common.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count()]
        });
        common.unwrap_or_default()
    }

    fn notes(&self, width: usize) -> Vec<Line<'static>> {
        if let Some(mistake) = &self.mistake {
            // Only the message may be broken: a pointer must stay under what it points at.
            let (message, pointer) = mistake.split_once('\n').unwrap_or((mistake, ""));
            let tip = pointer.lines().last().and_then(|line| line.find('^')).unwrap_or(0);
            let skipped = (tip + 8).saturating_sub(width).min(tip);
            let pointer = pointer.lines().map(|it| it.chars().skip(skipped).collect());
            let lines = escape::wrapped(message, width).into_iter().chain(pointer);
            return lines.map(|line: String| screen::text(&line, theme::MISTAKE).into()).collect();
        }
        let fields = self.candidates().1;
        let name_width = fields.iter().map(|field| field.name.len()).max().unwrap_or(0);
        let describe = |field: &&Field| {
            let name = Span::styled(format!("  {:name_width$}  ", field.name), theme::ACCENT);
            Line::from(vec![name, Span::raw(field.about)])
        };
        let advice = Line::styled(self.advice, theme::FAINT);
        fields.iter().take(MOST_SUGGESTIONS).map(describe).chain([advice]).collect()
    }

    fn draw(&self, frame: &mut Frame<'_>) {
        let area = frame.area();
        let (width, label) = (usize::from(area.width), format!("{}: ", self.label));
        let mut before = escape::for_terminal(&self.before_cursor).into_owned();
        while !before.is_empty() && label.len() + escape::width(&before) >= width {
            before.remove(0);
        }
        let column = (label.len() + escape::width(&before)).min(width.saturating_sub(1));
        let after = screen::text(&self.after_cursor, theme::PLAIN);
        let mut lines = vec![Line::styled("─".repeat(width), theme::FAINT)];
        lines.extend(self.notes(width));
        lines.push(Line::from(vec![Span::styled(label, theme::KEY), Span::raw(before), after]));
        screen::draw_from_bottom(lines, frame.buffer_mut());
        frame.set_cursor_position((column as u16, area.height.saturating_sub(1)));
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_.".contains(character)
}

/// Asks for text to look for. `None` if there is none.
pub fn search(console: &mut Console, behind: &mut dyn Screen) -> Flow<Option<String>> {
    let prompt = Prompt::new("Search", "Text to go to; n then finds the next", "");
    let text = prompt.ask(console, behind, |text| Ok(text.to_owned()))?;
    Ok(text.filter(|text| !text.is_empty()))
}
