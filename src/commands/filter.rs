//! `skidless filter`.

use std::io::Write;
use std::process::ExitCode;

use skidless_analysis::findings::counted;

use crate::failure::usage;
use crate::reading::SelectionArgs;
use crate::rewriting::{RewriteArgs, announce};

#[derive(clap::Args)]
#[command(after_help = "Pseudo events become events of the file, which perf can report.")]
pub struct Args {
    #[command(flatten)]
    files: RewriteArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (profile, file) = args.files.open()?;
    let mut selection = args.selection.selection_as_recorded(&profile)?;
    if selection.is_everything() {
        selection = args.selection.selection(&profile)?;
    }
    if selection.is_everything() {
        return Err(usage("say which samples to keep, with --where or --event"));
    }
    let (written, dropped) = skidless_rewrite::filter::filter(&profile, &selection, file)?;
    announce(&written, &args.files.output);
    let _ = writeln!(std::io::stderr(), "dropped {}", counted(dropped, "sample"));
    Ok(ExitCode::SUCCESS)
}
