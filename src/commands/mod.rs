//! A module for each command.

mod annotate;
mod archive;
mod branches;
mod buildid_list;
mod c2c;
mod check;
mod compact;
mod diff;
mod doctor;
mod evlist;
mod export;
mod filter;
mod ibs;
mod import;
mod list;
mod mem;
mod merge;
mod record;
mod repair;
mod report;
mod script;
mod split;
mod stat;
mod values;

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
    /// Show a function's source and instructions, with their samples
    Annotate(annotate::Args),
    /// Compare two recordings
    Diff(diff::Args),
    /// Profile the values of functions' arguments
    Values(values::Args),
    /// Profile memory accesses
    Mem(mem::Args),
    /// Find cache lines that threads fight over
    C2c(c2c::Args),
    /// Show cache, TLB and branch rates from AMD IBS samples
    Ibs(ibs::Args),
    /// Show hot blocks, branches, loops and calls from branch stacks
    Branches(branches::Args),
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
    /// Write a recording with only some of the samples
    Filter(filter::Args),
    /// Rewrite stack dumps as plain call chains
    Compact(compact::Args),
    /// Bundle a recording with the binaries that it needs
    Archive(archive::Args),
    /// Turn a raw PEBS buffer into a recording
    Import(import::Args),
    /// Write a profile for another tool
    Export(export::Args),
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
            Self::Annotate(args) => annotate::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Values(args) => values::run(args),
            Self::Mem(args) => mem::run(args),
            Self::C2c(args) => c2c::run(args),
            Self::Ibs(args) => ibs::run(args),
            Self::Branches(args) => branches::run(args),
            Self::Check(args) => check::run(args),
            Self::Evlist(args) => evlist::run(args),
            Self::BuildidList(args) => buildid_list::run(args),
            Self::Split(args) => split::run(args),
            Self::Merge(args) => merge::run(args),
            Self::Repair(args) => repair::run(args),
            Self::Filter(args) => filter::run(args),
            Self::Compact(args) => compact::run(args),
            Self::Archive(args) => archive::run(args),
            Self::Import(args) => import::run(args),
            Self::Export(args) => export::run(args),
            Self::Stat(args) => stat::run(args),
            Self::List(args) => list::run(args),
            Self::Doctor(args) => doctor::run(args),
        }
    }
}
