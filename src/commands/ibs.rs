//! `skidless ibs`.

use std::process::ExitCode;

use skidless_analysis::findings;
use skidless_analysis::ibs::{USUAL_KEYS, overviews};
use skidless_engine::Field;
use skidless_findings::{Finding, Kind};
use skidless_hardware::ibs::Unit;
use skidless_output::ibs::Tables;

use crate::failure::usage;
use crate::reading::{self, ViewArgs, percentage};
use crate::stdout;

#[derive(clap::Args)]
pub struct Args {
    /// The fields to group by: sym for functions, srcline for lines, symoff for instructions, or any
    #[arg(short, long, value_name = "KEYS", default_value = USUAL_KEYS, value_delimiter = ',')]
    sort: Vec<String>,
    /// Leave out rows under this percentage
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    percent_limit: f64,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let keys: Result<Vec<_>, _> = args.sort.iter().map(|name| Field::named(name)).collect();
    let keys = keys.map_err(|unknown| usage(format!("--sort: {unknown}")))?;
    let profile = args.view.input.open()?;
    if let (Err(why), Err(_)) = (profile.ibs_events(Unit::Op), profile.ibs_events(Unit::Fetch)) {
        anyhow::bail!("there are no IBS samples to read: {why}");
    }
    let selection = args.view.selection.selection_as_recorded(&profile)?;
    if selection.accumulate {
        return Err(usage("rates need each sample's own period; leave out --accumulate-period"));
    }
    let (overviews, tally) = overviews(&profile, &selection, &keys)?;
    let mut findings = Vec::from_iter(overviews.iter().flat_map(|it| it.findings(&profile)));
    findings
        .extend([findings::of(&profile, &tally), findings::of_fields(&profile, &keys)].concat());
    if overviews.is_empty() {
        let message = "no valid IBS sample is selected; select more, or record for longer";
        findings.push(Finding::new(Kind::NoSamples, message));
    }
    reading::warn(&findings);
    let least_percent = args.percent_limit;
    let tables = Tables { profile: &profile, keys: &keys, overviews: &overviews, least_percent };
    stdout::print(|out| tables.write(args.view.format(), stdout::width(), out))?;
    Ok(ExitCode::SUCCESS)
}
