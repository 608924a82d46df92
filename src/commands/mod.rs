//! A module for each command.

mod doctor;
mod list;
mod record;
mod stat;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sample a command, a process or the whole machine into perf.data
    Record(Box<record::Args>),
    /// Count events
    Stat(stat::Args),
    /// List events and fields
    List(list::Args),
    /// Show what this machine can sample, and how to unlock the rest
    Doctor(doctor::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => record::run(*args),
            Self::Stat(args) => stat::run(args),
            Self::List(args) => list::run(args),
            Self::Doctor(args) => doctor::run(args),
        }
    }
}
