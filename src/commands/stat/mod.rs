//! `skidless stat`.

mod table;
mod text;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use skidless_output::document::{Cell, Format, Table};
use skidless_pmu::counts::{Reading, Runs};
use skidless_pmu::{Machine, Refusal, Request, parse_events};
use skidless_record::{Counting, Target};

use super::record::target::TargetFlags;
use super::record::{failure, warn};
use crate::stdout::FormatArgs;

use text::Style;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Events to count (see `skidless list`)
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Run the command N times, or until Ctrl-C with 0, and print means with their errors
    #[arg(short, long, value_name = "N", default_value_t = 1, requires = "command")]
    repeat: u64,
    /// Print the counts of every MS milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "repeat")]
    interval_print: Option<u32>,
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let machine = Machine::read(Path::new("/"));
    let (request, target) = args.request(&machine).map_err(|refusal| failure(refusal.into()))?;
    let mut counting =
        Counting::new(request, &machine, &target, &args.target.command).map_err(failure)?;
    let interval = args.interval_print.map(|millis| Duration::from_millis(millis.into()));
    let mut printer = Printer::new(&args);
    let mut status = 0;
    loop {
        let result =
            counting.run(interval, &mut |reading| printer.take(&reading)).map_err(failure)?;
        result.finding.iter().for_each(warn);
        printer.runs.times =
            printer.runs.times.or((target == Target::Command).then_some(result.times));
        // A later success must not hide that an earlier run failed.
        status = if status == 0 { result.status } else { status };
        if result.was_interrupted || interval.is_some() || printer.readings == args.repeat {
            break;
        }
    }
    printer.finish(&args.subject(&target))?;
    Ok(ExitCode::from(status))
}

/// Prints intervals as they come, and everything else at the end.
struct Printer<'a> {
    args: &'a Args,
    style: Style,
    runs: Runs,
    readings: u64,
    rows: Vec<[Cell<'static>; 6]>,
    file: Option<File>,
    written: anyhow::Result<()>,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args) -> Self {
        let (style, runs) =
            (Style::new(args.field_separator.as_deref()), Runs::new(!args.no_scale));
        Self { args, style, runs, readings: 0, rows: Vec::new(), file: None, written: Ok(()) }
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
            let runs = std::mem::replace(&mut self.runs, Runs::new(!self.args.no_scale));
            match self.args.format.format() {
                Format::Text => self
                    .print(self.style.interval(&runs, reading.time, self.readings == 1).as_bytes()),
                _ => table::add(&mut self.rows, &runs, reading.time.as_secs_f64()),
            }
        }
    }

    fn finish(mut self, subject: &str) -> anyhow::Result<()> {
        table::add(&mut self.rows, &self.runs, self.runs.elapsed.mean().unwrap_or(0.0));
        let mut text = Vec::new();
        match self.args.format.format() {
            Format::Text if self.args.interval_print.is_some() => {}
            Format::Text => text = self.style.summary(&self.runs, subject).into(),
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
    fn request(&self, machine: &Machine) -> Result<(Request, Target), Refusal> {
        let target = self.target.target(machine, false)?;
        let lists: Result<Vec<_>, _> = self.event.iter().map(|list| parse_events(list)).collect();
        let request = Request {
            events: lists?.concat(),
            scope: target.scope(),
            no_inherit: self.target.no_inherit,
            all_user: self.all_user,
            all_kernel: self.all_kernel,
            ..Request::default()
        };
        Ok((request, target))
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
