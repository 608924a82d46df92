//! `skidless branches`.

use std::process::ExitCode;

use skidless_analysis::branches::require_history;
use skidless_output::document::Format;
use skidless_output::views::branches::{TABLES, document};

use crate::failure::usage;
use crate::reading::{SelectionArgs, ViewArgs};

#[derive(clap::Args)]
#[command(mut_args(SelectionArgs::as_in_report))]
pub struct Args {
    /// The tables to show [default: all; for CSV, blocks]
    #[arg(long, value_name = "VIEWS", value_delimiter = ',', value_parser = TABLES.map(|it| it.0))]
    view: Vec<String>,
    /// The most rows of each table, or 0 for all [default: 10 for text, else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print the tables
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    common: ViewArgs,
}

pub fn run(Args { view, top, common, .. }: Args) -> anyhow::Result<ExitCode> {
    let names = match (&view[..], common.format()) {
        ([], Format::Csv) => vec!["blocks"],
        ([], _) => TABLES.map(|it| it.0).into(),
        ([_, _, ..], Format::Csv) => {
            return Err(usage("CSV has room for one table; give one --view"));
        }
        (names, _) => names.iter().map(String::as_str).collect(),
    };
    let profile = common.input.open()?;
    require_history(&profile)?;
    let selection = common.selection.selection(&profile)?;
    let request = common.request(&profile, &selection, &[], 0.0);
    let top = top.map(|rows| if rows == 0 { usize::MAX } else { rows });
    common.print(document(request, &names, top)?, common.style(&profile))?;
    Ok(ExitCode::SUCCESS)
}
