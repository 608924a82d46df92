//! `skidless merge`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skidless_analysis::findings::Finding;
use skidless_engine::{Options, STANDARD_INPUT};

use crate::failure::usage;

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
    let from_pipe = paths.iter().filter(|path| *path == Path::new(STANDARD_INPUT)).count();
    if from_pipe > usize::from(!std::io::stdin().is_terminal()) {
        return Err(usage(
            "`-` reads a recording from standard input; give it once, and pipe one in",
        ));
    }
    let mut seen = BTreeSet::new();
    let is_repeat =
        |path: &&PathBuf| path.metadata().is_ok_and(|it| !seen.insert((it.dev(), it.ino())));
    if let Some(path) = paths.iter().find(is_repeat) {
        let message = format!("{path:?} is given more than once, and its samples count each time");
        crate::reading::warn(&[Finding::new("repeated-input", message)]);
    }
    let mut options = Options::default();
    options.jobs = args.jobs.unwrap_or(options.jobs);
    super::repair::rewrite(&paths, options, &args.output)
}
