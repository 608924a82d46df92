//! `skidless values`.

mod record;
mod report;

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
enum Command {
    /// Record the arguments and callers of functions
    #[command(disable_help_flag = true)]
    Record(super::record::Args),
    /// Show each argument's commonest values and histogram, by caller
    Report(report::Args),
}

pub(super) fn record_description() -> clap::Command {
    super::record::command::<record::Calls>()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(args),
    }
}
