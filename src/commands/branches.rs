//! `skidless branches`.

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use skidless_analysis::branches::{self, Code, Layout, Trace};
use skidless_analysis::findings::{self, Finding};
use skidless_output::branches::{Tables, View};
use skidless_output::grid::Format;

use crate::failure::usage;
use crate::reading::{self, InputArgs, SelectionArgs};
use crate::stdout::{self, FormatArgs};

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
    format: FormatArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

fn view() -> impl TypedValueParser<Value = View> {
    PossibleValuesParser::new(View::ALL.map(View::name))
        .try_map(|name| View::ALL.into_iter().find(|it| it.name() == name).ok_or("no such view"))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.format.format();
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
    let profile = args.input.open()?;
    branches::require_history(&profile)?;
    let (code, selection) = (Code::of(&profile), args.selection.selection(&profile)?);
    let (trace, tally) = Trace::collect(code, &selection, views.contains(&View::Paths))?;
    let layout = Layout::of(&trace, code);

    let mut findings = Vec::from_iter(trace.unknown_code(&layout, &profile));
    findings.extend(trace.findings(&profile).into_iter().chain(findings::of(&profile, &tally)));
    if trace.samples.is_empty() {
        let message = "no selected sample has any branches; `skidless report -b` shows which have";
        findings.push(Finding::new("no-samples", message));
    }
    reading::warn(&findings);
    let tables = Tables { trace: &trace, layout: &layout, code, limit };
    stdout::print(|out| tables.write(views, format, stdout::width(), out))?;
    Ok(ExitCode::SUCCESS)
}
