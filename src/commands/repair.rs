//! `skidless repair`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skidless_analysis::findings::counted;
use skidless_engine::{Options, Profile};
use skidless_output::escape;
use skidless_rewrite::{KeepAll, OutputFile, Rewriter, Written};

use crate::reading::InputArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    rewrite(&args.input.paths()?, args.input.options()?, &args.output)
}

/// Writes all of `inputs` into one file.
pub fn rewrite(inputs: &[PathBuf], options: Options, output: &Path) -> anyhow::Result<ExitCode> {
    let file = OutputFile::create(output, inputs)?;
    let profile = Profile::open(inputs, options)?;
    announce(&Rewriter::new(&profile)?.write(file, || KeepAll)?, output);
    Ok(ExitCode::SUCCESS)
}

/// On standard error, since standard output may be the recording.
pub fn announce(written: &Written, path: &Path) {
    crate::reading::warn(&written.findings);
    let (samples, megabytes) = (counted(written.samples, "sample"), written.bytes as f64 / 1e6);
    let path = path.to_string_lossy();
    let path = escape::for_terminal(&path);
    let _ = writeln!(std::io::stderr(), "wrote {samples} ({megabytes:.3} MB) to {path}");
}
