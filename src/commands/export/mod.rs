//! `skidless export`.

mod flame;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use skidless_analysis::branches::BinaryProfile;
use skidless_binary::{Binary, Finder, SearchPaths, Unavailable};
use skidless_engine::Error;
use skidless_findings::Finding;
use skidless_output::export::{Request, bolt, firefox, llvm, parquet, pprof};
use skidless_rewrite::OutputFile;

use crate::destination::Destination;
use crate::failure::usage;
use crate::reading::{self, InputArgs, SelectionArgs};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// A line for each distinct stack, for FlameGraph, inferno and speedscope
    Folded,
    /// A flame graph, as SVG
    Flamegraph,
    /// A gzipped profile, for go tool pprof
    Pprof,
    /// A track for each thread, for the Firefox Profiler
    Firefox,
    /// A row for each sample, for SQL engines such as DuckDB and Spark
    Parquet,
    /// BOLT's pre-aggregated profile, for perf2bolt --pa
    Bolt,
    /// An unsymbolized profile, for llvm-profgen --unsymbolized-profile
    Llvm,
}

#[derive(clap::Args)]
#[command(mut_args(SelectionArgs::as_in_report))]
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
    /// The recorded machine's name, for pprof, firefox and parquet [default: as recorded]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Leave source lines out of pprof, firefox and parquet, which spares reading them
    #[arg(long)]
    no_lines: bool,
    #[command(flatten)]
    flame: flame::FlameArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(output) = &args.output {
        OutputFile::check_view(output, &args.inputs()?)?;
    }
    let is_of_samples = matches!(args.to, Target::Pprof | Target::Firefox | Target::Parquet);
    if !is_of_samples && (args.host.is_some() || args.no_lines) {
        return Err(usage("--host and --no-lines are for pprof, firefox and parquet; remove them"));
    }
    if args.flame.are_given() && !matches!(args.to, Target::Folded | Target::Flamegraph) {
        return Err(usage("--inverted, --split-by and --by-samples are for folded and flamegraph"));
    }
    match args.to {
        Target::Folded => flame::folded(&args)?,
        Target::Flamegraph => flame::graph(&args)?,
        Target::Pprof => of_samples(&args, pprof::write)?,
        Target::Firefox => of_samples(&args, firefox::write)?,
        Target::Parquet => of_samples(&args, parquet::write)?,
        Target::Bolt => for_optimiser(&args, bolt::write)?,
        Target::Llvm => for_optimiser(&args, llvm::write)?,
    }
    Ok(ExitCode::SUCCESS)
}

type SampleWriter = fn(Request<'_>, &mut (dyn Write + Send)) -> Result<Vec<Finding>, Error>;

fn of_samples(args: &Args, write: SampleWriter) -> anyhow::Result<()> {
    if args.binary.is_some() {
        return Err(usage("--binary is for bolt and llvm; select a binary's samples with --dsos"));
    }
    let destination = args.destination()?.refuse_terminal()?;
    let mut profile = args.input.open()?;
    for input in profile.inputs.iter_mut().filter(|_| args.host.is_some()) {
        input.metadata.features.hostname.clone_from(&args.host);
    }
    let selection = args.selection.selection(&profile)?;
    let request = Request { profile: &profile, selection: &selection, lines: !args.no_lines };
    reading::warn(&destination.write(|out| write(request, out))?);
    profile.abandon();
    Ok(())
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
    /// The files that `-o` must not name.
    fn inputs(&self) -> anyhow::Result<Vec<PathBuf>> {
        // Finding the default input can mean waiting for a pipe, and a new file replaces nothing.
        let replaces = self.output.as_deref().is_some_and(Path::exists);
        let recordings = if replaces { self.input.paths()? } else { Vec::new() };
        Ok(recordings.into_iter().chain(self.binary.clone()).collect())
    }

    fn destination(&self) -> anyhow::Result<Destination> {
        Destination::open(self.output.as_deref(), &self.inputs()?)
    }

    /// Writes text to the file that `-o` names, which is not touched before.
    fn deliver(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        reading::clear_progress();
        self.destination()?.shared().write(|out| write(out).map_err(Error::Output))
    }
}
