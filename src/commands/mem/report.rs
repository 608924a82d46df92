//! `skidless mem report`.

use std::process::ExitCode;

use skidless_analysis::memory::table::Query;
use skidless_engine::Field;
use skidless_output::document::Style;
use skidless_output::views::{memory, sort_names};

use super::Common;
use crate::reading::{SelectionArgs, ViewArgs, percentage, sort_keys};

/// The level, the object and its field, the code, and the rest of what hardware says.
const DEFAULT_KEYS: &str =
    "mem,typeoff,variable,alloc_site,sym,dso,dso_daddr,snoop,tlb,locked,blocked";

#[derive(clap::Args)]
#[command(mut_args(SelectionArgs::as_in_report))]
pub struct Args {
    /// The fields to group by (`skidless list fields`); a leading + adds to the default
    #[arg(short, long, value_name = "KEYS", default_value = DEFAULT_KEYS)]
    sort: String,
    #[command(flatten)]
    common: Common,
    /// Only accesses by code that has a symbol
    #[arg(short = 'U', long)]
    hide_unresolved: bool,
    /// Leave out rows under this percentage
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    percent_limit: f64,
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
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(short = 'n', long, hide = true)]
    show_nr_samples: bool,
    #[arg(long, hide = true)]
    no_children: bool,
    #[arg(short, long, hide = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Types are among the default keys.
    #[arg(short = 'T', long, hide = true)]
    type_profile: bool,
}

fn keys(list: &str, common: &Common) -> anyhow::Result<Vec<Field>> {
    let extras = [(common.phys_data, "phys_daddr"), (common.data_page_size, "data_page_size")];
    let extras = extras.into_iter().filter_map(|(wanted, name)| wanted.then_some(name));
    let list = Vec::from_iter([list].into_iter().chain(extras)).join(",");
    let mut names = sort_names(&list, DEFAULT_KEYS);
    // perf's key `sample` adds a column that every row has here.
    names.retain(|&name| name != "sample");
    let field = |name: &str| {
        let own_name = if name == "symbol_iaddr" { "symoff" } else { name };
        let mut field = sort_keys(None, own_name)?.remove(0);
        field.name = name.into();
        Ok(field)
    };
    if names.is_empty() { sort_keys(None, "") } else { names.into_iter().map(field).collect() }
}

pub(super) fn run(args: Args, common: Common) -> anyhow::Result<ExitCode> {
    let common = common.and(&args.common);
    let query = Query {
        keys: keys(&args.sort, &common)?,
        operation: super::operation(&common.kinds),
        only_named_code: args.hide_unresolved,
    };
    let (profile, selection) = args.view.open()?;
    let defaults = if args.sort == DEFAULT_KEYS { DEFAULT_KEYS.split(',').count() } else { 0 };
    let request = args.view.request(&profile, &selection, &query.keys, args.percent_limit);
    let style = Style { quiet: args.quiet, ..args.view.style(&profile) };
    args.view.print(memory::document(request, &query, defaults)?, style)?;
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
