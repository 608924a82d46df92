//! `skidless values record`.

use std::process::ExitCode;

use skidless_pmu::CallSource;

use crate::commands::record::{self, Preset};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Source {
    Pebs,
    Breakpoint,
    Uprobe,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
pub struct Calls {
    /// The functions whose calls to record; without it, all, with PEBS or the software PMU
    #[arg(long, value_name = "FUNCTIONS", value_delimiter = ',', action = clap::ArgAction::Append)]
    at: Vec<String>,
    /// What captures the calls [default: PEBS; else the software PMU, or with --at breakpoints, or uprobes for more than four]
    #[arg(long, value_enum)]
    source: Option<Source>,
}

impl Preset for Calls {
    const NAME: &str = "skidless values record";
    const ABOUT: &str = "Record the arguments and callers of functions";

    fn wanted(&self) -> Option<skidless_pmu::Preset> {
        let mut functions = self.at.clone();
        functions.sort();
        functions.dedup();
        let source = self.source.map(|source| match source {
            Source::Pebs => CallSource::Pebs,
            Source::Breakpoint => CallSource::Breakpoint,
            Source::Uprobe => CallSource::Uprobe,
        });
        Some(skidless_pmu::Preset::Calls(skidless_pmu::Calls { functions, source }))
    }
}

pub fn run(args: record::Args) -> anyhow::Result<ExitCode> {
    record::run_preset::<Calls>(args)
}
