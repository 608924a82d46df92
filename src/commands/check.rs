//! `skidless check`.

use std::process::ExitCode;

use skidless_analysis::check::check;
use skidless_output::views::check::document;

use crate::reading::ViewArgs;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if the recording is cut, unfinished or corrupt.")]
pub struct Args {
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let profile = args.view.input.open()?;
    let verdict = check(&profile, &args.view.selection.selection_as_recorded(&profile)?)?;
    args.view.print(document(&verdict, args.view.format()), args.view.style(&profile))?;
    Ok(if verdict.complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
