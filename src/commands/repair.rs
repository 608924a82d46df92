//! `skidless repair`.

use std::process::ExitCode;

use skidless_rewrite::merge;

use crate::rewriting::{RewriteArgs, announce};

pub fn run(args: RewriteArgs) -> anyhow::Result<ExitCode> {
    let (profile, file) = args.open()?;
    announce(&merge(&profile, file)?, &args.output);
    Ok(ExitCode::SUCCESS)
}
