//! A cursor in a list that is longer than the screen.

use std::ops::Range;

use ratatui::crossterm::event::KeyCode;

#[derive(Clone, Copy, Default)]
pub struct Scroll {
    pub cursor: usize,
    top: usize,
    /// As last drawn.
    height: usize,
    wants_centre: bool,
}

impl Scroll {
    /// `false` if the key is not one that moves.
    pub fn follow(&mut self, key: KeyCode, length: usize) -> bool {
        let page = self.height.max(1);
        let (cursor, top) = match key {
            KeyCode::Up => (self.cursor.saturating_sub(1), self.top),
            KeyCode::Down => (self.cursor + 1, self.top),
            KeyCode::PageUp => (self.cursor.saturating_sub(page), self.top.saturating_sub(page)),
            KeyCode::PageDown | KeyCode::Char(' ') => (self.cursor + page, self.top + page),
            KeyCode::Home => (0, 0),
            KeyCode::End => (length, length),
            _ => return false,
        };
        (self.cursor, self.top) = (cursor.min(length.saturating_sub(1)), top);
        true
    }

    /// To a line that may be far away, with its neighbours on both sides.
    pub fn jump(&mut self, line: usize) {
        (self.cursor, self.wants_centre) = (line, true);
    }

    pub fn put_on_top(&mut self, line: usize) {
        (self.cursor, self.top) = (line, line);
    }

    /// Brings up to `count` lines below the cursor into sight.
    pub fn reveal(&mut self, count: usize) {
        self.top = self.top.max((self.cursor + count + 1).saturating_sub(self.height));
    }

    /// The lines to draw.
    pub fn window(&mut self, length: usize, height: u16) -> Range<usize> {
        self.height = height.into();
        self.cursor = self.cursor.min(length.saturating_sub(1));
        let is_in_sight = (self.top..self.top + self.height * 3 / 4).contains(&self.cursor);
        if std::mem::take(&mut self.wants_centre) && !is_in_sight {
            self.top = self.cursor.saturating_sub(self.height / 2);
        }
        let lowest = (self.cursor + 1).saturating_sub(self.height);
        self.top = self.top.max(lowest).min(self.cursor).min(length.saturating_sub(self.height));
        self.top..length.min(self.top + self.height)
    }
}

/// ASCII letters match in either case.
pub fn contains(text: &str, part: &str) -> bool {
    let Some(first) = part.bytes().next() else { return true };
    let is_it = |it: &[u8]| it[0] | 32 == first | 32 && it.eq_ignore_ascii_case(part.as_bytes());
    text.as_bytes().windows(part.len()).any(is_it)
}

/// The first line after `cursor` for which `is_it` holds, going round at the end.
pub fn next_line(cursor: usize, length: usize, is_it: impl Fn(usize) -> bool) -> Option<usize> {
    (cursor + 1..length).chain(0..length.min(cursor + 1)).find(|&line| is_it(line))
}
