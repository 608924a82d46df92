//! `skidless repair`.

use std::process::ExitCode;

use skidless_rewrite::{KeepAll, Rewriter};

use crate::rewriting::{RewriteArgs, announce};

pub fn run(args: RewriteArgs) -> anyhow::Result<ExitCode> {
    let (profile, file) = args.open()?;
    announce(&Rewriter::new(&profile)?.write(file, || KeepAll)?, &args.output);
    Ok(ExitCode::SUCCESS)
}
