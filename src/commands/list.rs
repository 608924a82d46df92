//! `skidless list`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use skidless_engine::{FIELDS, Kind};
use skidless_hardware::ibs;
use skidless_output::document::{Cell, Table};
use skidless_pmu::{Machine, matches_glob};
use skidless_record::Survey;

use crate::stdout::{self, FormatArgs};

#[derive(clap::Args)]
#[command(override_usage = "skidless list [OPTIONS] [events|fields] [PATTERN]")]
pub struct Args {
    /// `events` or `fields` (both by default), and then a part of a name, a pattern with * and ?,
    /// or a kind: hardware, cache, software, tool, pmu, ibs, breakpoint, vendor or tracepoint
    #[arg(value_name = "WORDS", num_args = 0..=2)]
    words: Vec<String>,
    #[command(flatten)]
    format: FormatArgs,
}

/// A name, a kind and a description.
type Entry = [String; 3];

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let words = Vec::from_iter(args.words.iter().map(String::as_str));
    let (only, pattern) = match words[..] {
        [only @ ("events" | "fields"), ref rest @ ..] => (Some(only), rest.first().copied()),
        [_, _] => return Err(crate::failure::usage("give `events` or `fields`, and one pattern")),
        _ => (None, words.first().copied()),
    };
    let pattern = pattern.unwrap_or_default().to_lowercase();
    let mut entries = if only == Some("fields") { Vec::new() } else { events(&pattern) };
    if only != Some("events") {
        entries.extend(fields());
    }
    entries.retain(|entry| is_wanted(entry, &pattern));
    if entries.is_empty() {
        let _ = writeln!(std::io::stderr(), "nothing matches {pattern:?}");
    }
    let rows = Vec::from_iter(entries.into_iter().map(|entry| entry.map(Cell::from)));
    let table = Table::of_rows(["name", "kind", "description"], &rows);
    stdout::print(|out| table.write(args.format.format(), out))?;
    Ok(ExitCode::SUCCESS)
}

fn is_wanted([name, kind, _]: &Entry, pattern: &str) -> bool {
    let name = name.to_lowercase();
    match pattern {
        "hardware" | "hw" => kind == "hardware",
        "software" | "sw" => kind == "software",
        "cache" | "tool" | "pmu" | "breakpoint" | "vendor" | "tracepoint" => kind == pattern,
        _ if let Some(event) = ibs::Event::find(pattern) => {
            name == event.to_string().to_lowercase()
        }
        _ => name.contains(pattern) || matches_glob(pattern, &name),
    }
}

fn events(pattern: &str) -> Vec<Entry> {
    let (events, missing) = Survey::new(&Machine::read(Path::new("/"))).events();
    let entries = Vec::from_iter(
        events
            .into_iter()
            .map(|event| [event.name, event.kind.to_owned(), event.description])
            .chain(pseudo_events()),
    );
    if pattern.is_empty() || !entries.iter().any(|entry| is_wanted(entry, pattern)) {
        missing.iter().for_each(|why| drop(writeln!(std::io::stderr(), "note: {why}")));
    }
    entries
}

/// They are listed on any machine, since any can read a recording of them.
fn pseudo_events() -> impl Iterator<Item = Entry> {
    ibs::Event::all().iter().map(|event| {
        let number = event.number().map_or(String::new(), |number| format!(" ({number:X})"));
        [event.to_string(), "ibs".into(), format!("{}{number}", event.description())]
    })
}

fn fields() -> impl Iterator<Item = Entry> {
    FIELDS.iter().map(|field| {
        let kind = match field.kind {
            Kind::Text => "text field",
            Kind::Unsigned | Kind::Signed => "number field",
            Kind::Address => "address field",
        };
        let also = String::from_iter(field.aliases.iter().map(|alias| format!("; also {alias}")));
        [field.name.clone(), kind.to_owned(), format!("{}{also}", field.about)]
    })
}
