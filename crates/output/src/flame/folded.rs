//! A line for each stack: its frames from the root, with `;` between, and then its figure.

use std::borrow::Cow;
use std::io::{self, Write};

use skidless_analysis::flame::{Graph, Stacks};
use skidless_engine::EventId;

use super::Measure;
use crate::escape;

pub fn write(
    mut stacks: Stacks,
    events: &[EventId],
    measure: Measure,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Names that differ only in what is replaced become one.
    stacks.frames.iter_mut().for_each(|frame| frame.name = safe(&frame.name));
    let graph = Graph::whole((&stacks, events));
    // The current stack, and where its frame at each depth ends.
    let (mut line, mut ends) = (String::new(), Vec::new());
    for node in &graph.nodes {
        ends.truncate(node.depth as usize);
        line.truncate(ends.last().copied().unwrap_or(0));
        line.extend([
            if node.depth == 0 { "" } else { ";" },
            &graph.frames[node.function as usize].name,
        ]);
        ends.push(line.len());
        if node.ending.now.samples > 0 {
            writeln!(out, "{line} {}", measure.of(node.ending.now))?;
        }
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
