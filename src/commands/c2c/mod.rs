//! `skidless c2c`.

mod record;
mod report;

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
enum Action {
    /// Sample loads and stores, to find cache lines that threads fight over
    #[command(alias = "rec")]
    Record(super::mem::Words),
    /// Rank contended cache lines, and show who reads and writes each offset
    #[command(alias = "rep")]
    Report(report::Args),
}

pub(super) fn record_description() -> clap::Command {
    super::record::command::<record::Sharing>()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.action {
        Action::Record(words) => words.record::<record::Sharing>(Vec::new()),
        Action::Report(report) => report::run(report),
    }
}
