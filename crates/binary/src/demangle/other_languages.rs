//! The other languages whose names perf or binutils demangle. No crate covers them.

use super::system;

pub(super) fn demangle(name: &str) -> Option<String> {
    match name.as_bytes() {
        [b'_', b'D', b'1'..=b'9', ..] => system::d(name),
        [b'c', b'a', b'm', b'l', b'A'..=b'Z', ..] => Some(ocaml(&name[4..])),
        [b'L', ..] => java(&name[1..]),
        _ => None,
    }
}

/// Two underscores stand for a dot, and `$` with two hexadecimal digits for any other byte.
fn ocaml(name: &str) -> String {
    let dotted = name.replace("__", ".");
    let mut parts = dotted.split('$');
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| {
        let byte = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(u8::is_ascii_graphic) {
            Some(byte) => format!("{text}{}{}", char::from(byte), &part[2..]),
            None => format!("{text}${part}"),
        }
    })
}

/// As a JVMTI agent writes a method, after the first letter: `java/lang/String;charAt(I)C`.
fn java(name: &str) -> Option<String> {
    let (class, rest) = name.split_once(';')?;
    let (method, rest) = rest.split_once('(')?;
    let (mut rest, _) = rest.split_once(')')?;
    let mut parameters = Vec::new();
    while !rest.is_empty() {
        let element = rest.trim_start_matches('[');
        let dimensions = rest.len() - element.len();
        let (name, after) = match element.split_at_checked(1)? {
            ("L", after) => after.split_once(';')?,
            (letter, after) => {
                let names = ["byte", "char", "double", "float", "int", "long", "short", "boolean"];
                (names["BCDFIJSZ".find(letter)?], after)
            }
        };
        parameters.push(name.to_owned() + &"[]".repeat(dimensions));
        rest = after;
    }
    Some(format!("{class}.{method}({})", parameters.join(", ")).replace('/', "."))
}
