//! perf's scripts `flamegraph` and `gecko`. Each is one of our commands under another name.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::commands::{self, parse_words};
use crate::failure::usage;
use crate::refusal;

#[derive(Clone, Copy)]
enum Script {
    FlameGraph,
    Gecko,
}

/// Write a flame graph's page, or a profile for the Firefox Profiler
#[derive(Parser)]
#[command(name = "skidless script report flamegraph|gecko", no_binary_name = true)]
struct Flags {
    /// The recording [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Vec<OsString>,
    /// The file to write [default: flamegraph.html or gecko_profile.json]
    #[arg(short, long, value_name = "FILE", alias = "save-only")]
    output: Option<PathBuf>,
    #[arg(short, long, hide = true, value_parser = html)]
    format: Option<String>,
    /// These only choose how perf's output looks.
    #[arg(long, hide = true, aliases = ["colorscheme", "user-color", "kernel-color"])]
    template: Vec<String>,
    #[arg(long, hide = true)]
    allow_download: bool,
}

fn html(format: &str) -> Result<String, &'static str> {
    let remedy = "only html is supported; `export --to folded` gives the stacks as data";
    (format == "html").then(|| format.into()).ok_or(remedy)
}

fn run_line<'a>(
    words: impl IntoIterator<Item = &'a str>,
    rest: &[OsString],
) -> anyhow::Result<ExitCode> {
    let words = ["skidless"].into_iter().chain(words).map(OsString::from);
    parse_words(words.chain(rest.iter().cloned()).collect()).run()
}

impl Script {
    fn named(name: &OsString) -> anyhow::Result<Self> {
        match name.to_str() {
            Some("flamegraph") => Ok(Self::FlameGraph),
            Some("gecko") => Ok(Self::Gecko),
            _ if Path::new(name).is_file()
                && Path::new(name).extension().is_none_or(|it| it != "py" && it != "pl") =>
            {
                Err(usage(format!("put -i before the recording {name:?}")))
            }
            _ => Err(refusal::refuse("script", "SCRIPT")),
        }
    }

    fn record(self, words: &[OsString]) -> anyhow::Result<ExitCode> {
        let rate = ["-F", "99"].into_iter().filter(|_| matches!(self, Self::Gecko));
        run_line(["record", "-g"].into_iter().chain(rate), words)
    }

    /// `before` are the flags that came before the script's name.
    fn report(self, before: &[OsString], words: &[OsString]) -> anyhow::Result<ExitCode> {
        let flags = Flags::parse_from(words.iter().filter(|word| *word != "--"));
        let (command, usual): (&[&str], _) = match self {
            Self::FlameGraph => (&["report", "--flame-graph-first", "--html"], "flamegraph.html"),
            Self::Gecko => (&["export", "--to", "firefox", "-o"], "gecko_profile.json"),
        };
        let output = flags.output.unwrap_or(usual.into());
        let inputs = flags.input.into_iter().flat_map(|path| ["-i".into(), path]);
        let rest = [output.clone().into()].into_iter().chain(inputs).chain(before.iter().cloned());
        let status = run_line(command.iter().copied(), &Vec::from_iter(rest))?;
        let viewer = match self {
            Self::FlameGraph => "a web browser",
            Self::Gecko => "https://profiler.firefox.com",
        };
        let _ = writeln!(std::io::stderr(), "wrote {output:?}; open it in {viewer}");
        Ok(status)
    }
}

/// `words` are `record NAME…`, `report NAME…`, or `NAME…` for both in turn.
pub fn run(words: &[OsString]) -> anyhow::Result<ExitCode> {
    let all = commands::words();
    let before = all.get(2..all.len() - words.len()).unwrap_or_default();
    match words {
        [step, name, rest @ ..] if step == "record" => Script::named(name)?.record(rest),
        [step, name, rest @ ..] if step == "report" => Script::named(name)?.report(before, rest),
        [name, rest @ ..] => {
            let script = Script::named(name)?;
            let folder =
                tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
            let path = OsString::from(folder.path().join("perf.data"));
            let status = script.record(&[&["-o".into(), path.clone()], before, rest].concat())?;
            script.report(&[], &["-i".into(), path]).map(|_| status)
        }
        [] => Err(refusal::refuse("script", "SCRIPT")),
    }
}
