//! Annotated source and instructions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use skidless_analysis::annotate::{Annotation, Detail, Function, Line, Sampled};
use skidless_analysis::table::Table;
use skidless_binary::SourceLine;
use skidless_engine::{Apart, Profile, Weight};
use skidless_findings::{Finding, Kind};

use super::references::References;
use crate::annotate::Listing;

/// A listing shows this many of its hottest lines, each with its neighbours.
const MOST_SAMPLED_LINES: usize = 300;
const SOURCE_CONTEXT: u32 = 4;
const INSTRUCTION_CONTEXT: usize = 8;
/// Generated source can have a table on one line.
const MOST_COLUMNS: usize = 300;
const MOST_FUNCTIONS_OF_EVENT: usize = 30;
const MOST_FUNCTIONS: usize = 60;
const MOST_REFERRED: usize = 30;

/// The hottest functions, and then some more that the views refer to.
pub(super) fn listed<'s>(
    sampled: &'s Sampled,
    profile: &Profile,
    references: &References,
) -> Vec<&'s Function> {
    let mut listed = Vec::from_iter(hottest(sampled));
    let wanted = Vec::from_iter(references.functions().take(MOST_REFERRED));
    let more = sampled.functions.iter().filter(|function| {
        !wanted.is_empty()
            && function.name(profile).is_some_and(|name| wanted.contains(&&*name))
            && !listed.iter().any(|it| std::ptr::eq(*it, *function))
    });
    listed.extend(Vec::from_iter(more.take(MOST_REFERRED)));
    listed
}

/// Each event's hottest, then each one's second, and so on.
fn hottest(sampled: &Sampled) -> impl Iterator<Item = &Function> {
    let mut ranked = Vec::new();
    for event in 0..sampled.events.len() {
        let weights = sampled.functions.iter().map(|it| Reverse(it.total[event]));
        let mut order = Vec::from_iter(weights.zip(0..).filter(|it| it.0.0.samples > 0));
        order.sort_unstable();
        ranked.extend(order.iter().map(|it| it.1).take(MOST_FUNCTIONS_OF_EVENT).enumerate());
    }
    ranked.sort_unstable();
    let mut seen = BTreeSet::<usize>::new();
    let distinct = ranked.into_iter().filter(move |&(_, index)| seen.insert(index));
    distinct.take(MOST_FUNCTIONS).map(|(_, index)| &sampled.functions[index])
}

/// The places of the table's events in a line's hits.
fn columns(listing: &Listing<'_>, table: &Table<'_>) -> Vec<usize> {
    let events = listing.sampled.events.iter().enumerate();
    events.filter(|(_, event)| table.section.events.contains(event)).map(|it| it.0).collect()
}

/// What holds for all listings of the table's events.
pub(super) fn notes(listing: &Listing<'_>, table: &Table<'_>) -> Json {
    let skid = |column| listing.sampled.skid_finding(column, listing.profile);
    columns(listing, table).into_iter().filter_map(skid).map(|it| it.to_string()).take(1).collect()
}

/// The annotated functions that have samples of the table's events, hottest first. `findings` are
/// those of each annotation.
pub(super) fn listings(
    listing: &Listing<'_>,
    findings: &[Vec<Finding>],
    table: &Table<'_>,
) -> Json {
    let lister = Lister { listing, columns: columns(listing, table) };
    let weighed = listing.annotations.iter().zip(findings);
    let weighed = weighed.map(|(it, findings)| (lister.weight(&it.function.total), it, findings));
    let mut annotations = Vec::from_iter(weighed.filter(|(total, ..)| total.samples > 0));
    annotations.sort_by_key(|(total, ..)| Reverse(*total));
    let describe = |(total, annotation, findings): (Weight, &Annotation<'_>, &Vec<Finding>)| {
        // Each passage says what is wrong with its own file.
        let is_of_file = |it: &Finding| matches!(it.kind, Kind::MissingSource | Kind::SourceNewer);
        let notes = findings.iter().filter(|it| !is_of_file(it)).map(ToString::to_string);
        json!({
            "name": annotation.name,
            "frame": listing.profile.label(annotation.function.key, Apart::Everywhere).to_string(),
            "notes": Json::from_iter(notes),
            "binary": listing.profile.binaries.info(annotation.function.binary).name,
            "percent": total.percent_of(table.whole),
            "samples": total.samples,
            "source": lister.source(annotation, total),
            "instructions": lister.instructions(annotation, total),
        })
    };
    annotations.into_iter().map(describe).collect()
}

struct Lister<'a> {
    listing: &'a Listing<'a>,
    columns: Vec<usize>,
}

pub(super) fn shortened(text: &str) -> String {
    text.replace('\t', "    ").chars().take(MOST_COLUMNS).collect()
}

fn row(place: String, text: &str, weight: Weight, total: Weight) -> Json {
    let text = shortened(text);
    json!({ "place": place, "text": text, "percent": weight.percent_of(total), "samples": weight.samples })
}

/// Neighbouring rows.
fn passage(title: &str, rows: impl Iterator<Item = Json>) -> Json {
    json!({ "title": title, "rows": Json::from_iter(rows) })
}

impl Lister<'_> {
    fn weight(&self, hits: &[Weight]) -> Weight {
        self.columns.iter().map(|&column| hits[column]).sum()
    }

    fn text(&self, line: &SourceLine) -> Option<&str> {
        self.listing.sources?.text(line)
    }

    fn hottest(&self, lines: &[Line]) -> impl Iterator<Item = usize> {
        let weights = lines.iter().map(|line| Reverse(self.weight(&line.hits)));
        let mut sampled = Vec::from_iter(weights.zip(0..).filter(|it| it.0.0.samples > 0));
        sampled.sort_unstable();
        sampled.into_iter().take(MOST_SAMPLED_LINES).map(|(_, index)| index)
    }

    /// By file, the one with the hottest line first.
    fn source(&self, annotation: &Annotation<'_>, total: Weight) -> Vec<Json> {
        let lines = annotation.by_source_line();
        let placed =
            lines.iter().filter_map(|it| Some((it.source.as_ref()?, self.weight(&it.hits))));
        let weights = BTreeMap::from_iter(placed.map(|(at, weight)| ((&at.file, at.line), weight)));
        let mut executions = BTreeMap::new();
        for (at, line) in annotation.lines.iter().filter_map(|it| Some((it.source.as_ref()?, it))) {
            let most = executions.entry((&at.file, at.line)).or_default();
            *most = line.executions.max(*most);
        }
        let mut files = Vec::<(&SourceLine, BTreeSet<u32>)>::new();
        for at in self.hottest(&lines).filter_map(|index| lines[index].source.as_ref()) {
            let near =
                at.line.saturating_sub(SOURCE_CONTEXT)..=at.line.saturating_add(SOURCE_CONTEXT);
            let exists = |&line: &u32| self.text(&SourceLine { line, ..at.clone() }).is_some();
            let shown = near.filter(exists).chain([at.line]);
            match files.iter_mut().find(|(first, _)| first.file == at.file) {
                Some((_, numbers)) => numbers.extend(shown),
                None => files.push((at, shown.collect())),
            }
        }
        let mut passages = Vec::new();
        for (at, numbers) in files {
            let describe = |&line: &u32| {
                let own = SourceLine { line, ..at.clone() };
                let weight = weights.get(&(&at.file, line)).copied().unwrap_or_default();
                let text = self.text(&own).unwrap_or_default();
                let mut row = row(line.to_string(), text, weight, total);
                row["line"] = annotation.spell(&own).into();
                row["executions"] = executions.get(&(&at.file, line)).copied().flatten().into();
                row
            };
            let numbers = Vec::from_iter(numbers);
            let runs = numbers.chunk_by(|a, b| a + 1 == *b);
            let first = passages.len();
            passages.extend(runs.map(|run| passage(&at.file, run.iter().map(describe))));
            let finding = self.listing.sources.and_then(|it| it.finding(&at.file));
            passages[first]["note"] = finding.map(ToString::to_string).into();
        }
        let unplaced =
            lines.iter().filter(|it| it.source.is_none()).map(|it| self.weight(&it.hits));
        if let Some(weight) = unplaced.max().filter(|it| it.samples > 0 && !passages.is_empty()) {
            passages.push(passage(
                "No source line",
                [row(String::new(), "", weight, total)].into_iter(),
            ));
        }
        passages
    }

    fn instructions(&self, annotation: &Annotation<'_>, total: Weight) -> Vec<Json> {
        let lines = &annotation.lines;
        let context = match annotation.detail {
            Detail::SourceLines => return Vec::new(),
            Detail::Addresses => 0,
            Detail::Instructions => INSTRUCTION_CONTEXT,
        };
        let near = |at: usize| at.saturating_sub(context)..lines.len().min(at + context + 1);
        let shown = Vec::from_iter(BTreeSet::from_iter(self.hottest(lines).flat_map(near)));
        let describe = |&index: &usize| self.instruction(annotation, &lines[index], total);
        shown
            .chunk_by(|a, b| a + 1 == *b)
            .map(|run| passage("", run.iter().map(describe)))
            .collect()
    }

    fn instruction(&self, annotation: &Annotation<'_>, line: &Line, total: Weight) -> Json {
        let place = line.address.map_or(String::new(), |address| format!("{address:x}"));
        let text = line.instruction.as_deref().unwrap_or_default();
        let mut row = row(place, text, self.weight(&line.hits), total);
        let caused = self.columns.iter().find_map(|&column| line.caused[column]);
        let missed = line.condition.and_then(|it| it.entries.mispredicted_percent());
        let notes = [
            caused.map(|percent| format!("likely cause of {percent:.0}%")),
            line.condition.map(|it| format!("taken {:.1}%", it.taken_percent())),
            line.condition.and_then(|it| it.rate).map(|it| format!("interval {it}")),
            missed.map(|percent| format!("mispredicted {percent:.1}%")),
            line.cycles.map(|cycles| format!("block takes {cycles:.1} cycles")),
        ];
        row["note"] = Vec::from_iter(notes.into_iter().flatten()).join(", ").into();
        row["executions"] = line.executions.into();
        row["line"] = line.source.as_ref().map(|it| annotation.spell(it)).into();
        row
    }
}
