//! `skidless check`.

use std::process::ExitCode;

use crate::reading::{InputArgs, SelectionArgs};
use crate::stdout::FormatArgs;

#[derive(clap::Args)]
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
    args.selection.selection(&profile)?;
    let mut grid = skidless_output::grid::Grid::new(["event", "samples"]);
    for event in profile.events() {
        use skidless_output::grid::Cell;
        grid.rows.push(vec![Cell::text(&event.name), Cell::count(event.samples)]);
    }
    crate::stdout::print(|out| grid.write(args.format.format(), crate::stdout::width(), out))?;
    crate::reading::warn(&skidless_analysis::findings::of(&profile, &Default::default()));
    Ok(ExitCode::SUCCESS)
}
