//! What perf has and skidless lacks. The tables of `docs/compatibility.md` are the only list of it,
//! so a message and the manual cannot disagree. They are read only after a mistake.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};

use crate::failure::{self, usage};

const PAGE: &str = include_str!("../docs/compatibility.md");

/// A flag or a subcommand of perf's.
struct Entry {
    /// As in `mem report`. It is empty for perf's own flags and commands.
    command: &'static str,
    /// A flag's short and long spelling, or else one word.
    names: Vec<&'static str>,
    support: &'static str,
}

fn entries() -> impl Iterator<Item = Entry> {
    let mut section = None;
    let rows = PAGE.lines().filter_map(move |line| {
        section = line.strip_prefix("## `").and_then(|it| it.strip_suffix('`')).or(section);
        Some((section, line.strip_prefix("| ")?.strip_suffix(" |")?.split_once(" | ")?))
    });
    rows.flat_map(|(section, (items, support))| {
        items.split('`').skip(1).step_by(2).map(move |item| {
            // The first table has whole command lines, such as `stat record`.
            let whole = item.rsplit_once(' ').unwrap_or(("", item));
            let (command, names) = section.map_or(whole, |command| (command, item));
            Entry { command, names: names.split(' ').collect(), support }
        })
    })
}

fn find(command: &str, word: &str) -> Option<Entry> {
    entries().find(|entry| entry.command == command && entry.names.contains(&word))
}

fn without_links(markdown: &str) -> String {
    let mut parts = markdown.split("](");
    let first = parts.next().into_iter();
    let texts = first.chain(parts.map(|it| it.split_once(')').map_or(it, |(_, rest)| rest)));
    String::from_iter(texts).replace('[', "")
}

/// The error for a flag or a subcommand of `command`, if the page calls it refused.
pub fn of(command: &str, word: &str) -> Option<anyhow::Error> {
    let Entry { names, support, .. } = find(command, word)?;
    let remedy = support.strip_prefix("Refused")?.strip_prefix("; ").unwrap_or("leave it out");
    let what = match word.starts_with('-') {
        true => names.join("/"),
        false => format!("`{}`", [command, word].join(" ").trim()),
    };
    Some(usage(format!("perf's {what} is not supported; {}", without_links(remedy))))
}

/// Fails as the page says, for what the parser takes and only the command can judge.
pub fn refuse(command: &str, word: &str) -> anyhow::Error {
    of(command, word).unwrap_or_else(|| usage(format!("perf's {word} is not supported")))
}

/// The names of the subcommands that `words` choose, with spaces between.
fn chosen_command(mut command: &clap::Command, words: &[OsString]) -> String {
    let mut names = Vec::new();
    for word in words {
        if let Some(inner) = command.find_subcommand(word) {
            command = inner;
            names.push(inner.get_name());
        } else if names.is_empty() && word != "help" {
            break;
        }
    }
    names.join(" ")
}

/// `None` if perf does not have `word` either.
fn explain(command: &str, word: &str) -> Option<anyhow::Error> {
    // `mem record` and the like take the flags of `record`.
    let shared = if command.ends_with(" record") { "record" } else { command };
    let negated = word.strip_prefix("--no-").and_then(|it| find(shared, &format!("--{it}")));
    let inner = format!("{command} report");
    // perf also takes flags between `mem` and its subcommand.
    let is_nested = command.contains(' ');
    let misplaced = find(&inner, word).or(find(shared, word).filter(|_| is_nested));
    let advice = negated.map(|_| format!("perf's {word} is not supported; leave it out"));
    let advice = advice.or(misplaced.map(|_| format!("put {word} after `record` or `report`")));
    [command, shared, &inner].into_iter().find_map(|it| of(it, word)).or(advice.map(usage))
}

/// Ends the program after the parser has rejected the command line, or has shown the help.
pub fn exit(mut error: clap::Error, described: &clap::Command) -> ! {
    let context = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => error.exit(),
    };
    let word = error.get(context).map(ToString::to_string).unwrap_or_default();
    let command = chosen_command(described, &crate::commands::words()[1..]);
    let takes_input = |it: &clap::Command| it.get_arguments().any(|it| it.get_id() == "input");
    let last = command.split(' ').try_fold(described, |outer, name| outer.find_subcommand(name));
    let is_recording = std::path::Path::new(&word).exists() && last.is_some_and(takes_input);
    let advice = match is_recording && command != "diff" {
        true => Some(usage(format!("put -i before the recording {word:?}"))),
        false => of(&command, "SYMBOL").filter(|_| !word.starts_with('-')),
    };
    if let Some(refusal) = explain(&command, &word).or(advice) {
        failure::report(&refusal);
        std::process::exit(error.exit_code());
    }
    // The tip to pass a flag on as a value, with `--`, is never what was meant.
    error.remove(ContextKind::Suggested);
    error.exit()
}
