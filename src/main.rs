//! The `skidless` command.

mod commands;
mod failure;
mod reading;
mod stdout;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about, max_term_width = 100)]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    CommandLine::parse().command.run().unwrap_or_else(|error| failure::report(&error))
}
