//! `skidless mem`.

mod record;
mod report;

use std::process::ExitCode;

use skidless_pmu::sample::Operation;

pub(super) use record::Words;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, for the life of the process")]
enum Action {
    /// Sample loads and stores with their addresses, sources and latencies
    #[command(alias = "rec")]
    Record(Words),
    /// Show accesses by level, latency, code and data
    #[command(alias = "rep")]
    Report(report::Args),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Load,
    Store,
}

/// The flags that perf takes both before and after `record` or `report`.
#[derive(clap::Args)]
struct Common {
    /// Only loads, or only stores [default: load,store]
    #[arg(short = 't', long = "type", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// Record or show physical addresses
    #[arg(short, long)]
    phys_data: bool,
    /// Record or show the size of the data's page
    #[arg(long)]
    data_page_size: bool,
}

impl Common {
    fn and(self, other: &Self) -> Self {
        Self {
            kinds: [&self.kinds[..], &other.kinds].concat(),
            phys_data: self.phys_data || other.phys_data,
            data_page_size: self.data_page_size || other.data_page_size,
        }
    }
}

/// `None` for both.
fn operation(kinds: &[Kind]) -> Option<Operation> {
    match (kinds.contains(&Kind::Load), kinds.contains(&Kind::Store)) {
        (true, false) => Some(Operation::Load),
        (false, true) => Some(Operation::Store),
        _ => None,
    }
}

pub(super) fn record_description() -> clap::Command {
    super::record::command::<record::Accesses>()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.action {
        Action::Record(words) => record::run(words, &args.common),
        Action::Report(report) => report::run(report, args.common),
    }
}
