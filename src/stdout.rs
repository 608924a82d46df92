//! Where results go.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use skidless_output::document::Format;

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    Text,
    Csv,
    Json,
}

#[derive(clap::Args)]
pub struct FormatArgs {
    /// The form of the output
    #[arg(long, value_enum, default_value = "text")]
    format: FormatName,
}

impl FormatArgs {
    pub fn format(&self) -> Format {
        match self.format {
            FormatName::Text => Format::Text,
            FormatName::Csv => Format::Csv,
            FormatName::Json => Format::Json,
        }
    }
}

/// The columns that text must fit: `COLUMNS`, or the terminal's. Elsewhere nothing is shortened.
pub fn width() -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let actual = || Some(rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_col.into());
    asked.or_else(actual).filter(|&columns| columns > 0)
}

/// Runs `write` on buffered standard output.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    crate::reading::clear_progress();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).context("cannot write the output")
}
