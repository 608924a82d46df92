//! The flags of every command that prints an analysis.

use skidless_engine::{Field, Formats, Profile, Selection};
use skidless_output::document::{Document, Format, Style};
use skidless_output::views::{self, Request};

use super::{InputArgs, SelectionArgs};
use crate::failure::usage;
use crate::stdout::{self, FormatArgs};

#[derive(clap::Args)]
pub struct ViewArgs {
    #[command(flatten)]
    format: FormatArgs,
    /// Keep names whole in text, with all their template arguments
    #[arg(long)]
    full_symbols: bool,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

impl ViewArgs {
    pub fn format(&self) -> Format {
        self.format.format()
    }

    pub fn open(&self) -> anyhow::Result<(Profile, Selection)> {
        let profile = self.input.open()?;
        let selection = self.selection.selection(&profile)?;
        Ok((profile, selection))
    }

    pub fn request<'a>(
        &self,
        profile: &'a Profile,
        selection: &'a Selection,
        keys: &'a [Field],
        least_percent: f64,
    ) -> Request<'a> {
        Request { profile, selection, keys, least_percent, format: self.format() }
    }

    pub fn style(&self, profile: &Profile) -> Style {
        let (whole_names, jobs) = (self.full_symbols, profile.options.jobs.get());
        let width = stdout::width().filter(|_| !whole_names);
        Style { width, whole_names, jobs, ..Style::default() }
    }

    pub fn print(&self, document: Document<'_>, style: Style) -> anyhow::Result<()> {
        // Findings come first, so that they are seen above `| head` too.
        super::warn(&document.findings);
        stdout::print(|out| document.write(self.format(), style, out))
    }
}

/// Reads a value of `--sort`.
pub fn sort_keys(sort: Option<&str>, usual: &str) -> anyhow::Result<Vec<Field>> {
    views::sort_keys(sort.unwrap_or(usual), usual).map_err(usage)
}

/// The same, where the fields of some tracepoints are keys too.
pub fn sort_keys_with(
    sort: Option<&str>,
    usual: &str,
    formats: &Formats,
) -> anyhow::Result<Vec<Field>> {
    views::sort_keys_with(sort.unwrap_or(usual), usual, formats).map_err(usage)
}

/// Reads a value of `--percent-limit`.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("give a percentage from 0 to 100")
}

/// Reads a value of `--field-separator`.
pub fn separator(text: &str) -> Result<&'static str, &'static str> {
    match text {
        "" | "." => Err("give any text but a full stop, which replaces separators within names"),
        _ => Ok(text.to_owned().leak()),
    }
}
