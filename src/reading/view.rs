//! The flags of every command that prints an analysis.

use skidless_engine::{Profile, Selection};
use skidless_output::grid::Format;

use super::{InputArgs, SelectionArgs};
use crate::stdout::FormatArgs;

#[derive(clap::Args)]
pub struct ViewArgs {
    #[command(flatten)]
    format: FormatArgs,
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
}

/// Reads a value of `--percent-limit`.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("give a percentage from 0 to 100")
}
