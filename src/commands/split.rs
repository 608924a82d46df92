//! `skidless split`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skidless_output::document::Table;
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
    let table = Table::of(args.format.format(), &parts)
        .column("event", "event", |part| &*part.event)
        .column("samples", "samples", |part| part.written.samples)
        .column("file", "file", |part| part.path.to_string_lossy())
        .finish();
    crate::stdout::print(|out| table.write(args.format.format(), out))?;
    parts.iter().take(1).for_each(|part| crate::reading::warn(&part.written.findings));
    Ok(ExitCode::SUCCESS)
}
