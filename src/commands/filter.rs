//! `skidless filter`.

use std::io::Write;
use std::process::ExitCode;

use skidless_findings::counted;
use skidless_output::escape;
use skidless_rewrite::filter::{Outcome, filter};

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
        selection = args.selection.selection_to_list(&profile)?;
    }
    if selection.is_everything() {
        return Err(usage("say which samples to keep, with --where or --event"));
    }
    let (written, outcomes) = filter(&profile, &selection, file)?;
    announce(&written, &args.files.output);
    for Outcome { event, kept, dropped } in outcomes {
        let (event, kept) = (escape::for_terminal(&event), counted(kept, "sample"));
        let _ = writeln!(std::io::stderr(), "{event}: kept {kept}, dropped {dropped}");
    }
    Ok(ExitCode::SUCCESS)
}
