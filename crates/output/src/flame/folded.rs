//! A line for each stack: its frames from the root, with `;` between, and then its figure.

use std::borrow::Cow;
use std::io::{self, Write};

use skidless_analysis::flame::Stacks;

use super::Measure;
use crate::escape;

pub fn write(stacks: &Stacks, measure: Measure, out: &mut dyn Write) -> io::Result<()> {
    // Before sorting, since names that differ only in what is replaced become one.
    let stacks = stacks.renamed(|frame| safe(&frame.name));
    for (frames, weight) in stacks.sorted() {
        for (depth, frame) in frames.enumerate() {
            out.write_all(if depth == 0 { b"" } else { b";" })?;
            out.write_all(frame.name.as_bytes())?;
        }
        writeln!(out, " {}", measure.of(weight))?;
    }
    Ok(())
}

/// The format has no escapes. Its readers trim lines, skip those that begin with `#`, and take a
/// number before the last for a second figure.
fn safe(name: &str) -> String {
    let name = escape::for_terminal(name).replace(';', ":");
    let name: Cow<str> = match name.trim().rsplit_once(' ') {
        Some((head, last)) if last.parse::<f64>().is_ok() => format!("{head}_{last}").into(),
        _ => name.trim().into(),
    };
    match name.strip_prefix('#') {
        Some(rest) => format!("\\x23{rest}"),
        None if name.is_empty() => "[none]".into(),
        None => name.into(),
    }
}
