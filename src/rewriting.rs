//! What every command that writes one recording from others shares.

use std::io::Write;
use std::path::{Path, PathBuf};

use skidless_engine::Profile;
use skidless_findings::counted;
use skidless_output::escape;
use skidless_rewrite::{OutputFile, Written};

use crate::reading::{self, InputArgs};

#[derive(clap::Args)]
pub struct RewriteArgs {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub input: InputArgs,
}

impl RewriteArgs {
    /// An output that cannot be written is refused before the inputs are read.
    pub fn open(&self) -> anyhow::Result<(Profile, OutputFile)> {
        let (paths, options) = (self.input.paths()?, self.input.options()?);
        let file = OutputFile::create(&self.output, &paths)?;
        Ok((Profile::open(&paths, options)?, file))
    }
}

/// On standard error, since standard output may be the recording.
pub fn announce(written: &Written, path: &Path) {
    reading::warn(&written.findings);
    let (samples, megabytes) = (counted(written.samples, "sample"), written.bytes as f64 / 1e6);
    let path = path.to_string_lossy();
    let path = escape::for_terminal(&path);
    let _ = writeln!(std::io::stderr(), "wrote {samples} ({megabytes:.3} MB) to {path}");
}
