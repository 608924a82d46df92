//! `top`'s flags, and how they become the recorder's options and the report's question.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use skidless_analysis::table::{Order, Query, TreeQuery};
use skidless_engine::filter::Filter;
use skidless_engine::{Field, Formats, Selection};
use skidless_output::views::report::Question;
use skidless_perfdata::SampleType;
use skidless_pmu::{CallGraph, Machine, Rate, Refusal, Request, parse_events};
use skidless_record::Options;

use crate::commands::record::failure;
use crate::commands::record::selection::{formats_of, record_fields};
use crate::commands::record::target::TargetFlags;
use crate::commands::record::values;
use crate::failure::usage;
use crate::reading::{Expression, names, percentage, sort_keys_with};

/// An eighth of `record`'s rate. The interrupts are most of what watching costs, above all in a
/// virtual machine, and the view adds up several seconds of samples.
const FREQUENCY: u64 = 499;
const USUAL_KEYS: &str = "dso,sym";
const LEAST_TREE_PERCENT: f64 = 0.5;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// The fields to group by (`skidless list fields`); a leading + adds to the default [default: dso,sym]
    #[arg(short, long, value_name = "KEYS")]
    sort: Option<String>,
    /// Seconds between updates
    #[arg(short, long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    pub delay: Duration,
    /// Show only the samples since the last update, instead of letting old ones fade
    #[arg(short, long)]
    pub zero: bool,
    /// Seconds of samples to keep, for the view and for saving
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub keep: Duration,
    /// Show each row's samples
    #[arg(short = 'n', long)]
    pub show_nr_samples: bool,
    /// Show each row's period
    #[arg(long)]
    pub show_total_period: bool,
    /// Show at most this many rows
    #[arg(short = 'E', long, value_name = "N")]
    pub entries: Option<NonZeroUsize>,
    /// Leave out rows under this percentage
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    percent_limit: f64,
    /// Count a sample for its callers too [default with -g]
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count a sample only where it was taken
    #[arg(long)]
    no_children: bool,
    /// Print a table at each update, even on a terminal
    #[arg(long)]
    pub stdio: bool,
    /// Browse [default on a terminal]
    #[arg(long, conflicts_with = "stdio")]
    pub tui: bool,
    /// Where the key S saves; the time is added to the name
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub output: PathBuf,

    /// Only samples for which this holds, as in 'comm == "nginx"'
    #[arg(long = "where", value_name = "EXPR", value_parser = Expression, allow_hyphen_values = true, help_heading = "Selection")]
    filter: Vec<Filter>,
    /// Only these thread names
    #[arg(long, value_name = "NAMES", help_heading = "Selection")]
    comms: Vec<String>,
    /// Only these binaries, by name or path
    #[arg(long, value_name = "NAMES", help_heading = "Selection")]
    dsos: Vec<String>,
    /// Only these functions
    #[arg(long, value_name = "NAMES", help_heading = "Selection")]
    symbols: Vec<String>,

    #[command(flatten, next_help_heading = "Events and samples")]
    sampling: Sampling,
    #[command(flatten, next_help_heading = "Target")]
    target: TargetFlags,
}

/// `record`'s own set does not fit, since perf gives some of its letters other meanings here.
#[derive(clap::Args)]
struct Sampling {
    /// Events to sample (see `skidless list`); by default the most precise that the machine has
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Samples a second, or `max` [default: 499]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency)]
    freq: Option<values::Frequency>,
    /// Take a sample after every N events
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), conflicts_with = "freq")]
    count: Option<u64>,
    /// Take whole call stacks, with or without frame pointers
    #[arg(short = 'g')]
    stacks: bool,
    /// Take call stacks by fp[,FRAMES], dwarf[,BYTES] or lbr
    #[arg(long, value_name = "METHOD", verbatim_doc_comment)]
    call_graph: Option<String>,
    /// Also show the time off the CPU: what each thread waits for, and where
    #[arg(long, conflicts_with = "cpu")]
    off_cpu: bool,
    /// Sample only in user mode
    #[arg(short = 'K', long = "hide_kernel_symbols", conflicts_with = "only_kernel")]
    only_user: bool,
    /// Sample only in the kernel
    #[arg(short = 'U', long = "hide_user_symbols")]
    only_kernel: bool,
    /// The size of each ring, in pages or with B, K, M or G
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_size)]
    mmap_pages: Option<usize>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.parse().ok().filter(|it| (0.1..=86_400.0).contains(it));
    number.map(Duration::from_secs_f64).ok_or("give seconds from 0.1 to 86400")
}

impl Sampling {
    fn request(&self, machine: &Machine) -> Result<Request, Refusal> {
        let lists: Result<Vec<_>, _> = self.event.iter().map(|list| parse_events(list)).collect();
        let frequency = self.freq.map(|it| it.0.unwrap_or(machine.max_sample_rate));
        let method = self.call_graph.as_deref().map(CallGraph::parse).transpose()?;
        let eighth_of_ring = self.mmap_pages.map_or(usize::MAX, |ring| ring / 8);
        let usual_dump = eighth_of_ring.min(CallGraph::USUAL_DUMP as usize) as u32;
        Ok(Request {
            events: lists?.concat(),
            all_user: self.only_user,
            all_kernel: self.only_kernel,
            rate: self.count.map(Rate::Period).or(frequency.map(Rate::Frequency)),
            usual_frequency: Some(FREQUENCY),
            call_graph: match method {
                // Dumps that were kept would be unwound again at every update.
                Some(CallGraph::Dwarf(bytes)) => Some(CallGraph::Unwound(bytes)),
                _ => method.or(self.stacks.then_some(CallGraph::Unwound(usual_dump))),
            },
            // The user can sort by it at any time.
            fields: SampleType::CPU,
            switch_events: self.off_cpu,
            off_cpu: self.off_cpu,
            ..Request::default()
        })
    }
}

impl Args {
    /// What to record, and what to show of it. The samples get the fields that the question reads.
    pub fn plan(&self, machine: &Machine) -> anyhow::Result<(Options, Question)> {
        let refused = |refusal: Refusal| failure(refusal.into());
        let mut options = self.options(machine).map_err(refused)?;
        let question = self.question(&formats_of(&options.request, machine).map_err(failure)?)?;
        let filter = question.selection.filter.as_ref();
        let fields = question.query.keys.iter().chain(filter.iter().flat_map(|it| it.fields()));
        let reads_ibs = filter.is_some_and(Filter::reads_ibs);
        record_fields(fields, reads_ibs, &mut options.request, machine).map_err(refused)?;
        Ok((options, question))
    }

    fn question(&self, formats: &Formats) -> anyhow::Result<Question> {
        let has_stacks = self.sampling.stacks || self.sampling.call_graph.is_some();
        anyhow::ensure!(has_stacks || !self.children, usage("--children needs stacks; add -g"));
        let children = has_stacks && !self.no_children;
        let order = if children { Order::Caller } else { Order::Callee };
        let query = Query {
            keys: sort_keys_with(self.sort.as_deref(), USUAL_KEYS, formats)?,
            children,
            tree: has_stacks.then_some(TreeQuery { order, least_percent: LEAST_TREE_PERCENT }),
            least_percent: self.percent_limit,
            ..Query::default()
        };
        let filter = Filter::all(&self.filter, formats)
            .map_err(|mistake| usage(format!("--where: {mistake}")))?;
        let mut selection = Selection { filter, ..Selection::default() };
        for (field, lists) in [("comm", &self.comms), ("dso", &self.dsos), ("sym", &self.symbols)] {
            if !lists.is_empty() {
                selection.lists.push((Field::named(field)?, names(lists)?));
            }
        }
        Ok(Question { selection, query, counts_branches: false, wants_stacks: false })
    }

    fn options(&self, machine: &Machine) -> Result<Options, Refusal> {
        let (target, mut request) =
            (self.target.target(machine, false)?, self.sampling.request(machine)?);
        (request.scope, request.no_inherit) = (target.scope(), self.target.no_inherit);
        let (command, ring_size) = (self.target.command.clone(), self.sampling.mmap_pages);
        Ok(Options { request, target, command, ring_size, ..Options::default() })
    }
}
