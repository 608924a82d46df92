//! `skidless branches`.

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use skidless_analysis::branches::{self, History};
use skidless_analysis::findings;
use skidless_findings::{Finding, Kind};
use skidless_output::branches::{Tables, View};
use skidless_output::grid::Format;

use crate::failure::usage;
use crate::reading::{self, SelectionArgs, ViewArgs};
use crate::stdout;

const USUAL_ROWS: usize = 10;

#[derive(clap::Args)]
#[command(mut_args(SelectionArgs::as_in_report))]
pub struct Args {
    /// The tables to show [default: all; for CSV, blocks]
    #[arg(long, value_name = "VIEWS", value_delimiter = ',', value_parser = view())]
    view: Vec<View>,
    /// The most rows of each table, or 0 for all [default: 10 for text, else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print the tables
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    common: ViewArgs,
}

fn view() -> impl TypedValueParser<Value = View> {
    PossibleValuesParser::new(View::ALL.map(View::name))
        .try_map(|name| View::ALL.into_iter().find(|it| it.name() == name).ok_or("no such view"))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.common.format();
    let views = match (&args.view[..], format) {
        ([], Format::Csv) => &[View::Blocks][..],
        ([], _) => &View::ALL,
        ([_, _, ..], Format::Csv) => {
            return Err(usage("CSV has room for one table; give one --view"));
        }
        (views, _) => views,
    };
    let usual = if format == Format::Text { USUAL_ROWS } else { 0 };
    let limit = Some(args.top.unwrap_or(usual)).filter(|&rows| rows > 0).unwrap_or(usize::MAX);
    let profile = args.common.input.open()?;
    branches::require_history(&profile)?;
    let selection = args.common.selection.selection(&profile)?;
    let history = History::collect(&profile, &selection, views.contains(&View::Paths))?;

    let mut findings =
        [history.findings(&profile), findings::of(&profile, &history.tally)].concat();
    if history.trace.samples.is_empty() {
        let message = "no selected sample has any branches; `skidless report -b` shows which have";
        findings.push(Finding::new(Kind::NoSamples, message));
    }
    reading::warn(&findings);
    let tables = Tables::new(&history, limit);
    stdout::print(|out| tables.write(views, format, stdout::width(), out))?;
    Ok(ExitCode::SUCCESS)
}
