//! `skidless compact`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use skidless_engine::Profile;
use skidless_rewrite::{OutputFile, compact};

use crate::failure::usage;
use crate::reading::InputArgs;

#[derive(clap::Args)]
#[command(mut_arg("max_stack", |arg| arg.hide(true)))]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (inputs, options) = (args.input.paths()?, args.input.options()?);
    ensure!(
        options.max_stack == usize::MAX,
        usage("`compact` keeps every frame; give --max-stack to the command that reads its output")
    );
    let file = OutputFile::create(&args.output, &inputs)?;
    let profile = Profile::open(&inputs, options)?;
    ensure!(
        compact::has_dumps(&profile),
        "the recording has no stack dumps to compact; only --call-graph dwarf records them"
    );
    super::repair::announce(&compact::compact(&profile, file)?, &args.output);
    Ok(ExitCode::SUCCESS)
}
