//! `skidless inject`.

use std::process::ExitCode;

use skidless_rewrite::{STANDARD_OUTPUT, inject, merge};

use crate::rewriting::{RewriteArgs, announce};

#[derive(clap::Args)]
#[command(mut_arg("output", |it| it.required(false).default_value(STANDARD_OUTPUT)))]
pub struct Args {
    /// Add the build ids that the recording lacks
    #[arg(short, long, alias = "buildid-all")]
    build_ids: bool,
    /// Changes nothing, since every command reads jitdump files by itself
    #[arg(short, long)]
    jit: bool,
    #[arg(short, long, hide = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[command(flatten)]
    files: RewriteArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (profile, file) = args.files.open()?;
    let write = if args.build_ids { inject::with_build_ids } else { merge };
    announce(&write(&profile, file)?, &args.files.output);
    Ok(ExitCode::SUCCESS)
}
