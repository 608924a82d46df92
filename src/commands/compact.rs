//! `skidless compact`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    Err(crate::failure::usage("`compact` is not implemented"))
}
