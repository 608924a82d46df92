//! A choice from a list, in a box over the screen.

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Constraint::Length;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Widget};
use skidless_output::escape;

use crate::console::{Console, Flow};
use crate::screen::{self, Screen};
use crate::scroll::Scroll;
use crate::theme;

pub struct Item {
    /// Chooses it at once.
    pub key: Option<char>,
    pub label: String,
}

/// The index of the chosen item. `title` is shown whole, however long it is.
pub fn choose(
    console: &mut Console,
    behind: &mut dyn Screen,
    title: &str,
    items: &[Item],
) -> Flow<Option<usize>> {
    let mut scroll = Scroll::default();
    loop {
        let key =
            console.key_over(behind, |it| draw(title, items, &mut scroll, it.buffer_mut()))?;
        let by_key = items.iter().position(|item| item.key.map(KeyCode::Char) == Some(key));
        match key {
            _ if by_key.is_some() => return Ok(by_key),
            KeyCode::Enter | KeyCode::Right => return Ok(Some(scroll.cursor)),
            KeyCode::Esc | KeyCode::Left | KeyCode::Char('q' | 'm') => return Ok(None),
            _ => _ = scroll.follow(key, items.len()),
        }
    }
}

fn draw(title: &str, items: &[Item], scroll: &mut Scroll, buffer: &mut Buffer) {
    let whole = buffer.area;
    let widths = items.iter().map(|item| escape::width(&escape::for_terminal(&item.label)) + 3);
    let width = widths.fold(escape::width(title), usize::max);
    let width = width.min(usize::from(whole.width).saturating_sub(4));
    let mut title = escape::wrapped(title, width);
    title.truncate(usize::from(whole.height) / 2);
    let height = (title.len() + items.len() + 2).min(whole.height.into());
    let outer = whole.centered(Length(width as u16 + 4), Length(height as u16));
    let frame = Block::bordered().border_type(BorderType::Rounded).border_style(theme::ACCENT);
    let frame = frame.padding(Padding::horizontal(1));
    let mut area = frame.inner(outer);
    Clear.render(outer, buffer);
    frame.render(outer, buffer);
    for line in title {
        Line::styled(line, theme::STRONG).render(screen::take_top(&mut area), buffer);
    }
    for index in scroll.window(items.len(), area.height) {
        let Item { key, label } = &items[index];
        let key = Span::styled(format!("{}  ", key.unwrap_or(' ')), theme::KEY);
        let line =
            Line::from(vec![key, screen::fitted(label, width.saturating_sub(3), theme::PLAIN)]);
        screen::draw_line(line, index == scroll.cursor, screen::take_top(&mut area), buffer);
    }
}
