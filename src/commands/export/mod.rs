//! `skidless export`.

mod flame;

use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use skidless_analysis::branches::BinaryProfile;
use skidless_binary::{Binary, Finder, SearchPaths, Unavailable};
use skidless_output::export::{bolt, llvm};

use crate::failure::usage;
use crate::reading::{self, InputArgs, SelectionArgs};
use crate::stdout;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// A line for each distinct stack, for FlameGraph, inferno and speedscope
    Folded,
    /// A flame graph, as SVG
    Flamegraph,
    /// BOLT's pre-aggregated profile, for perf2bolt --pa
    Bolt,
    /// An unsymbolized profile, for llvm-profgen --unsymbolized-profile
    Llvm,
}

#[derive(clap::Args)]
pub struct Args {
    /// The format to write
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Target,
    /// The program or library to optimise, for bolt and llvm
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    flame: flame::FlameArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.protect_inputs()?;
    match args.to {
        Target::Folded => flame::folded(&args)?,
        Target::Flamegraph => flame::graph(&args)?,
        Target::Bolt => for_optimiser(&args, bolt::write)?,
        Target::Llvm => for_optimiser(&args, llvm::write)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn for_optimiser(
    args: &Args,
    write: fn(&BinaryProfile, &mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let path = args.binary.as_ref().ok_or_else(|| {
        usage(
            "this format describes one binary; name the recorded program or library with --binary",
        )
    })?;
    let binary = open_binary(path).with_context(|| format!("cannot use --binary {path:?}"))?;
    let profile = args.input.open()?;
    let own = BinaryProfile::of(&binary, &profile, &args.selection.selection(&profile)?)
        .with_context(|| format!("the profile of {path:?} would be empty"))?;
    reading::warn(&own.findings);
    args.deliver(|out| write(&own, out))
}

fn open_binary(path: &Path) -> anyhow::Result<Binary> {
    let path = path.canonicalize()?;
    let finder = Finder::new(SearchPaths::default());
    finder.user(path.as_os_str().as_bytes(), None, None).map_err(|why| match why {
        Unavailable::Unreadable { cause, .. } => anyhow::anyhow!(cause),
        other => other.into(),
    })
}

impl Args {
    fn protect_inputs(&self) -> anyhow::Result<()> {
        let identity = |path: &PathBuf| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let Some(output) = self.output.as_ref().and_then(identity) else { return Ok(()) };
        let inputs = self.input.paths()?;
        match inputs.iter().chain(&self.binary).find(|it| identity(it) == Some(output)) {
            Some(input) => Err(usage(format!("-o would overwrite {input:?}; name another file"))),
            None => Ok(()),
        }
    }

    /// Writes to the file that `-o` names, which is not touched before.
    fn deliver(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        let Some(path) = self.output.as_ref().filter(|path| *path != Path::new("-")) else {
            return stdout::print(write);
        };
        let written = std::fs::File::create(path).and_then(|file| {
            let mut out = BufWriter::new(file);
            write(&mut out).and_then(|()| out.flush())
        });
        written.with_context(|| format!("cannot write {path:?}"))
    }
}
