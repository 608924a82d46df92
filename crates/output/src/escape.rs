//! Keeping text from a recording from becoming anything but text.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Control characters, line separators, and the marks that reorder what follows them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn push_escaped(text: &str, out: &mut String) {
    for character in text.chars() {
        let _ = match character {
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            '\t' => out.write_str("\\t"),
            _ if !is_active(character) => out.write_char(character),
            '\0'..='\x7f' => write!(out, "\\x{:02x}", character as u32),
            _ => write!(out, "\\u{{{:x}}}", character as u32),
        };
    }
}

/// Printable ASCII, which needs no escape and takes a column a byte.
#[inline]
pub fn is_plain(text: &str) -> bool {
    // Without an early exit, this compiles to vector instructions.
    text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
}

pub fn for_terminal(text: &str) -> Cow<'_, str> {
    if is_plain(text) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    push_escaped(text, &mut escaped);
    escaped.into()
}

/// Bytes that are not UTF-8 become `\xNN`.
pub fn bytes_for_terminal(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return for_terminal(text);
    }
    let mut escaped = String::new();
    for chunk in bytes.utf8_chunks() {
        push_escaped(chunk.valid(), &mut escaped);
        escaped.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    escaped.into()
}

/// A text cell. One that a spreadsheet would take for a formula gets an apostrophe in front.
pub(crate) fn for_csv(text: &str) -> Cow<'_, str> {
    let mut cell = for_terminal(text);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        cell = format!("'{cell}").into();
    }
    // Spreadsheets in many locales split at semicolons.
    if cell.contains([',', '"', ';']) {
        cell = format!("\"{}\"", cell.replace('"', "\"\"")).into();
    }
    cell
}

/// A JSON string, with its quotes.
pub(crate) fn for_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    if !quoted.contains(is_active) {
        return quoted;
    }
    let escape = |it| if is_active(it) { format!("\\u{:04x}", it as u32) } else { it.into() };
    quoted.chars().map(escape).collect()
}

/// Columns on a terminal.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// A name with what lies within `depth` angle brackets left out.
fn without_arguments(name: &str, depth: usize) -> String {
    let (mut short, mut open, mut previous) = (String::new(), 0, ' ');
    for character in name.chars() {
        open -= usize::from(character == '>' && previous != '-' && open > 0);
        if open < depth {
            short.push(character);
        }
        if character == '<' && !short.trim_end_matches('<').ends_with("operator") {
            open += 1;
            short.extend((open == depth).then_some('…'));
        }
        previous = character;
    }
    short
}

/// At most `columns` wide. Generic arguments go first, from the innermost; then the middle, since
/// names differ at both ends.
pub fn shorten(text: &str, columns: usize) -> Cow<'_, str> {
    if width(text) <= columns {
        return text.into();
    }
    // In Rust's `<Type as Trait>::method`, the outermost brackets hold the name.
    let shallowest = if text.starts_with('<') { 2 } else { 1 };
    let mut shorter = (shallowest..=3).rev().map(|depth| without_arguments(text, depth));
    let fitting = shorter.find(|short| width(short) <= columns);
    fitting.unwrap_or_else(|| without_middle(&without_arguments(text, shallowest), columns)).into()
}

fn without_middle(text: &str, columns: usize) -> String {
    let fitting = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> usize {
        let fits =
            |it: &char| room.checked_sub(it.width().unwrap_or(0)).map(|left| room = left).is_some();
        characters.take_while(fits).map(char::len_utf8).sum()
    };
    let room = columns.saturating_sub(1);
    let (head, tail) =
        (fitting(&mut text.chars(), room / 2), fitting(&mut text.chars().rev(), room - room / 2));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn arguments_go_before_the_name() {
        let name = "std::map<std::pair<int, long>, char>::operator<<";
        assert_eq!(shorten(name, 42), "std::map<std::pair<…>, char>::operator<<");
        assert_eq!(shorten(name, 30), "std::map<…>::operator<<");
        assert_eq!(shorten(name, 11), "std::…tor<<");
        assert_eq!(shorten("<Vec<fn() -> u8> as Drop>::drop", 25), "<Vec<…> as Drop>::drop");
    }
}
