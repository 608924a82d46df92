//! `skidless merge`.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;

use skidless_engine::{Options, Profile};
use skidless_findings::{Finding, Kind};
use skidless_rewrite::{OutputFile, merge};

use crate::reading;
use crate::rewriting::announce;

#[derive(clap::Args)]
pub struct Args {
    /// The recordings to join, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "input")]
    files: Vec<PathBuf>,
    /// A recording to put before those; may be repeated
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Threads to use; the output never depends on it [default: one for each CPU]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = [args.input, args.files].concat();
    reading::check_standard_input(&paths, "-")?;
    let mut seen = BTreeSet::new();
    let is_repeat =
        |path: &&PathBuf| path.metadata().is_ok_and(|it| !seen.insert((it.dev(), it.ino())));
    if let Some(path) = paths.iter().find(is_repeat) {
        let message = format!("{path:?} is given more than once, and its samples count each time");
        reading::warn(&[Finding::new(Kind::RepeatedInput, message)]);
    }
    let mut options = Options::default();
    options.jobs = args.jobs.unwrap_or(options.jobs);
    let file = OutputFile::create(&args.output, &paths)?;
    let profile = Profile::open(&paths, options)?;
    announce(&merge(&profile, file)?, &args.output);
    Ok(ExitCode::SUCCESS)
}
