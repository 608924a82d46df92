//! `skidless evlist`.

use std::process::ExitCode;

use skidless_output::script::{EventDetail, list_events};

use crate::reading::{self, InputArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Show each event's attr
    #[arg(short, long)]
    verbose: bool,
    /// Show each event's frequency or period
    #[arg(short = 'F', long)]
    freq: bool,
    /// Show which events were scheduled together
    #[arg(short, long, conflicts_with_all = ["verbose", "freq", "trace_fields"])]
    group: bool,
    /// Show the fields of tracepoints
    #[arg(long)]
    trace_fields: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { verbose: attr, freq: rate, group: groups, trace_fields, input } = args;
    let (profile, detail) = (input.open()?, EventDetail { attr, rate, groups, trace_fields });
    crate::stdout::print(|out| {
        profile.inputs.iter().try_for_each(|input| list_events(&profile, input, detail, out))
    })?;
    reading::warn(&skidless_analysis::findings::of(&profile, &Default::default()));
    Ok(ExitCode::SUCCESS)
}
