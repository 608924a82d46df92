//! `skidless annotate`.

use std::process::ExitCode;

use skidless_analysis::annotate::{Annotator, Function, Sampled, greatest_percent};
use skidless_analysis::branches::History;
use skidless_analysis::findings;
use skidless_binary::disassembly::Syntax;
use skidless_engine::Profile;
use skidless_findings::Kind;
use skidless_output::annotate::{Listing, TextStyle};
use skidless_output::views::data_types;

use crate::reading::{self, ViewArgs, percentage};
use crate::stdout;

/// What is shown when neither a function nor a limit is given.
const USUAL_FUNCTIONS: usize = 5;
const USUAL_PERCENT: f64 = 2.0;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Style {
    Att,
    Intel,
}

impl Style {
    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::Att => Syntax::Att,
            Self::Intel => Syntax::Intel,
        }
    }
}

#[derive(clap::Args)]
#[command(mut_arg("dsos", |arg| arg.short('d')), mut_arg("cpu", |arg| arg.short('C')))]
pub struct Args {
    /// The function to show [default: the hottest ones, without their cold code]
    #[arg(value_name = "SYMBOL", conflicts_with = "symbol")]
    function: Option<String>,
    /// The same as SYMBOL
    #[arg(short, long)]
    symbol: Option<String>,
    /// Show the layouts of the costliest types, or of this one, instead of code
    #[arg(long, value_name = "TYPE", num_args = 0..=1, conflicts_with_all = ["function", "symbol"])]
    data_type: Option<Option<String>>,
    /// The syntax of instructions
    #[arg(short = 'M', long, value_enum, value_name = "STYLE", default_value = "att")]
    disassembler_style: Style,
    /// Show only instructions
    #[arg(long, overrides_with = "source")]
    no_source: bool,
    #[arg(long, hide = true)]
    source: bool,
    /// List the hottest source lines first
    #[arg(short = 'l', long)]
    print_line: bool,
    /// Show each instruction's samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Show each instruction's period
    #[arg(long)]
    show_total_period: bool,
    /// Show every function or type that has at least this percentage of an event
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// Print the listing
    #[arg(long, alias = "stdio2")]
    stdio: bool,
    /// Browse the listing, if there is a terminal
    #[arg(long, conflicts_with_all = ["stdio", "format"])]
    tui: bool,
    /// perf's; events are always side by side
    #[arg(long, hide = true)]
    group: bool,
    #[command(flatten)]
    view: ViewArgs,
}

impl Args {
    fn name(&self) -> Option<&str> {
        self.function.as_deref().or(self.symbol.as_deref())
    }

    fn choose<'s>(
        &self,
        sampled: &'s Sampled,
        profile: &Profile,
    ) -> anyhow::Result<Vec<&'s Function>> {
        anyhow::ensure!(
            !sampled.functions.is_empty(),
            "there is nothing to annotate, since no selected sample lies in mapped code; \
             `skidless report` shows what the recording holds"
        );
        let mut functions = match self.name() {
            Some(name) => sampled.named(name, profile)?,
            None => sampled.functions.iter().collect(),
        };
        let share = |function: &Function| greatest_percent(&function.total, &sampled.whole);
        let (hottest, over) =
            (share(functions[0]), |limit| functions.partition_point(|it| share(it) >= limit));
        let count = match (self.percent_limit, self.name()) {
            (Some(limit), _) => over(limit),
            (None, Some(_)) => functions.len(),
            (None, None) => over(USUAL_PERCENT).clamp(1, USUAL_FUNCTIONS),
        };
        anyhow::ensure!(count > 0, "the hottest function has {hottest:.2}%; lower --percent-limit");
        functions.truncate(count);
        Ok(functions)
    }

    fn text_style(&self, profile: &Profile) -> TextStyle {
        TextStyle {
            show_samples: self.show_nr_samples,
            show_period: self.show_total_period,
            summary: self.print_line,
            hot_only: self.name().is_none(),
            width: self.view.style(profile).width,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut profile, selection) = args.view.open()?;
    if let Some(wanted) = &args.data_type {
        let selection = data_types::VIEW.selection(&profile, selection);
        let request =
            args.view.request(&profile, &selection, &[], args.percent_limit.unwrap_or(0.0));
        args.view
            .print(data_types::document(request, wanted.as_deref())?, args.view.style(&profile))?;
        return Ok(ExitCode::SUCCESS);
    }
    let sampled = Sampled::scan(&profile, &selection)?;
    let general = findings::of(&profile, &sampled.tally);
    // A missing binary may be why a function is not found.
    let functions = args.choose(&sampled, &profile).inspect_err(|_| reading::warn(&general))?;
    if args.tui && skidless_tui::obstacle().is_none() {
        let index = |it: &&Function| sampled.functions.iter().position(|of| std::ptr::eq(of, *it));
        let chosen = Vec::from_iter(functions.iter().filter_map(index));
        profile.options.syntax = args.disassembler_style.syntax();
        reading::clear_progress();
        let browsed = skidless_tui::browse_functions(&mut profile, &selection, sampled, &chosen);
        return browsed.map(|()| ExitCode::SUCCESS).map_err(anyhow::Error::from_boxed);
    }
    let history =
        profile.has_branch_history().then(|| History::collect(&profile, &selection, false));
    let history = history.transpose()?;

    let layout = history.as_ref().map(|it| &it.layout);
    let mut annotator =
        Annotator::new(&profile, &sampled, layout, args.disassembler_style.syntax());
    annotator.sources.take_if(|_| args.no_source);
    let annotations: Vec<_> = functions.into_iter().map(|it| annotator.annotate(it)).collect();
    let mut findings: Vec<_> = sampled.skid_findings(&profile).collect();
    findings.extend(annotator.findings);
    // The annotator has its own words for a stripped binary.
    findings.extend(general.into_iter().filter(|it| it.kind != Kind::StrippedBinary));
    findings.extend(history.iter().flat_map(|it| it.trace.findings(&profile)));
    reading::warn(&findings);

    let sources = annotator.sources.as_ref();
    let listing =
        Listing { profile: &profile, sampled: &sampled, annotations: &annotations, sources };
    stdout::print(|out| listing.write(args.view.format(), &args.text_style(&profile), out))?;
    Ok(ExitCode::SUCCESS)
}
