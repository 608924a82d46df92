//! `skidless report`.

mod branches;
mod browser;
mod call_graph;
mod html;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::ArgPredicate;
use skidless_analysis::findings;
use skidless_analysis::table::{self, Order, Query, Table, TreeQuery};
use skidless_analysis::values::origin_findings;
use skidless_engine::filter::accumulated_warning;
use skidless_engine::{Field, Profile, Selection, Tally};
use skidless_findings::{Finding, Kind};
use skidless_output::grid::Format;
use skidless_output::header;
use skidless_output::report::{Report, TextStyle};

use crate::failure::usage;
use crate::reading::{self, SelectionArgs, ViewArgs, percentage, sort};
use crate::stdout;
use branches::BranchArgs;
use call_graph::CallGraph;

const DEFAULT_KEYS: &str = "comm,dso,sym";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Percentage {
    /// Of all samples
    Absolute,
    /// Of the selected samples
    Relative,
}

#[derive(clap::Args)]
#[command(mut_args(SelectionArgs::as_in_report))]
pub struct Args {
    /// The fields to group by (`skidless list fields`); a leading + adds to the default [default: comm,dso,sym]
    #[arg(short, long, value_name = "KEYS")]
    sort: Option<String>,
    /// Count a sample for its callers too [default for text, if there are stacks]
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count a sample only where it was taken
    #[arg(long)]
    no_children: bool,
    /// Call trees: graph|fractal|flat|folded|none, a threshold, caller|callee, percent|period|count
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "", value_parser = call_graph::parse)]
    call_graph: Option<CallGraph>,
    /// The same as -g caller
    #[arg(short = 'G', long)]
    inverted: bool,
    /// Show each row's samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Show each row's period
    #[arg(long)]
    show_total_period: bool,
    /// Leave out rows under this percentage
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    percent_limit: f64,
    /// What percentages are of, with --comms, --dsos, --symbols, --pid or --tid
    #[arg(long, value_enum, default_value = "absolute")]
    percentage: Percentage,
    /// Describe the machine and the run first
    #[arg(long)]
    header: bool,
    /// Describe only the machine and the run
    #[arg(long)]
    header_only: bool,
    /// Leave out titles and headings
    #[arg(short, long)]
    quiet: bool,
    /// Print the report, even on a terminal
    // The default of --format is filled in later, so this sees only one that was given.
    #[arg(long, default_value_if("format", ArgPredicate::IsPresent, "true"))]
    stdio: bool,
    /// Browse the report [default on a terminal]
    #[arg(long, conflicts_with_all = ["stdio", "format", "header_only", "html"])]
    tui: bool,
    /// Write the report as one web page that works offline
    #[arg(long, value_name = "FILE", conflicts_with_all = ["stdio", "header_only", "call_graph", "inverted", "branch_stack"])]
    html: Option<PathBuf>,
    #[command(flatten)]
    branches: BranchArgs,
    #[command(flatten)]
    view: ViewArgs,
}

fn usual_keys(counts_branches: bool) -> &'static str {
    if counts_branches { branches::DEFAULT_KEYS } else { DEFAULT_KEYS }
}

impl Args {
    fn keys(&self, usual: &str) -> anyhow::Result<Vec<Field>> {
        sort::keys(self.sort.as_deref(), usual)
    }

    /// Programs get each sample counted once, unless they ask otherwise.
    fn query(&self, keys: Vec<Field>, has_stacks: bool) -> Query {
        let for_people = self.view.format() == Format::Text;
        let children = self.children || (has_stacks && for_people && !self.no_children);
        let graph = self.call_graph.or((for_people || self.inverted).then(CallGraph::default));
        let usual = if children || self.inverted { Order::Caller } else { Order::Callee };
        let tree = graph.filter(|graph| graph.shown && has_stacks).map(|graph| TreeQuery {
            order: graph.order.unwrap_or(usual),
            least_percent: graph.least_percent,
        });
        let relative = self.percentage == Percentage::Relative;
        Query { keys, children, tree, least_percent: self.percent_limit, relative }
    }

    fn asks_for_trees(&self) -> bool {
        self.inverted || self.call_graph.is_some_and(|graph| graph.shown)
    }

    fn text_style(&self) -> TextStyle {
        TextStyle {
            show_samples: self.show_nr_samples,
            show_period: self.show_total_period,
            quiet: self.quiet,
            tree: self.call_graph.unwrap_or_default().style,
            width: stdout::width(),
        }
    }

    fn count<'p>(
        &self,
        keys: Vec<Field>,
        profile: &'p Profile,
        selection: &Selection,
    ) -> anyhow::Result<(Query, Vec<Table<'p>>, Vec<Finding>)> {
        let (query, counts_branches) = self.first_query(keys, profile)?;
        let (tables, findings) = self.tables(profile, selection, &query, counts_branches)?;
        Ok((query, tables, findings))
    }

    /// What the flags ask, and whether that is about the entries of branch stacks.
    fn first_query(&self, keys: Vec<Field>, profile: &Profile) -> anyhow::Result<(Query, bool)> {
        Ok(match self.branches.counts_entries(profile, self.children || self.asks_for_trees())? {
            true => (self.query(self.keys(branches::DEFAULT_KEYS)?, false), true),
            false => (self.query(keys, profile.has_stacks()), false),
        })
    }

    fn tables<'p>(
        &self,
        profile: &'p Profile,
        selection: &Selection,
        query: &Query,
        counts_branches: bool,
    ) -> anyhow::Result<(Vec<Table<'p>>, Vec<Finding>)> {
        if !counts_branches {
            let (tables, tally) = table::tables(profile, selection, query)?;
            let findings = self.findings(profile, selection, query, &tables, &tally);
            return Ok((tables, findings));
        }
        let (tables, tally, cleaning) = table::branch_tables(profile, selection, query)?;
        let mut findings = branches::findings(profile, &tables, &tally, &cleaning);
        findings.extend(self.findings(profile, selection, query, &tables, &tally));
        Ok((tables, findings))
    }

    fn findings(
        &self,
        profile: &Profile,
        selection: &Selection,
        query: &Query,
        tables: &[Table<'_>],
        tally: &Tally,
    ) -> Vec<Finding> {
        let mut findings = findings::of(profile, tally);
        // The default keys for branches end in one that many sources lack, and nobody asked for.
        let asked = match &query.keys[..] {
            [others @ .., last] if self.sort.is_none() && last.name == "cycles" => others,
            all => all,
        };
        findings.extend(findings::of_columns(profile, asked, tables));
        findings.extend(selection.accumulate.then(accumulated_warning));
        findings.extend(origin_findings(profile, &query.keys));
        if tally.kept == 0 {
            findings.push(Finding::new(Kind::NoSamples, why_no_samples(profile, selection)));
        } else if (self.children || self.asks_for_trees()) && !profile.has_stacks() {
            findings.push(
                Finding::new(Kind::NoStacks, "the recording has no stacks")
                    .remedy("record with -g"),
            );
        }
        findings
    }
}

fn why_no_samples(profile: &Profile, selection: &Selection) -> String {
    if profile.events().iter().all(|event| event.samples == 0) {
        return "the recording has no samples; record for longer, or with a higher -F".into();
    }
    if let Some((first, last)) = profile.time_span().filter(|_| !selection.times.is_empty()) {
        let is_outside = selection.times.iter().all(|it| *it.end() < first || last < *it.start());
        if is_outside || (Selection { times: Vec::new(), ..selection.clone() }).is_everything() {
            let [first, last] =
                [first, last].map(|it| format!("{}.{:09}", it / 1_000_000_000, it % 1_000_000_000));
            return format!(
                "no sample lies within --time; the recording runs from {first} to {last} seconds, \
                 so give times between those, or shares such as 10%-20%"
            );
        }
    }
    "no sample matches the selection, which looks at where samples were taken and not at their \
     callers; `report --no-children --sort FIELD` shows the values"
        .into()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (keys, format) = (args.keys(DEFAULT_KEYS)?, args.view.format());
    if format == Format::Csv && args.asks_for_trees() {
        return Err(usage(
            "CSV has no place for call trees; use --format json, or --sort caller,sym",
        ));
    }
    let browses = args.wants_browser()?;
    let (profile, selection) = args.view.open()?;
    if let Some(path) = &args.html {
        return html::write(&args, keys, &profile, &selection, path);
    }
    if browses {
        return browser::open(&args, keys, profile, selection);
    }
    if args.header || args.header_only {
        let describe = |out: &mut dyn std::io::Write| {
            profile.inputs.iter().try_for_each(|it| header::write(it, out))
        };
        // CSV and JSON stay fit for their readers.
        if format == Format::Text || args.header_only {
            stdout::print(describe)?;
        } else {
            describe(&mut std::io::stderr())?;
        }
    }
    if args.header_only {
        reading::warn(&findings::of(&profile, &Tally::default()));
        return Ok(ExitCode::SUCCESS);
    }
    let (query, tables, findings) = args.count(keys, &profile, &selection)?;
    // First, so that they are seen above `| head` too.
    reading::warn(&findings);
    let report = Report { profile: &profile, query: &query, tables: &tables };
    stdout::print(|out| report.write(format, &args.text_style(), out))?;
    // Freeing each row would take a tenth of the run, just before the process ends.
    std::mem::forget(tables);
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
