//! Keeping text from a recording from becoming anything but text.

use std::borrow::Cow;
use std::fmt::Write;

use skidless_engine::base_name;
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
    if is_plain(text) && !text.contains(['"', '\\']) {
        return ["\"", text, "\""].concat();
    }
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

/// Breaks escaped lines between words, and within a word that is too long.
pub fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for word in for_terminal(text).split_inclusive(' ') {
        let mut needed = width(word.trim_end());
        for character in word.chars() {
            let own = character.width().unwrap_or(0);
            if used + std::mem::take(&mut needed).max(own) > columns && used > 0 && character != ' '
            {
                lines.push(std::mem::take(&mut line));
                used = 0;
            }
            line.push(character);
            used += own;
        }
    }
    lines.push(line);
    lines
}

/// True if an angle bracket after `before` is part of `operator<<`, `->` or the like.
fn is_operator(before: &str) -> bool {
    let stem = before.trim_end_matches(['<', '=', '>']).strip_suffix("operator");
    let is_whole_word = |stem: &str| !stem.ends_with(|it: char| it == '_' || it.is_alphanumeric());
    before.ends_with('-') || stem.is_some_and(is_whole_word)
}

/// `name` with `…` for what lies within `depth` angle brackets, if its brackets are balanced.
fn without_arguments(name: &str, depth: usize) -> Cow<'_, str> {
    let (mut short, mut open, mut kept_from) = (String::new(), 0, 0);
    for (at, bracket) in name.match_indices(['<', '>']).filter(|it| !is_operator(&name[..it.0])) {
        if bracket == "<" {
            open += 1;
            if open == depth {
                short.extend([&name[kept_from..=at], "…"]);
            }
        } else if open > 0 {
            kept_from = if open == depth { at } else { kept_from };
            open -= 1;
        }
    }
    if open > 0 || short.is_empty() { name.into() } else { (short + &name[kept_from..]).into() }
}

/// Leaves out template arguments, from the innermost, until `name` fits or has none left.
pub fn fold(name: &str, columns: usize) -> Cow<'_, str> {
    // In Rust's `<Type as Trait>::method`, the outermost brackets hold the name.
    let mut depths = (if name.starts_with('<') { 2 } else { 1 }..=3).rev();
    let mut short = Cow::from(name);
    while let Some(depth) = depths.next().filter(|_| width(&short) > columns) {
        short = without_arguments(name, depth);
    }
    short
}

/// At most `columns` wide. Template arguments go first, and then the middle, since names differ at
/// both ends.
pub fn shorten(text: &str, columns: usize) -> Cow<'_, str> {
    let folded = fold(text, columns);
    if width(&folded) <= columns {
        folded
    } else {
        without_part(&folded, columns, columns.saturating_sub(1) / 2).into()
    }
}

/// The same for a command line. Folders go first, then options, and then the end, since the program
/// and its first operands say what it does.
pub fn shorten_command(text: &str, columns: usize) -> Cow<'_, str> {
    let mut words = Vec::from_iter(
        text.split(' ').map(|it| if it.starts_with('-') { it } else { base_name(it) }),
    );
    if width(&words.join(" ")) > columns {
        words.iter_mut().filter(|it| it.starts_with('-')).for_each(|it| *it = "…");
        words.dedup_by(|next, kept| *next == "…" && next == kept);
    }
    let short = words.join(" ");
    if width(&short) <= columns { short } else { without_part(&short, columns, columns) }.into()
}

/// Keeps up to `head` columns of the start, and fills the rest from the end.
fn without_part(text: &str, columns: usize, head: usize) -> String {
    let fitting = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> usize {
        let fits =
            |it: &char| room.checked_sub(it.width().unwrap_or(0)).map(|left| room = left).is_some();
        characters.take_while(fits).map(char::len_utf8).sum()
    };
    let room = columns.saturating_sub(1);
    let head = head.min(room);
    let (head, tail) =
        (fitting(&mut text.chars(), head), fitting(&mut text.chars().rev(), room - head));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

#[cfg(test)]
mod tests {
    use super::{shorten, shorten_command};

    #[test]
    fn a_command_keeps_its_program_and_first_operands() {
        let command = "/usr/lib/gcc/cc1 -quiet -I/a/b src/parse.c -O2 -o /tmp/x.s";
        assert_eq!(shorten_command(command, 50), "cc1 -quiet -I/a/b parse.c -O2 -o x.s");
        assert_eq!(shorten_command(command, 30), "cc1 … parse.c … x.s");
        assert_eq!(shorten_command(command, 14), "cc1 … parse.c…");
    }

    #[test]
    fn arguments_go_before_the_name() {
        let name = "std::map<std::pair<int, long>, char>::operator<<";
        assert_eq!(shorten(name, 42), "std::map<std::pair<…>, char>::operator<<");
        assert_eq!(shorten(name, 30), "std::map<…>::operator<<");
        assert_eq!(shorten(name, 11), "std::…tor<<");
        assert_eq!(shorten("<Vec<fn() -> u8> as Drop>::drop", 25), "<Vec<…> as Drop>::drop");
        assert_eq!(shorten("call<&Big::operator<, my_operator>::run", 20), "call<…>::run");
        assert_eq!(super::fold("weight<5 in a long title", 10), "weight<5 in a long title");
    }
}
