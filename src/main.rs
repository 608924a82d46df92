//! The `skidless` command.

mod commands;
mod destination;
mod failure;
mod reading;
mod refusal;
mod rewriting;
mod stdout;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::parse().run().unwrap_or_else(|error| failure::report(&error))
}
