//! `skidless explain`.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use skidless_engine::Profile;
use skidless_findings::{Finding, Kind};
use skidless_output::document::Style;
use skidless_output::views::explain::{USUAL_PERCENT, document};
use skidless_pmu::{Machine, Preset, Request};
use skidless_record::{Error, Notice, Options, Summary, Target};

use super::record::{self, live::Live, output};
use crate::failure::usage;
use crate::reading::{ViewArgs, percentage};

#[derive(clap::Args)]
#[command(
    mut_arg("pid", |arg| arg.short('p').help("Record these running processes; with -i, select them")),
    mut_arg("input", |arg| arg.help("Explain this recording instead of making one [default: perf.data]")),
    mut_arg("event", |arg| arg.hide(true)),
    mut_arg("define", |arg| arg.hide(true)),
    mut_arg("accumulate_period", |arg| arg.hide(true)),
    mut_arg("latency", |arg| arg.hide(true)),
)]
pub struct Args {
    /// Keep the recording in this file [default: perf.data]
    #[arg(short, long, value_name = "FILE", conflicts_with = "input")]
    output: Option<PathBuf>,
    /// Also name the line that allocated the data, with a library that is loaded into the command
    #[arg(long, conflicts_with = "input")]
    heap: bool,
    /// Have Java, Node.js and Python 3.12 or later give their functions names
    #[arg(long, conflicts_with = "input")]
    runtimes: bool,
    /// Do not copy the mapped binaries to the build-id cache, ~/.debug
    #[arg(short = 'N', long, conflicts_with = "input")]
    no_buildid_cache: bool,
    /// Leave out causes under this percentage, except the first
    #[arg(long, value_name = "PERCENT", default_value_t = USUAL_PERCENT, value_parser = percentage)]
    percent_limit: f64,
    /// The command to record; with -p, it only sets how long
    #[arg(trailing_var_arg = true, conflicts_with = "input")]
    command: Vec<OsString>,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let why = "explain chooses its own events and shares; leave out --event, --define, --latency and --accumulate-period";
    ensure!(!args.view.selection.chooses_events(), usage(why));
    let pids =
        if args.view.input.is_named() { Vec::new() } else { args.view.selection.take_pids() };
    ensure!(pids.iter().all(|&it| it > 0), usage("-p takes process ids, which are above 0"));
    let (profile, status) = if pids.is_empty() && args.command.is_empty() {
        let is_for_recording = args.output.is_some() || args.heap || args.runtimes;
        ensure!(
            !is_for_recording,
            usage("there is nothing to record; give a command after --, or -p")
        );
        (args.view.input.open()?, 0)
    } else {
        let path = args.output.clone().unwrap_or("perf.data".into());
        let why = "explain reads its recording back; give -o a file";
        ensure!(path != Path::new("-") && (path.is_file() || !path.exists()), usage(why));
        let summary = args.record(pids, path).map_err(record::failure)?;
        // A run that failed, or had no samples, may have left an earlier recording in place.
        let Some(path) = summary.output.filter(|_| summary.samples > 0) else {
            record::warn(&Finding::new(Kind::NoSamples, "the run was too short to explain"));
            return Ok(summary.status.into());
        };
        (Profile::open(&[path], args.view.input.options()?)?, summary.status)
    };
    let selection = args.view.selection.selection(&profile)?;
    let request = args.view.request(&profile, &selection, &[], 0.0);
    let style = args.view.style(&profile);
    args.view.print(
        document(request, args.percent_limit)?,
        Style { screen_width: style.width, ..style },
    )?;
    profile.abandon();
    Ok(status.into())
}

impl Args {
    fn record(&self, pids: Vec<i32>, path: PathBuf) -> Result<Summary, Error> {
        let target = match pids.is_empty() {
            true => Target::Command,
            false => Target::Processes { pids, with_descendants: false },
        };
        // A program that reads the result must not get the command's output too.
        let diverted =
            self.view.format().is_data().then(|| std::io::stderr().as_fd().try_clone_to_owned());
        let diverted = diverted
            .transpose()
            .map_err(|source| Error::System { action: "use standard error", source })?;
        let request = Request {
            preset: Some(Preset::Causes),
            scope: target.scope(),
            heap: self.heap,
            off_cpu: true,
            ..Request::default()
        };
        let is_endless = self.command.is_empty();
        let options = Options {
            request,
            target,
            command: self.command.clone(),
            command_streams: [None, diverted, None],
            output: Some(path),
            processing: Some(Box::new(Live { filter: None, follows_threads: true })),
            runtimes: self.runtimes,
            cache: if self.no_buildid_cache { None } else { output::cache()? },
            ..Options::default()
        };
        // The findings are in the recording too, and are shown with its result.
        skidless_record::record(options, &Machine::read(Path::new("/")), &|notice| match notice {
            Notice::Planned(_) if is_endless => {
                record::say(format_args!("Recording until it ends, or until Ctrl-C"))
            }
            Notice::EarlierKept { .. } => record::announce(notice, false),
            _ => {}
        })
    }
}
