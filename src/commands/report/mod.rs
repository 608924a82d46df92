//! `skidless report`.

mod call_graph;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::builder::ArgPredicate;
use skidless_analysis::branches::NoBranches;
use skidless_analysis::findings;
use skidless_analysis::table::{Order, Query, TreeQuery};
use skidless_engine::{Field, Formats, Profile, Role, Selection, Tally};
use skidless_output::document::{Document, Format, Style};
use skidless_output::views::report::{Question, Report, usual_keys};
use skidless_output::{header, html};
use skidless_rewrite::OutputFile;
use skidless_tui::Settings;

use crate::failure::usage;
use crate::reading::{self, SelectionArgs, ViewArgs, percentage, sort_keys_with};
use crate::stdout;
use call_graph::CallGraph;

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
    /// Count the entries of branch stacks [default, if there are any]
    #[arg(short, long, overrides_with = "no_branch_stack")]
    branch_stack: bool,
    /// Count samples, even if they have branch stacks
    #[arg(long)]
    no_branch_stack: bool,
    #[command(flatten)]
    view: ViewArgs,
}

impl Args {
    /// CSV and JSON count each sample once, unless a flag asks otherwise.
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

    fn question(&self, profile: &Profile, selection: Selection) -> anyhow::Result<Question> {
        // Asking for call stacks is asking for samples. A page has a tab for branches.
        let wants_stacks = self.children || self.asks_for_trees();
        let wants_samples = wants_stacks || self.no_branch_stack || self.html.is_some();
        if self.branch_stack {
            let why = "-b counts branches, which have no callers; drop it, or -g and --children";
            ensure!(!wants_stacks, usage(why));
            ensure!(profile.has_branches(), NoBranches::NotRecorded);
        }
        let counts_branches = self.branch_stack || (!wants_samples && profile.has_branch_history());
        let keys = sort_keys_with(
            self.sort.as_deref(),
            usual_keys(counts_branches),
            &Formats::of([profile]),
        )?;
        let query = self.query(keys, !counts_branches && profile.has_stacks());
        Ok(Question { selection, query, counts_branches, wants_stacks })
    }

    fn wants_browser(&self) -> anyhow::Result<bool> {
        let prints = self.stdio || self.header || self.header_only || self.html.is_some();
        match skidless_tui::obstacle() {
            Some(why) if self.tui => {
                Err(usage(format!("--tui cannot open the browser, since {why}; leave it out")))
            }
            obstacle => Ok(self.tui || (obstacle.is_none() && !prints)),
        }
    }

    fn browse(&self, profile: &mut Profile, question: Question) -> anyhow::Result<()> {
        let settings = Settings {
            count: Question::count,
            sample_query: self.query(Vec::new(), profile.has_stacks()),
            show_samples: self.show_nr_samples,
            show_period: self.show_total_period,
            quiet: self.quiet,
            tree: self.call_graph.unwrap_or_default().style,
        };
        reading::clear_progress();
        skidless_tui::browse(profile, question, settings).map_err(anyhow::Error::from_boxed)
    }

    fn write_page(
        &self,
        path: &Path,
        profile: &Profile,
        mut question: Question,
    ) -> anyhow::Result<()> {
        let output = OutputFile::create_view(path, &self.view.input.paths()?)?;
        question.query.tree = None;
        if self.sort.is_none() {
            // The page's timeline shows the threads.
            question.query.keys.retain(|key| key.role != Role::ThreadName);
            question.query.keys.sort_by_key(|key| !key.is_function());
        }
        let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let command =
            (!question.selection.is_everything()).then(|| Vec::from_iter(words).join(" "));
        let (page, findings) = html::page(profile, &question, command)?;
        reading::warn(&findings);
        let written = output.file().write_all(page.as_bytes());
        written.with_context(|| format!("cannot write {:?}", output.path()))?;
        Ok(output.commit()?)
    }

    fn print_header(&self, profile: &Profile) -> anyhow::Result<()> {
        let describe =
            |out: &mut dyn Write| profile.inputs.iter().try_for_each(|it| header::write(it, out));
        // CSV and JSON must stay fit for their readers.
        match self.view.format() == Format::Text || self.header_only {
            true => stdout::print(describe),
            false => Ok(describe(&mut std::io::stderr())?),
        }
    }

    fn print(&self, profile: &Profile, question: &Question) -> anyhow::Result<()> {
        let (tables, findings) = question.count(profile)?;
        let report = Report {
            profile,
            query: &question.query,
            format: self.view.format(),
            show_samples: self.show_nr_samples,
            show_period: self.show_total_period,
        };
        let tree = self.call_graph.unwrap_or_default().style;
        let style = Style { quiet: self.quiet, tree, ..self.view.style(profile) };
        self.view.print(Document { findings, ..report.document(&tables) }, style)?;
        // Freeing each row would take a tenth of the run, just before the process ends.
        std::mem::forget(tables);
        Ok(())
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A mistake in the flags is reported before a large recording is read.
    sort_keys_with(args.sort.as_deref(), usual_keys(false), &Formats::NotYetKnown)?;
    let (format, browses) = (args.view.format(), args.wants_browser()?);
    ensure!(
        format != Format::Csv || !args.asks_for_trees(),
        usage("CSV has no place for call trees; use --format json, or --sort caller,sym")
    );
    ensure!(
        format == Format::Text || args.html.is_none(),
        usage("--html writes a page; leave out --format, or run report twice")
    );
    let (mut profile, selection) = args.view.open()?;
    if (args.header || args.header_only) && args.html.is_none() && !browses {
        args.print_header(&profile)?;
    }
    if args.header_only {
        reading::warn(&findings::of(&profile, &Tally::default()));
        return Ok(ExitCode::SUCCESS);
    }
    let question = args.question(&profile, selection)?;
    match &args.html {
        Some(path) => args.write_page(path, &profile, question)?,
        None if browses => args.browse(&mut profile, question)?,
        None => args.print(&profile, &question)?,
    }
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
