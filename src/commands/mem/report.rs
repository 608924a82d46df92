//! `skidless mem report`.

use std::process::ExitCode;

use skidless_analysis::findings;
use skidless_analysis::memory::table::{self, Query, Table};
use skidless_engine::{Field, Tally};
use skidless_findings::{Finding, Kind, counted};
use skidless_output::memory::table::Report;

use super::Common;
use crate::failure::refuse_perf_flags;
use crate::reading::{self, SelectionArgs, ViewArgs, percentage, sort};
use crate::stdout;

const DEFAULT_KEYS: &str = "mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked";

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

/// Those that change nothing here, and those that are refused.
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
    #[arg(short = 'D', long, hide = true)]
    dump_raw_samples: bool,
    #[arg(short = 'x', long, hide = true)]
    field_separator: Option<String>,
    #[arg(short = 'T', long, hide = true)]
    type_profile: bool,
}

fn keys(list: &str, common: &Common) -> anyhow::Result<Vec<Field>> {
    let extras = [(common.phys_data, "phys_daddr"), (common.data_page_size, "data_page_size")];
    let extras = extras.into_iter().filter_map(|(wanted, name)| wanted.then_some(name));
    // Every row has its samples.
    let names = sort::names(list, DEFAULT_KEYS).filter(|&name| name != "sample").chain(extras);
    sort::fields(names, |name| {
        let mut field = Field::named(if name == "symbol_iaddr" { "symoff" } else { name })?;
        field.name = name.into();
        Ok(field)
    })
}

fn left_out(table: &Table, tally: &Tally) -> anyhow::Result<Option<Finding>> {
    let others = table.other_samples;
    anyhow::ensure!(
        others == 0 || others < tally.kept,
        "no sample says anything about a memory access; record with `skidless mem record`"
    );
    Ok(if table.sections.is_empty() {
        let message = "there are no accesses to show; record for longer, or select more samples \
                       (page faults are neither loads nor stores)";
        Some(Finding::new(Kind::NoSamples, message))
    } else {
        let message = format!("left out: {} without a memory access", counted(others, "sample"));
        (others > 0).then(|| Finding::new(Kind::NotAccesses, message).counting(others))
    })
}

pub(super) fn run(args: Args, common: Common) -> anyhow::Result<ExitCode> {
    let PerfFlags { dump_raw_samples, field_separator, type_profile, .. } = &args.perf;
    refuse_perf_flags(&[
        (
            *dump_raw_samples,
            "--dump-raw-samples",
            "use `script -F pid,tid,ip,addr,weight,data_src`",
        ),
        (field_separator.is_some(), "--field-separator", "use --format csv"),
        (*type_profile, "--type-profile", "--sort symbol_daddr names the members of static data"),
    ])?;
    let common = common.and(&args.common);
    let query = Query {
        keys: keys(&args.sort, &common)?,
        operation: super::operation(&common.kinds),
        only_named_code: args.hide_unresolved,
    };
    let (profile, selection) = args.view.open()?;
    let (table, tally) = table::table(&profile, &selection, &query)?;
    let mut findings = findings::of(&profile, &tally);
    let defaults = if args.sort == DEFAULT_KEYS { DEFAULT_KEYS.split(',').count() } else { 0 };
    findings.extend(findings::of_fields(&profile, &query.keys[defaults..]));
    findings.extend(left_out(&table, &tally)?);
    reading::warn(&findings);
    let report = Report {
        profile: &profile,
        keys: &query.keys,
        format: args.view.format(),
        least_percent: args.percent_limit,
        quiet: args.quiet,
        width: stdout::width(),
    };
    stdout::print(|out| report.write(table, out))?;
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
