//! Cutting an expression into words, numbers, texts and symbols.

use super::error::{Parsed, Span, fault};
use super::tree::Scalar;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'t> {
    Word(&'t str),
    Number(Scalar),
    Text(String),
    Symbol(&'static str),
    End,
}

/// Each comes before those that it starts with.
const SYMBOLS: [&str; 28] = [
    "..=", "..", "&&", "||", "==", "!=", "<=", ">=", "<<", ">>", "!~", "<", ">", "!", "~", "&",
    "|", "^", "+", "-", "*", "/", "%", "(", ")", "{", "}", ",",
];

/// The last token is [`Token::End`].
pub(super) fn tokens(text: &str) -> Parsed<Vec<(Token<'_>, Span)>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (size, token) = match first {
            '"' | '\'' => quoted(rest, first),
            '0'..='9' => number(rest),
            'a'..='z' | 'A'..='Z' | '_' => word(rest),
            _ => symbol(rest, first),
        };
        let span = start..start + size;
        tokens.push((token.or_else(|message| fault(&span, message))?, span));
        rest = rest[size..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

/// The size of a token, and the token or what is wrong with it.
type Cut<'t> = (usize, Result<Token<'t>, &'static str>);

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn word(rest: &str) -> Cut<'_> {
    let size = rest.find(|it| !is_in_word(it) && it != '.' && it != ':').unwrap_or(rest.len());
    // An index, as in `args[0]`, is part of the name.
    let index = rest[size..].strip_prefix('[').and_then(|inner| {
        let digits = inner.find(|it: char| !it.is_ascii_digit())?;
        (digits > 0 && inner[digits..].starts_with(']')).then_some(digits + 2)
    });
    let size = size + index.unwrap_or(0);
    (size, Ok(Token::Word(&rest[..size])))
}

fn number(rest: &str) -> Cut<'_> {
    let end =
        |from: usize| rest[from..].find(|it| !is_in_word(it)).map_or(rest.len(), |n| from + n);
    let whole = end(0);
    let has_fraction = matches!(rest.as_bytes()[whole..], [b'.', b'0'..=b'9', ..]);
    let size = if has_fraction { end(whole + 1) } else { whole };
    let digits = rest[..size].replace('_', "");
    let integer = |digits, radix| u64::from_str_radix(digits, radix).ok().map(Scalar::from);
    let value = match digits.split_at_checked(2) {
        _ if has_fraction => digits.parse().ok().map(Scalar::Real),
        Some(("0x" | "0X", digits)) => integer(digits, 16),
        Some(("0b", digits)) => integer(digits, 2),
        _ => integer(&digits, 10),
    };
    let problem = "this is not a number of 64 bits; write one like 4096, 0x1000 or 0b101";
    (size, value.map(Token::Number).ok_or(problem))
}

/// A backslash takes the next character as it is.
fn quoted(rest: &str, quote: char) -> Cut<'_> {
    let (mut text, mut characters) = (String::new(), rest.char_indices().skip(1));
    while let Some((offset, character)) = characters.next() {
        match character {
            '\\' => text.extend(characters.next().map(|(_, escaped)| escaped)),
            _ if character == quote => return (offset + 1, Ok(Token::Text(text))),
            _ => text.push(character),
        }
    }
    (rest.len(), Err("this text has no closing quote"))
}

fn symbol(rest: &str, first: char) -> Cut<'_> {
    match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        Some(symbol) => (symbol.len(), Ok(Token::Symbol(symbol))),
        None if rest.starts_with("=~") => (2, Err("write ~ to match a pattern with * and ?")),
        None if first == '=' => (1, Err("write == to compare")),
        None if first == '[' => {
            (1, Err("write a set in braces, as in {1, 2}; text goes in quotes"))
        }
        None => (first.len_utf8(), Err("this character means nothing here; text goes in quotes")),
    }
}
