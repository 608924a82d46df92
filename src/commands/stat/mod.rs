//! `skidless stat`.

mod json;
mod table;
mod text;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::ArgAction;
use skidless_output::document::{Cell, Format, Table};
use skidless_pmu::counts::{Reading, Runs};
use skidless_pmu::{Machine, Refusal, Request};
use skidless_record::{Breakdown, Counting, Target, Timing};

use super::record::filters::KernelFilters;
use super::record::target::TargetFlags;
use super::record::{failure, warn};
use crate::stdout::FormatArgs;

use text::Style;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    filters: KernelFilters,
    /// Events to count (see `skidless list`)
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Also count the data caches; twice, the instruction cache and TLBs; three times, prefetches
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,
    /// Count none of the default events, and so only measure the time
    #[arg(short, long)]
    null: bool,
    /// Run the command N times, or until Ctrl-C with 0, and print means with their errors
    #[arg(short, long, value_name = "N", default_value_t = 1, requires = "command")]
    repeat: u64,
    /// With -r, also print the time of each run
    #[arg(long)]
    table: bool,
    /// Run this line of the shell before each run, without counting it
    #[arg(long, value_name = "COMMAND")]
    pre: Option<OsString>,
    /// The same after each run
    #[arg(long, value_name = "COMMAND")]
    post: Option<OsString>,
    /// Start counting after MS milliseconds
    #[arg(short = 'D', long, value_name = "MS", default_value_t = 0, allow_negative_numbers = true, value_parser = delay)]
    delay: u32,
    /// Stop after counting for MS milliseconds, and terminate the command
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Print the counts of every MS milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "repeat")]
    interval_print: Option<u32>,
    /// With -I, stop after N intervals
    #[arg(long, value_name = "N", requires = "interval_print", conflicts_with = "repeat")]
    interval_count: Option<u64>,
    /// Print a count for each CPU, with -a or -C
    #[arg(short = 'A', long)]
    no_aggr: bool,
    /// Print a count for each running thread, with -p, -t, -u or -a
    #[arg(long, conflicts_with_all = ["no_aggr", "cpu"])]
    per_thread: bool,
    /// Group digits in thousands, unless the locale is C [default]
    #[arg(short = 'B', long, overrides_with = "no_big_num", conflicts_with = "field_separator")]
    big_num: bool,
    /// Never group digits
    #[arg(long)]
    no_big_num: bool,
    /// Print perf's JSON, with an object on each line
    #[arg(short, long, alias = "json", conflicts_with_all = ["format", "field_separator"])]
    json_output: bool,
    /// Print perf's columns for programs, with this between them
    #[arg(short = 'x', long, value_name = "SEPARATOR", conflicts_with = "format")]
    field_separator: Option<String>,
    #[command(flatten)]
    format: FormatArgs,
    /// Do not scale the counts of events that took turns on a counter
    #[arg(long)]
    no_scale: bool,
    /// Count only in user mode
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Count only in the kernel
    #[arg(long)]
    all_kernel: bool,
    /// Print to this file instead of standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add to that file
    #[arg(long)]
    append: bool,
    #[command(flatten, next_help_heading = "Target")]
    target: TargetFlags,
}

fn delay(text: &str) -> Result<u32, &'static str> {
    text.parse().map_err(|_| match text {
        "-1" => "perf's -1 waits for --control, which only `record` has; give milliseconds",
        _ => "give milliseconds",
    })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let machine = Machine::read(Path::new("/"));
    let (request, target, breakdown) =
        args.request(&machine).map_err(|refusal| failure(refusal.into()))?;
    let mut counting = Counting::new(request, &machine, &target, breakdown, &args.target.command)
        .map_err(failure)?;
    let mut printer = Printer::new(&args, &target);
    let status = repeat(&args, &target, &mut counting, &mut printer);
    // The runs before a failure are still worth having.
    if printer.readings > 0 {
        printer.finish(&args.subject(&target))?;
    }
    status.map(ExitCode::from)
}

/// Counts all the runs, and gives the exit status.
fn repeat(
    args: &Args,
    target: &Target,
    counting: &mut Counting<'_>,
    printer: &mut Printer<'_>,
) -> anyhow::Result<u8> {
    const INTERRUPTED: u8 = 130;
    let (timing, mut status) = (args.timing(), 0);
    loop {
        if !run_uncounted(counting, "--pre", &args.pre)? {
            return Ok(if status == 0 { INTERRUPTED } else { status });
        }
        let result =
            counting.run(timing, &mut |reading| printer.take(&reading)).map_err(failure)?;
        result.finding.iter().for_each(warn);
        if result.ended_in_delay {
            let message =
                "warning: the run ended before the delay, so nothing was counted; lower -D";
            let _ = writeln!(io::stderr(), "{message}");
        }
        printer.runs.times =
            printer.runs.times.or((*target == Target::Command).then_some(result.times));
        // A later success must not hide that an earlier run failed.
        status = if status == 0 { result.status } else { status };
        let may_go_on = run_uncounted(counting, "--post", &args.post)? && !result.was_interrupted;
        if !may_go_on || timing.interval.is_some() || printer.readings == args.repeat {
            return Ok(status);
        }
    }
}

/// False if a signal told us to stop.
fn run_uncounted(
    counting: &Counting<'_>,
    flag: &str,
    line: &Option<OsString>,
) -> anyhow::Result<bool> {
    let Some(line) = line else { return Ok(true) };
    match counting.run_uncounted(line).map_err(failure)? {
        Some(status @ 1..) => Err(anyhow!(
            "the command of {flag} failed with status {status}; if it may, end it with `|| true`"
        )),
        status => Ok(status.is_some()),
    }
}

/// Prints intervals as they come, and everything else at the end.
struct Printer<'a> {
    args: &'a Args,
    style: Style,
    /// Most of a whole machine's threads do nothing.
    hides_idle_threads: bool,
    runs: Runs,
    readings: u64,
    rows: Vec<[Cell<'static>; table::COLUMNS.len()]>,
    file: Option<File>,
    written: anyhow::Result<()>,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args, target: &Target) -> Self {
        Self {
            args,
            style: Style::new(args.field_separator.as_deref(), !args.no_big_num, args.table),
            hides_idle_threads: args.per_thread && matches!(target, Target::Cpus(_)),
            runs: Runs::new(!args.no_scale),
            readings: 0,
            rows: Vec::new(),
            file: None,
            written: Ok(()),
        }
    }

    fn take_runs(&mut self) -> Runs {
        let mut runs = std::mem::replace(&mut self.runs, Runs::new(!self.args.no_scale));
        if self.hides_idle_threads {
            runs.drop_idle_threads();
        }
        runs
    }

    fn take(&mut self, reading: &Reading<'_>) {
        // A run that was cut short would lower the means of the whole ones.
        if reading.is_interrupted && self.readings > 0 && self.args.interval_print.is_none() {
            return;
        }
        self.readings += 1;
        if self.readings == 1 {
            reading.plan.findings.iter().for_each(warn);
        }
        self.runs.add(reading);
        if self.args.interval_print.is_some() {
            let runs = self.take_runs();
            match self.args.format.format() {
                _ if self.args.json_output => {
                    self.print(json::lines(&runs, Some(reading.time)).as_bytes())
                }
                Format::Text => self
                    .print(self.style.interval(&runs, reading.time, self.readings == 1).as_bytes()),
                _ => table::add(&mut self.rows, &runs, reading.time.as_secs_f64()),
            }
        }
    }

    fn finish(mut self, subject: &str) -> anyhow::Result<()> {
        let runs = self.take_runs();
        table::add(&mut self.rows, &runs, runs.elapsed.mean().unwrap_or(0.0));
        let mut text = Vec::new();
        match self.args.format.format() {
            Format::Text if self.args.interval_print.is_some() => {}
            _ if self.args.json_output => text = json::lines(&runs, None).into(),
            Format::Text => text = self.style.summary(&runs, subject).into(),
            format => Table::of_rows(table::COLUMNS, &self.rows).write(format, &mut text)?,
        }
        self.print(&text);
        self.written
    }

    /// The file is opened only once there is a result, so that a failed start leaves it as it was.
    fn print(&mut self, text: &[u8]) {
        let path = self.args.output.as_ref().filter(|path| path.as_os_str() != "-");
        if let Some(path) = path.filter(|_| self.written.is_ok()) {
            let append = self.args.append;
            let open = || {
                File::options().create(true).write(true).append(append).truncate(!append).open(path)
            };
            let written = self
                .file
                .take()
                .map_or_else(open, Ok)
                .and_then(|file| self.file.insert(file).write_all(text));
            self.written = written.with_context(|| {
                format!("cannot write to {}, so the counts are above", path.display())
            });
        }
        if path.is_none() || self.written.is_err() {
            let _ = io::stderr().write_all(text);
        }
    }
}

impl Args {
    fn request(&self, machine: &Machine) -> Result<(Request, Target, Breakdown), Refusal> {
        let target = self.target.target(machine, false)?;
        if self.table && self.repeat == 1 {
            return Err(Refusal::mistake("--table lists several runs", "add -r and their number"));
        }
        let breakdown = match target {
            Target::Cpus(_) if self.no_aggr => Breakdown::ByCpu,
            _ if self.no_aggr => {
                return Err(Refusal::mistake("-A prints the counts of whole CPUs", "add -a or -C"));
            }
            Target::Command if self.per_thread => {
                let cause = "--per-thread counts threads that are already running";
                return Err(Refusal::mistake(cause, "start the command first, and give -p"));
            }
            _ if self.per_thread => Breakdown::ByThread,
            _ => Breakdown::None,
        };
        let request = Request {
            events: self.filters.events(&self.event)?,
            no_usual_events: self.null,
            detail: self.detailed,
            scope: target.scope(),
            no_inherit: self.target.no_inherit,
            all_user: self.all_user,
            all_kernel: self.all_kernel,
            ..Request::default()
        };
        Ok((request, target, breakdown))
    }

    fn timing(&self) -> Timing {
        let time = |millis: u32| Duration::from_millis(millis.into());
        Timing {
            delay: time(self.delay),
            interval: self.interval_print.map(time),
            intervals: self.interval_count,
            timeout: self.timeout.map(time),
        }
    }

    fn subject(&self, target: &Target) -> String {
        let list = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string)).join(",");
        match target {
            Target::Command => format!("'{}'", self.target.command.join(" ".as_ref()).display()),
            Target::Processes { pids, .. } => format!("process id '{}'", list(pids)),
            Target::Threads(tids) => format!("thread id '{}'", list(tids)),
            Target::User(uid) => format!("user id '{uid}'"),
            Target::Cpus(_) => match &self.target.cpu {
                Some(cpus) => format!("'CPU(s) {cpus}'"),
                None => "'system wide'".to_owned(),
            },
        }
    }
}
