//! `skidless diff`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use skidless_analysis::diff::gate::{self, Outcome};
use skidless_analysis::diff::{self, Comparison, Computation, Query, Side};
use skidless_engine::{Error, Formats, Profile, STANDARD_INPUT, Scope};
use skidless_findings::{Finding, Kind};
use skidless_output::document::Style;
use skidless_output::escape::for_terminal;
use skidless_output::flame::{Measure, svg};
use skidless_output::views::diff::{Report, regression};

use crate::destination::Destination;
use crate::failure::{self, usage};
use crate::reading::{self, ViewArgs, percentage, separator};

const DEFAULT_KEYS: &str = "dso,sym";
/// The exit status of `--fail-above`, since 1 is a failure and 2 is wrong usage.
const REGRESSED: u8 = 3;
const MOST_REASONS: usize = 5;

#[derive(clap::Args)]
#[command(
    mut_arg("comms", |arg| arg.short('C')),
    mut_arg("dsos", |arg| arg.short('d')),
    mut_arg("symbols", |arg| arg.short('S')),
    mut_arg("input", |arg| arg.hide(true).value_parser(not_with_a_flag))
)]
pub struct Args {
    /// The earlier and the later recording; one alone is the later [default: perf.data.old perf.data]
    #[arg(value_name = "FILE", num_args = 0..=2)]
    files: Vec<PathBuf>,
    /// The fields to group by (`skidless list fields`); a leading + adds to the default [default: dso,sym]
    #[arg(short, long, value_name = "KEYS")]
    sort: Option<String>,
    /// Count a sample for its callers too
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    #[arg(long, hide = true)]
    no_children: bool,
    /// Exit with 3 if the total or a row grew beyond its noise, and by more than this percentage of the earlier total; exit with 1 if the recordings cannot tell
    #[arg(long, value_name = "PERCENT", value_parser = growth)]
    fail_above: Option<f64>,
    /// Also draw the change in every stack, as SVG
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// Leave out rows under this percentage of both recordings [default: in text, all but ten of those within the noise]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// Leave out rows that only the later recording has
    #[arg(short, long)]
    baseline_only: bool,
    /// Add a column and sort by it: delta or delta-abs (of the shares), ratio, or wdiff:W1,W2
    #[arg(short, long, value_name = "METHOD", value_parser = computation)]
    compute: Option<Computation>,
    /// Put this between the columns, and do not pad them
    #[arg(short = 't', long, value_name = "TEXT", value_parser = separator, conflicts_with = "format")]
    field_separator: Option<&'static str>,
    /// Leave out titles and headings
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    perf: PerfFlags,
}

/// Those that change nothing here.
#[derive(clap::Args)]
struct PerfFlags {
    #[arg(short, long, hide = true)]
    period: bool,
    #[arg(short, long, hide = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[arg(short, long, hide = true)]
    modules: bool,
}

fn computation(text: &str) -> Result<Computation, &'static str> {
    let weights = || {
        let (earlier, later) = text.strip_prefix("wdiff:")?.split_once(',')?;
        Some([earlier.parse().ok()?, later.parse().ok()?])
    };
    match text {
        "delta" => Ok(Computation::Delta),
        "delta-abs" => Ok(Computation::AbsoluteDelta),
        "ratio" => Ok(Computation::Ratio),
        "cycles" => Err("`branches` shows the cycles of each recording's blocks"),
        _ => weights()
            .map(Computation::Weighted)
            .ok_or("give delta, delta-abs, ratio, or two weights as in wdiff:1,2"),
    }
}

fn not_with_a_flag(_: &str) -> Result<PathBuf, &'static str> {
    Err("name the recordings without -i, as in `skidless diff old.data new.data`")
}

fn growth(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..f64::INFINITY).contains(it)).ok_or("give a percentage of 0 or more")
}

impl Args {
    fn query(&self, formats: &Formats) -> anyhow::Result<Query> {
        let keys = reading::sort_keys_with(self.sort.as_deref(), DEFAULT_KEYS, formats)?;
        ensure!(
            !self.children || keys.iter().all(|key| key.scope() != Scope::Caller),
            usage(
                "--children cannot group by `caller`; drop one, or see the calls with --flamegraph"
            )
        );
        Ok(Query { keys, children: self.children })
    }

    fn paths(&self) -> anyhow::Result<[&Path; 2]> {
        let paths = match &self.files[..] {
            [] => ["perf.data.old", "perf.data"].map(Path::new),
            [after] => [Path::new("perf.data.old"), after],
            [before, after] => [&**before, after],
            _ => return Err(usage("diff compares two recordings; give one pair at a time")),
        };
        reading::check_standard_input(&paths, "-")?;
        let is_missing =
            |path: &&&Path| **path != STANDARD_INPUT && path.try_exists().is_ok_and(|it| !it);
        if let Some(missing) = paths.iter().find(is_missing) {
            anyhow::bail!("{missing:?} does not exist; name two recordings, the earlier first");
        }
        Ok(paths)
    }

    /// What the flags ask for that the recordings cannot give.
    fn findings(&self, comparison: &Comparison<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        let wants_stacks = self.children || self.flamegraph.is_some();
        for side in comparison.sides.iter().filter(|it| wants_stacks && !it.profile.has_stacks()) {
            let message = format!("{} has no stacks", side.name());
            findings.push(Finding::new(Kind::NoStacks, message).remedy("record with -g"));
        }
        if let ([first, _, ..], Some(_)) = (&comparison.tables[..], &self.flamegraph) {
            let name = &first.sections[1].name;
            let message = format!("the flame graph shows only {name:?}");
            findings
                .push(Finding::new(Kind::SeveralEvents, message).remedy("--event chooses another"));
        }
        findings
    }
}

fn draw(comparison: &Comparison<'_>, output: Destination) -> anyhow::Result<()> {
    let table = &comparison.tables[0];
    let graph = comparison.flame_graph(table)?;
    let has_both = graph.total.now.samples > 0 && graph.total.before.samples > 0;
    anyhow::ensure!(has_both, "a flame graph needs samples in both recordings; select more");
    let [before, after] = comparison.sides.map(|side| side.name());
    let title = format!("{}: from {before} to {after}", table.sections[1].name);
    let measure = Measure::usual(graph.total.now);
    output.shared().write(|out| svg::write(&graph, &title, measure, out).map_err(Error::Output))
}

/// Prints why the gate fails and gives the exit status, unless it passes.
fn gate_failure(comparison: &Comparison<'_>, percent: f64) -> Option<ExitCode> {
    let (status, label, mut lines): (_, _, Vec<String>) = match gate::judge(comparison, percent) {
        Outcome::Passed => return None,
        Outcome::Regressed(all) => {
            let lines = all.into_iter().map(|(table, row, change)| regression(table, row, change));
            (REGRESSED, "regression", lines.collect())
        }
        Outcome::Undecided(doubts) => {
            let lines = doubts.iter().map(|it| for_terminal(&it.to_string()).into_owned());
            (1, "error: --fail-above cannot decide", lines.collect())
        }
    };
    if lines.len() > MOST_REASONS {
        let more = lines.drain(MOST_REASONS..).count();
        lines.push(format!("and {more} more"));
    }
    lines.iter().for_each(|line| _ = writeln!(std::io::stderr(), "{label}: {line}"));
    Some(status.into())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.query(&Formats::NotYetKnown)?;
    let [before, after] = args.paths()?;
    let inputs = [before, after].map(PathBuf::from);
    let picture =
        args.flamegraph.as_deref().map(|it| Destination::open(Some(it), &inputs)).transpose()?;
    let open = |path| anyhow::Ok(Profile::open(&[path], args.view.input.options()?)?);
    let profiles = [open(before)?, open(after)?];
    let query = args.query(&Formats::of(&profiles))?;
    let selections = [
        args.view.selection.selection(&profiles[0])?,
        args.view.selection.selection(&profiles[1])?,
    ];
    let sides = [0, 1].map(|side| Side { profile: &profiles[side], selection: &selections[side] });
    let comparison = diff::compare(sides, &query)?;
    picture.map(|output| draw(&comparison, output)).transpose()?;
    reading::warn(&[args.findings(&comparison), comparison.findings.clone()].concat());
    let style = Style {
        quiet: args.quiet,
        separator: args.field_separator,
        ..args.view.style(&profiles[0])
    };
    let report = Report {
        comparison: &comparison,
        keys: &query.keys,
        least_percent: args.percent_limit,
        baseline_only: args.baseline_only,
        computation: args.compute,
        format: args.view.format(),
        width: style.width.filter(|_| style.separator.is_none()),
    };
    let printed = args.view.print(report.document(), style);
    if let Some(status) = args.fail_above.and_then(|percent| gate_failure(&comparison, percent)) {
        // A reader that closes the pipe must not turn this into a pass.
        printed.unwrap_or_else(|error| _ = failure::report(&error));
        return Ok(status);
    }
    printed.map(|()| ExitCode::SUCCESS)
}
