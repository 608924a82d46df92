//! A module for each command.

mod buildid_list;
mod check;
mod doctor;
mod evlist;
mod list;
mod merge;
mod record;
mod repair;
mod report;
mod script;
mod split;
mod stat;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
pub enum Command {
    /// Sample a command, a process or the whole machine into perf.data
    Record(record::Args),
    /// Show where the samples fell
    Report(report::Args),
    /// Print each sample, as `perf script` does
    Script(script::Args),
    /// Say how far a recording can be trusted
    Check(check::Args),
    /// List a recording's events
    Evlist(evlist::Args),
    /// List a recording's binaries and their build ids
    BuildidList(buildid_list::Args),
    /// Write one recording for each event
    Split(split::Args),
    /// Join recordings into one
    Merge(merge::Args),
    /// Rewrite a damaged recording as a file that perf reads
    Repair(repair::Args),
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
            Self::Record(args) => record::run(args),
            Self::Report(args) => report::run(args),
            Self::Script(args) => script::run(args),
            Self::Check(args) => check::run(args),
            Self::Evlist(args) => evlist::run(args),
            Self::BuildidList(args) => buildid_list::run(args),
            Self::Split(args) => split::run(args),
            Self::Merge(args) => merge::run(args),
            Self::Repair(args) => repair::run(args),
            Self::Stat(args) => stat::run(args),
            Self::List(args) => list::run(args),
            Self::Doctor(args) => doctor::run(args),
        }
    }
}
