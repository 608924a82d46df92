//! `skidless branches`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    Err(crate::failure::usage("`branches` is not implemented"))
}
