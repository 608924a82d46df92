//! `export --to folded` and `--to flamegraph`.

use anyhow::{Context, ensure};
use skidless_analysis::findings;
use skidless_analysis::flame::{self, Graph, Stacks};
use skidless_analysis::table::Order;
use skidless_engine::{Field, Scope};
use skidless_findings::{Finding, Kind};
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
    let (stacks, measure) = read(args)?;
    args.deliver(|out| folded::write(&stacks, measure, out))
}

pub fn graph(args: &Args) -> anyhow::Result<()> {
    let (stacks, measure) = read(args)?;
    let order = if args.flame.inverted { Order::Callee } else { Order::Caller };
    let graph = Graph::new(&stacks, order);
    args.deliver(|out| svg::write(&graph, &stacks.section.name, measure, out))
}

fn read(args: &Args) -> anyhow::Result<(Stacks, Measure)> {
    let (profile, roots) = (args.input.open()?, &args.flame.split_by);
    let (all, tally) = flame::stacks(&profile, &args.selection.selection(&profile)?, roots)?;
    let chosen = first_event(all);
    let mut findings = Vec::from_iter(chosen.as_ref().and_then(|it| it.1.clone()));
    findings.extend(findings::of(&profile, &tally));
    findings.extend(findings::of_fields(&profile, roots));
    reading::warn(&findings);
    let (stacks, _) = chosen
        .context("there is no sample to export; `skidless report` with the same flags says why")?;
    let measure =
        if args.flame.by_samples { Measure::Samples } else { Measure::usual(stacks.total()) };
    Ok((stacks, measure))
}

/// These formats hold one event. On a hybrid CPU, that is the sum over its core types.
fn first_event(mut all: Vec<Stacks>) -> Option<(Stacks, Option<Finding>)> {
    all.retain(|stacks| stacks.total().samples > 0);
    let first = all.first()?.section.events[0];
    let chosen = all.remove(all.iter().rposition(|it| it.section.events.contains(&first))?);
    let others = Vec::from_iter(all.iter().map(|it| format!("{:?}", it.section.name)));
    let message = format!(
        "this format holds one event, so it has {:?}; --event chooses another: {}",
        chosen.section.name,
        others.join(", ")
    );
    Some((chosen, (!others.is_empty()).then(|| Finding::new(Kind::SeveralEvents, message))))
}
