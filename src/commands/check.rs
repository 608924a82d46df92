//! `skidless check`.

use std::process::ExitCode;

use crate::reading::{InputArgs, SelectionArgs};
use crate::stdout::{self, FormatArgs};

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if the recording is cut, unfinished or corrupt.")]
pub struct Args {
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let profile = args.input.open()?;
    let verdict = skidless_analysis::check::check(
        &profile,
        &args.selection.selection_as_recorded(&profile)?,
    )?;
    let format = args.format.format();
    stdout::print(|out| skidless_output::check::write(&verdict, format, stdout::width(), out))?;
    Ok(if verdict.complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
