//! A module for each command.

mod annotate;
mod archive;
mod branches;
mod buildid_cache;
mod buildid_list;
mod c2c;
mod check;
mod compact;
mod completions;
mod diff;
mod doctor;
mod evlist;
mod explain;
mod export;
mod filter;
mod import;
mod inject;
mod list;
mod mem;
mod merge;
mod overview;
mod record;
mod repair;
mod report;
mod script;
mod split;
mod stat;
mod top;
mod values;
mod version;
mod view;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::rewriting::RewriteArgs;
use crate::{failure, refusal};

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

/// The command line, with perf's own flags before the command respelled.
pub fn words() -> Vec<OsString> {
    let mut words = Vec::from_iter(std::env::args_os());
    // Nothing here starts a pager.
    while words.get(1).is_some_and(|word| word == "--no-pager") {
        words.remove(1);
    }
    let version: &[&str] = match words.get(1).and_then(|word| word.to_str()) {
        Some("-v" | "--version") => &["version"],
        Some("-vv") => &["version", "--build-options"],
        _ => return words,
    };
    words.splice(1..2, version.iter().map(OsString::from));
    words
}

/// Exits after a mistake or the help.
pub fn parse() -> Command {
    parse_words(words())
}

fn parse_words(words: Vec<OsString>) -> Command {
    let wants_help = words.get(1).is_some_and(|word| word == "help");
    let command = if wants_help { described() } else { CommandLine::command() };
    let command = overview::with_groups(command);
    let matches = command.try_get_matches_from(&words).unwrap_or_else(|error| reject(error));
    if let Some(refusal) = subcommand_of_stat(&matches, &words) {
        failure::report(&refusal);
        std::process::exit(2);
    }
    CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| reject(error)).command
}

fn reject(error: clap::Error) -> ! {
    refusal::exit(error, &CommandLine::command())
}

/// `stat record` and `stat report` are perf's. Only after `--` are these the names of programs.
fn subcommand_of_stat(matches: &clap::ArgMatches, words: &[OsString]) -> Option<anyhow::Error> {
    let mut command = matches.subcommand_matches("stat")?.try_get_raw("command").ok()??;
    let is_program = words[words.len() - command.len() - 1] == "--";
    let word = command.next()?.to_str().filter(|word| word.len() > 2 && !is_program)?;
    refusal::of("stat", ["record", "report"].into_iter().find(|name| name.starts_with(word))?)
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
pub enum Command {
    /// Record a program, and show the causes of its time
    Explain(explain::Args),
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
    /// Add binaries to the build-id cache, or list or remove them
    BuildidCache(buildid_cache::Args),
    /// Copy a recording, with the build ids that it lacks
    Inject(inject::Args),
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
    /// Print the version
    Version(version::Args),
    /// Print the completions for a shell
    Completions(completions::Args),
    /// Write the man pages
    ManPages(completions::ManArgs),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Explain(args) => explain::run(args),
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
            Self::BuildidCache(args) => buildid_cache::run(args),
            Self::Inject(args) => inject::run(args),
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
            Self::Version(args) => version::run(args),
            Self::Completions(args) => completions::run(args),
            Self::ManPages(args) => completions::man_pages(args),
        }
    }
}
