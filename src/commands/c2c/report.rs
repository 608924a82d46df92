//! `skidless c2c report`.

use std::process::ExitCode;

use skidless_analysis::memory::lines::{Contention, Grouping, Query};
use skidless_engine::Profile;
use skidless_engine::memory::CACHE_LINE;
use skidless_output::views::cache_lines::document;

use crate::reading::ViewArgs;
use crate::refusal;

/// The width without a terminal, since this report is often pasted into mails and reviews.
const USUAL_WIDTH: usize = 120;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Display {
    /// Loads of a line that another core had modified (HITM)
    Tot,
    /// Those from this node
    Lcl,
    /// Those from another node
    Rmt,
    /// Loads that a peer's cache answered, as arm64 reports them
    Peer,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Coalesce {
    Pid,
    Tid,
    Iaddr,
    Dso,
}

#[derive(clap::Args)]
pub struct Args {
    /// What tells the rows of one offset apart
    #[arg(short, long, value_name = "FIELDS", value_delimiter = ',', default_value = "tid,iaddr")]
    coalesce: Vec<Coalesce>,
    /// What lines are ranked by [default: tot, or peer for a recording from arm64]
    #[arg(short, long, value_name = "LOADS")]
    display: Option<Display>,
    /// Also show the lines with under 0.1% of the contention
    #[arg(long)]
    show_all: bool,
    /// Take two adjacent lines as one, as the adjacent-line prefetcher does
    #[arg(long)]
    double_cl: bool,
    /// Show only the counts of the whole recording
    #[arg(long)]
    stats: bool,
    /// Do not look up source lines
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    perf: PerfFlags,
}

/// Those that change nothing here. `-g` is taken only with `none`.
#[derive(clap::Args)]
struct PerfFlags {
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(short, long, hide = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[arg(short = 'g', long, hide = true, num_args = 0..=1, default_missing_value = "")]
    call_graph: Option<String>,
}

impl Args {
    fn query(&self, profile: &Profile) -> Query {
        let has = |field| self.coalesce.contains(&field);
        Query {
            contention: match self.display {
                None => Query::usual(profile).contention,
                Some(Display::Tot) => Contention::AnyHitm,
                Some(Display::Lcl) => Contention::LocalHitm,
                Some(Display::Rmt) => Contention::RemoteHitm,
                Some(Display::Peer) => Contention::Peer,
            },
            grouping: Grouping {
                process: has(Coalesce::Pid),
                thread: has(Coalesce::Tid),
                instruction: has(Coalesce::Iaddr),
                binary: has(Coalesce::Dso),
            },
            line_size: if self.double_cl { 2 * CACHE_LINE } else { CACHE_LINE },
            show_all: self.show_all,
            source_lines: !self.no_source && !self.stats,
        }
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.perf.call_graph.as_ref().is_some_and(|style| style != "none") {
        return Err(refusal::refuse("c2c report", "--call-graph"));
    }
    let (profile, selection) = args.view.open()?;
    let request = args.view.request(&profile, &selection, &[], 0.0);
    let mut style = args.view.style(&profile);
    style.width = style.width.or((!style.whole_names).then_some(USUAL_WIDTH));
    args.view.print(document(request, &args.query(&profile), args.stats)?, style)?;
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
