//! `skidless report`.

mod call_graph;
mod layout;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::builder::ArgPredicate;
use skidless_analysis::branches::NoBranches;
use skidless_analysis::findings;
use skidless_analysis::table::{Order, Query, TreeQuery};
use skidless_engine::branches::Coverage;
use skidless_engine::{Field, Formats, Precision, Profile, Role, STANDARD_INPUT, Selection, Tally};
use skidless_output::document::{Format, Style};
use skidless_output::views::report::{Question, Report, usual_keys};
use skidless_output::{header, html, stats};
use skidless_rewrite::OutputFile;
use skidless_tui::Settings;

use crate::failure::usage;
use crate::reading::{self, SelectionArgs, ViewArgs, percentage};
use crate::{refusal, stdout};
use call_graph::CallGraph;
use layout::LayoutArgs;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Percentage {
    /// Of all samples
    Absolute,
    /// Of the selected samples
    Relative,
}

#[derive(clap::Args)]
#[command(mut_args(SelectionArgs::as_in_report), args_override_self = true)]
pub struct Args {
    /// Count a sample for its callers too [default for text, if there are stacks]
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count a sample only where it was taken
    #[arg(long)]
    no_children: bool,
    /// Call trees: graph|fractal|flat|folded|none, a threshold, a limit, caller|callee, function|address|srcline, percent|period|count
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "", value_parser = call_graph::parse)]
    call_graph: Option<CallGraph>,
    /// The same as -g caller
    #[arg(short = 'G', long)]
    inverted: bool,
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
    /// Describe the machine and the run first, with its CPUs, memory nodes and caches
    #[arg(short = 'I', long)]
    show_info: bool,
    /// Only count the records of each type
    #[arg(long, conflicts_with_all = ["tui", "html", "format", "SelectionArgs"])]
    stats: bool,
    /// Print every record in the order of the file, with its bytes, and then count them
    #[arg(short = 'D', long, conflicts_with_all = ["tui", "html", "format", "SelectionArgs"])]
    dump_raw_trace: bool,
    /// The syntax of instructions in the browser and on the page
    #[arg(short = 'M', long, value_enum, value_name = "STYLE", default_value = "att")]
    disassembler_style: super::annotate::Style,
    /// Name source files by their whole paths
    #[arg(long)]
    full_source_path: bool,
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
    /// For `script report flamegraph`
    #[arg(long, hide = true, requires = "html")]
    flame_graph_first: bool,
    /// Count the entries of branch stacks [default, if there are any]
    #[arg(short, long, overrides_with = "no_branch_stack")]
    branch_stack: bool,
    /// Count samples, even if they have branch stacks
    #[arg(long)]
    no_branch_stack: bool,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    layout: LayoutArgs,
}

impl Args {
    /// CSV and JSON count each sample once, unless a flag asks otherwise.
    fn query(&self, keys: Vec<Field>, has_stacks: bool) -> Query {
        let for_people = self.view.format() == Format::Text;
        let is_usual = has_stacks && for_people && !self.no_children;
        let children = self.children || self.layout.children().unwrap_or(is_usual);
        let graph = self.call_graph.or((for_people || self.inverted).then(CallGraph::default));
        let usual = if children || self.inverted { Order::Caller } else { Order::Callee };
        let tree = graph.filter(|graph| graph.shown && has_stacks).map(|graph| TreeQuery {
            order: graph.order.unwrap_or(usual),
            least_percent: graph.least_percent,
        });
        let relative = self.percentage == Percentage::Relative;
        let tree_place = graph.and_then(|graph| graph.place).map(Field::known);
        Query { keys, children, tree, tree_place, least_percent: self.percent_limit, relative }
    }

    fn asks_for_trees(&self) -> bool {
        self.inverted || self.call_graph.is_some_and(|graph| graph.shown)
    }

    fn question(&self, profile: &Profile, selection: Selection) -> anyhow::Result<Question> {
        // Asking for call stacks is asking for samples. A page has a tab for branches.
        let wants_stacks =
            self.children || self.layout.children() == Some(true) || self.asks_for_trees();
        let wants_samples = wants_stacks || self.no_branch_stack || self.html.is_some();
        if self.call_graph.is_some_and(|graph| graph.with_branches) && profile.has_branches() {
            return Err(refusal::refuse("report -g", "branch"));
        }
        if self.branch_stack {
            let why = "-b counts branches, which have no callers; drop it, or -g and --children";
            ensure!(!wants_stacks, usage(why));
            ensure!(profile.has_branches(), NoBranches::NotRecorded);
        }
        let formats = Formats::of([profile]);
        let keys =
            |of_branches| self.layout.keys(usual_keys(of_branches), self.view.format(), &formats);
        // Where bursts gave more than branches, those are one of several things to look at.
        let is_mixed = profile
            .capabilities()
            .any(|it| it.comes_in_bursts() && it.precision == Precision::Exact);
        let asked = keys(false)?;
        let is_about_data = asked.iter().any(|it| it.role == Role::DataName);
        let is_about_branches =
            !is_mixed && !is_about_data || asked.iter().any(Field::is_of_branch);
        let has_branches = profile.has_branch_history() && selects_branches(profile, &selection);
        let counts_branches =
            self.branch_stack || (!wants_samples && has_branches && is_about_branches);
        let keys = keys(counts_branches)?;
        let query = self.query(keys, !counts_branches && profile.has_stacks());
        Ok(Question { selection, query, counts_branches, wants_stacks })
    }

    fn has_header(&self) -> bool {
        self.header || self.header_only || self.show_info
    }

    fn wants_browser(&self) -> anyhow::Result<bool> {
        let prints = self.stdio
            || self.has_header()
            || self.stats
            || self.layout.needs_text()
            || self.html.is_some();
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
            show_samples: self.layout.show_nr_samples,
            show_period: self.layout.show_total_period,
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
        if self.layout.sort.is_none() {
            // The page's timeline shows the threads.
            question.query.keys.retain(|key| key.role != Role::ThreadName);
            question.query.keys.sort_by_key(|key| !key.is_function());
        }
        let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let command =
            (!question.selection.is_everything()).then(|| Vec::from_iter(words).join(" "));
        let (page, findings) = html::page(profile, &question, command, !self.flame_graph_first)?;
        reading::warn(&findings);
        let written = output.file().write_all(page.as_bytes());
        written.with_context(|| format!("cannot write {:?}", output.path()))?;
        Ok(output.commit()?)
    }

    fn print_header(&self, profile: &Profile) -> anyhow::Result<()> {
        let describe = |out: &mut dyn Write| {
            profile.inputs.iter().try_for_each(|it| header::write(it, self.show_info, out))
        };
        // CSV and JSON must stay fit for their readers.
        match self.view.format() == Format::Text || self.header_only {
            true => stdout::print(describe),
            false => Ok(describe(&mut std::io::stderr())?),
        }
    }

    fn print(&self, profile: &Profile, mut question: Question) -> anyhow::Result<()> {
        let arrangement = self.layout.arrangement(&question.query, self.view.format());
        if arrangement.is_some() {
            // A light row may be part of a heavy level, or be heavy in another event.
            question.query.least_percent = 0.0;
        }
        let (tables, findings) = question.count(profile)?;
        let report = Report {
            profile,
            query: &question.query,
            format: self.view.format(),
            show_samples: self.layout.show_nr_samples,
            show_period: self.layout.show_total_period,
        };
        let tree = self.call_graph.unwrap_or_default().style;
        let separator = self.layout.field_separator;
        let style = Style { quiet: self.quiet, tree, separator, ..self.view.style(profile) };
        let mut document = match arrangement {
            Some(arrangement) => arrangement.document(report, &tables),
            None => report.document(&tables),
        };
        document.findings = findings;
        self.view.print(document, style)?;
        // Freeing each row would take a tenth of the run, just before the process ends.
        std::mem::forget(tables);
        Ok(())
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A mistake in the flags is reported before a large recording is read.
    args.layout.keys(usual_keys(false), args.view.format(), &Formats::NotYetKnown)?;
    let (format, browses) = (args.view.format(), args.wants_browser()?);
    ensure!(
        format != Format::Csv || !args.asks_for_trees(),
        usage("CSV has no place for call trees; use --format json, or --sort caller,sym")
    );
    ensure!(
        format == Format::Text || args.html.is_none(),
        usage("--html writes a page; leave out --format, or run report twice")
    );
    if args.dump_raw_trace {
        let paths = args.view.input.paths()?;
        super::script::dump(&paths)?;
        // A pipe cannot be read a second time for the counts.
        if paths.iter().any(|path| path == STANDARD_INPUT || !(path.is_file() || path.is_dir())) {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let counts_records = args.stats || args.dump_raw_trace;
    let mut profile = args.view.input.open()?;
    profile.options.syntax = args.disassembler_style.syntax();
    profile.options.full_source_paths = args.full_source_path;
    if args.has_header() && args.html.is_none() && !browses {
        args.print_header(&profile)?;
    }
    if counts_records && !args.header_only {
        stdout::print(|out| stats::write(&profile, out))?;
    }
    if args.header_only || counts_records {
        reading::warn(&findings::of(&profile, &Tally::default()));
        return Ok(ExitCode::SUCCESS);
    }
    let question = args.question(&profile, args.view.selection.selection(&profile)?)?;
    match &args.html {
        Some(path) => args.write_page(path, &profile, question)?,
        None if browses => args.browse(&mut profile, question)?,
        None => args.print(&profile, question)?,
    }
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}

/// False if `--event` has left out every event that has branch stacks.
fn selects_branches(profile: &Profile, selection: &Selection) -> bool {
    let has_stacks = |&id| Coverage::of(&profile.event(id).attr).is_some();
    selection.events.as_ref().is_none_or(|events| events.iter().any(has_stacks))
}
