//! `skidless values report`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use skidless_analysis::values::{self, Query};
use skidless_engine::Field;
use skidless_output::views::values::document;

use crate::failure::usage;
use crate::reading::{ViewArgs, split_names};

#[derive(clap::Args)]
pub struct Args {
    /// Show only these functions
    #[arg(long, value_name = "FUNCTIONS")]
    at: Vec<String>,
    /// Profile these fields, such as arg3 or reg.ax, instead of all arguments
    #[arg(short = 'F', long, value_name = "FIELDS", value_delimiter = ',')]
    fields: Vec<String>,
    /// How many values to list, and in text how many callers
    #[arg(long, value_name = "N", default_value_t = values::USUAL_TOP)]
    top: NonZeroUsize,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let field = |name: &String| Field::named(name).map_err(|why| usage(format!("--fields: {why}")));
    let fields = args.fields.iter().map(field).collect::<Result<_, _>>()?;
    let functions = args.at.iter().flat_map(|it| split_names(it)).map(str::to_owned).collect();
    let query = Query { functions, fields, top: args.top.get() };
    let (profile, selection) = args.view.open()?;
    let request = args.view.request(&profile, &selection, &[], 0.0);
    args.view.print(document(request, &query, false)?, args.view.style(&profile))?;
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
