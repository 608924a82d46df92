//! `skidless compact`.

use std::process::ExitCode;

use anyhow::ensure;
use skidless_rewrite::compact;

use crate::failure::usage;
use crate::rewriting::{RewriteArgs, announce};

#[derive(clap::Args)]
#[command(mut_arg("max_stack", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    files: RewriteArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        args.files.input.options()?.max_stack == usize::MAX,
        usage("`compact` keeps every frame; give --max-stack to the command that reads its output")
    );
    let (profile, file) = args.files.open()?;
    ensure!(
        compact::has_dumps(&profile),
        "the recording has no stack dumps to compact; only --call-graph dwarf records them"
    );
    announce(&compact::compact(&profile, file)?, &args.files.output);
    Ok(ExitCode::SUCCESS)
}
