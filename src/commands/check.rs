//! `skidless check`.

use std::process::ExitCode;

use crate::reading::ViewArgs;
use crate::stdout;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if the recording is cut, unfinished or corrupt.")]
pub struct Args {
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let profile = args.view.input.open()?;
    let verdict = skidless_analysis::check::check(
        &profile,
        &args.view.selection.selection_as_recorded(&profile)?,
    )?;
    let format = args.view.format();
    stdout::print(|out| skidless_output::check::write(&verdict, format, stdout::width(), out))?;
    Ok(if verdict.complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
