//! `skidless filter`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use skidless_analysis::findings::counted;
use skidless_engine::Profile;
use skidless_rewrite::OutputFile;

use crate::failure::usage;
use crate::reading::{InputArgs, SelectionArgs};

#[derive(clap::Args)]
#[command(after_help = "Pseudo events become events of the file, which perf can report.")]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = args.input.paths()?;
    let file = OutputFile::create(&args.output, &paths)?;
    let profile = Profile::open(&paths, args.input.options()?)?;
    let mut selection = args.selection.selection_as_recorded(&profile)?;
    if selection.is_everything() {
        selection = args.selection.selection(&profile)?;
    }
    if selection.is_everything() {
        return Err(usage("say which samples to keep, with --where or --event"));
    }
    let (written, dropped) = skidless_rewrite::filter::filter(&profile, &selection, file)?;
    super::repair::announce(&written, &args.output);
    let _ = writeln!(std::io::stderr(), "dropped {}", counted(dropped, "sample"));
    Ok(ExitCode::SUCCESS)
}
