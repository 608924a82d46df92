//! A module for each command.

mod annotate;
mod archive;
mod branches;
mod buildid_list;
mod c2c;
mod check;
mod compact;
mod completions;
mod diff;
mod doctor;
mod evlist;
mod export;
mod filter;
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
mod top;
mod values;
mod view;

use std::io::Write;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use crate::rewriting::RewriteArgs;

#[derive(Parser)]
#[command(name = "skidless", version, about, max_term_width = 100)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

/// The whole command line, with the flags that the recording commands parse in a second step.
fn described() -> clap::Command {
    let in_full = |command: clap::Command, full: clap::Command| {
        command.mut_subcommand("record", |_| full.bin_name(clap::builder::Resettable::Reset))
    };
    in_full(CommandLine::command(), record::command::<record::Plain>())
        .mut_subcommand("values", |it| in_full(it, values::record_description()))
        .mut_subcommand("mem", |it| in_full(it, mem::record_description()))
        .mut_subcommand("c2c", |it| in_full(it, c2c::record_description()))
}

/// Exits after a mistake or the help.
pub fn parse() -> Command {
    if std::env::args_os().nth(1).is_some_and(|word| word == "help") {
        described().get_matches();
    }
    CommandLine::try_parse().map_or_else(|error| refuse(&error), |line| line.command)
}

fn refuse(error: &clap::Error) -> ! {
    if !matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand) {
        error.exit();
    }
    let _ = error.print();
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    let advice = match word.is_some_and(|word| !word.starts_with('-')) {
        true => "If it is a recording, put -i before it.",
        false => {
            "If it is perf's, it is not supported; the manual's compatibility.md lists what is."
        }
    };
    let _ = writeln!(std::io::stderr(), "{advice}");
    std::process::exit(error.exit_code())
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
pub enum Command {
    /// Sample a command, a process or the whole machine into perf.data
    Record(record::Args),
    /// Show where the samples fell
    Report(report::Args),
    /// Show where the time is going right now
    Top(top::Args),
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
    #[command(flatten)]
    View(view::Command),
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
    Repair(RewriteArgs),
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
    /// Print the completions for a shell
    Completions(completions::Args),
    /// Write the man pages
    ManPages(completions::ManArgs),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => record::run(args),
            Self::Report(args) => report::run(args),
            Self::Top(args) => top::run(args),
            Self::Script(args) => script::run(args),
            Self::Annotate(args) => annotate::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Values(args) => values::run(args),
            Self::Mem(args) => mem::run(args),
            Self::C2c(args) => c2c::run(args),
            Self::View(command) => view::run(command),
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
            Self::Completions(args) => completions::run(args),
            Self::ManPages(args) => completions::man_pages(args),
        }
    }
}
