//! `export --to folded` and `--to flamegraph`.

use anyhow::{Context, ensure};
use skidless_analysis::aggregate::{Order, Section, first_event, sections};
use skidless_analysis::findings;
use skidless_analysis::flame::{Graph, Stacks};
use skidless_engine::{Field, Scope};
use skidless_output::flame::{Measure, folded, svg};

use super::Args;
use crate::failure::usage;
use crate::reading;

#[derive(clap::Args)]
#[command(next_help_heading = "Folded stacks and flame graphs")]
pub struct FlameArgs {
    /// Merge stacks from the sampled function outwards, in a flame graph
    #[arg(long)]
    inverted: bool,
    /// Put these fields of the sample, such as comm or tid, at the root of each stack
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', value_parser = root)]
    split_by: Vec<Field>,
    /// Weigh a stack by its samples, and not by their period
    #[arg(long)]
    by_samples: bool,
}

impl FlameArgs {
    pub fn are_given(&self) -> bool {
        self.inverted || self.by_samples || !self.split_by.is_empty()
    }
}

fn root(name: &str) -> Result<Field, String> {
    match Field::named(name).map_err(|error| error.to_string())? {
        field if field.scope() == Scope::Sample => Ok(field),
        _ => Err("that is about a frame; give a field of the whole sample, such as comm".into()),
    }
}

pub fn folded(args: &Args) -> anyhow::Result<()> {
    ensure!(
        !args.flame.inverted,
        usage("folded stacks always begin at the root; --inverted is for --to flamegraph")
    );
    let (stacks, section, measure) = read(args)?;
    args.deliver(|out| folded::write(stacks, &section.events, measure, out))
}

pub fn graph(args: &Args) -> anyhow::Result<()> {
    let (stacks, section, measure) = read(args)?;
    let order = if args.flame.inverted { Order::Callee } else { Order::Caller };
    let graph = Graph::new((&stacks, &section.events), None, order);
    args.deliver(|out| svg::write(&graph, &section.name, measure, out))
}

fn read(args: &Args) -> anyhow::Result<(Stacks, Section, Measure)> {
    let (profile, roots) = (args.input.open()?, &args.flame.split_by);
    let (stacks, tally) = Stacks::scan(&profile, &args.selection.selection(&profile)?, roots)?;
    let mut sections = sections(&profile, &tally);
    sections.retain(|it| stacks.total(&it.events).samples > 0);
    let chosen = first_event(sections);
    let mut findings = Vec::from_iter(chosen.as_ref().and_then(|it| it.1.clone()));
    findings.extend(findings::of(&profile, &tally));
    findings.extend(findings::of_fields(&profile, roots));
    reading::warn(&findings);
    let (section, _) = chosen
        .context("there is no sample to export; `skidless report` with the same flags says why")?;
    let measure = if args.flame.by_samples {
        Measure::Samples
    } else {
        Measure::usual(stacks.total(&section.events))
    };
    Ok((stacks, section, measure))
}
