//! `skidless split`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skidless_output::grid::{Cell, Grid};
use skidless_rewrite::STANDARD_OUTPUT;

use crate::failure::usage;
use crate::reading::InputArgs;
use crate::stdout::FormatArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the parts, which is made if need be
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.output == Path::new(STANDARD_OUTPUT) || args.output.is_file() {
        return Err(usage("`split` writes a file for each event; name a folder with -o"));
    }
    let parts = skidless_rewrite::split(&args.input.open()?, &args.output)?;
    let mut grid = Grid::new(["event", "samples", "file"]);
    for part in &parts {
        let file = Cell::text(part.path.to_string_lossy());
        grid.rows.push(vec![Cell::text(&part.event), Cell::count(part.written.samples), file]);
    }
    crate::stdout::print(|out| grid.write(args.format.format(), None, out))?;
    parts.iter().take(1).for_each(|part| crate::reading::warn(&part.written.findings));
    Ok(ExitCode::SUCCESS)
}
