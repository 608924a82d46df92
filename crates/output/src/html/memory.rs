//! Memory accesses, and the cache lines that threads fight over.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use skidless_analysis::memory::lines::{Counter, Evidence, Line, Lines, Sharing, Use};
use skidless_analysis::memory::table::{Row, Section};
use skidless_analysis::values::{FunctionValues, Span};
use skidless_engine::memory::CACHE_LINE;
use skidless_engine::{Field, Profile, Value, Weight};
use skidless_findings::counted;

use super::blocks::{self, Column};

const MOST_HISTOGRAMS: usize = 5;
const MOST_LINES: usize = 20;
const MOST_USES: usize = 1000;

/// One event's costliest accesses, by some fields.
pub struct Breakdown {
    pub title: &'static str,
    pub keys: Vec<Field>,
    pub section: Section,
    pub rows: Vec<Row>,
    /// Whether there are more rows.
    pub is_cut: bool,
}

pub struct Accesses<'p> {
    /// Those of one event are together.
    pub breakdowns: Vec<Breakdown>,
    /// A value profile of the field `weight`.
    pub latencies: Vec<FunctionValues<'p>>,
}

pub(super) fn accesses(accesses: &Accesses<'_>, profile: &Profile) -> Vec<Json> {
    let mut all = Vec::new();
    for breakdowns in accesses.breakdowns.chunk_by(|a, b| a.section.event == b.section.event) {
        let Section { event, whole, .. } = &breakdowns[0].section;
        let (name, samples) =
            (&profile.event(*event).name, counted(whole.weight.samples, "sample"));
        let [median, p90, p99, most] = whole.latencies.percentiles;
        let note = match whole.latencies.mean() {
            Some(mean) => format!(
                "{samples}. Latency in cycles: mean {mean:.1}, median {median}, p90 {p90}, p99 \
                 {p99}, most {most}. In tables, shares are of cycles."
            ),
            None => format!("{samples}. No latency was recorded, so shares are of samples."),
        };
        all.push(blocks::heading(name, note));
        all.extend(histograms(accesses.latencies.iter().filter(|it| it.subject.event == *name)));
        all.extend(breakdowns.iter().map(|it| breakdown(it, profile)));
    }
    all
}

fn histograms<'f>(functions: impl Iterator<Item = &'f FunctionValues<'f>>) -> Option<Json> {
    let each = functions
        .filter_map(|it| Some((&it.subject.function, &it.arguments.first()?.all.histogram)));
    let each = Vec::from_iter(each);
    let mut sum = BTreeMap::<Span, Weight>::new();
    each.iter().flat_map(|it| it.1).for_each(|&(span, it)| *sum.entry(span).or_default() += it);
    // With the same buckets in all, they can be compared at a glance.
    let chart = |(name, own): &(&String, &Vec<(Span, Weight)>)| {
        let weight = |span| own.iter().find(|it| it.0 == span).map_or(Weight::default(), |it| it.1);
        blocks::histogram(
            &format!("In {name}"),
            &Vec::from_iter(sum.keys().map(|&span| (span, weight(span)))),
        )
    };
    let all = blocks::histogram("Latency in cycles, all code", &Vec::from_iter(sum.clone()));
    let shown = if each.len() > 1 { MOST_HISTOGRAMS } else { 0 };
    (!sum.is_empty())
        .then(|| blocks::charts([all].into_iter().chain(each.iter().take(shown).map(chart))))
}

fn breakdown(breakdown: &Breakdown, profile: &Profile) -> Json {
    let Breakdown { title, keys, section, rows, is_cut } = breakdown;
    if !section.has_values.contains(&true) {
        return blocks::heading("", format!("{title}: not recorded."));
    }
    let measures = rows.iter().map(|row| row.measures);
    let mut columns = vec![
        Column::new("Share", "percent", measures.clone().map(|it| it.percent_of(&section.whole))),
        Column::new("Samples", "count", measures.clone().map(|it| it.weight.samples)),
        Column::new("Mean latency", "decimal", measures.clone().map(|it| it.latencies.mean())),
    ];
    for (at, title) in ["Median", "90th percentile", "99th percentile"].into_iter().enumerate() {
        let timed = measures.clone().map(|it| Some(it.latencies).filter(|it| it.samples > 0));
        columns.push(Column::new(title, "count", timed.map(|it| Some(it?.percentiles[at]))));
    }
    for (at, key) in keys.iter().enumerate() {
        let values = Vec::from_iter(rows.iter().map(|row| profile.show(row.keys[at])));
        columns.push(Column::of_field(&key.name, values.iter()));
    }
    blocks::table(title, columns, *is_cut)
}

pub(super) fn lines(lines: &Lines<'_>) -> Vec<Json> {
    if lines.shown.is_empty() {
        return Vec::new();
    }
    let count = lines.shown.len() as u64 + lines.minor;
    let mut note = match lines.evidence {
        Evidence::Snoops => "Ranked by the loads that another core's cache answered.",
        Evidence::SharedAccesses => "Ranked by accesses, since the recording has no snoops.",
        Evidence::PossibleTransfers => {
            "Ranked by the accesses that the samples stand for, since the recording has no snoops. \
             Data that only moves between threads, such as a goroutine's stack, looks shared too."
        }
    }
    .to_owned();
    if count > lines.shown.len().min(MOST_LINES) as u64 {
        note += " Only the worst are drawn; skidless c2c report --show-all lists all.";
    }
    let heading = blocks::heading(counted(count, "contended cache line"), note);
    let drawn = lines.shown.iter().take(MOST_LINES).map(|it| line(it, lines.evidence));
    [heading].into_iter().chain(drawn).collect()
}

fn line(line: &Line<'_>, evidence: Evidence) -> Json {
    let (verdict, remedy) = match line.sharing {
        Sharing::True => ("True sharing", "Threads use the same bytes, so padding cannot help."),
        Sharing::False => ("False sharing", "Threads use different bytes, so move those apart."),
        Sharing::Both => ("True and false sharing", "Move apart what is marked false."),
        Sharing::Unknown => ("Unclear", "The samples do not show who writes."),
    };
    let mut uses = Vec::from_iter(&line.uses);
    uses.sort_by_key(|it| std::cmp::Reverse(it.counts[Counter::Samples]));
    uses.truncate(MOST_USES);
    let mark = |it: &&Use<'_>| {
        let counts =
            [Counter::Loads, Counter::Stores, Counter::OfUnknownKind].map(|kind| it.counts[kind]);
        json!({
            "thread": thread(it),
            "offset": it.offset,
            "data": blocks::value(&it.variable),
            "sharing": it.sharing.name(),
            "counts": counts,
        })
    };
    json!({
        "type": "line",
        "address": format!("{:#x}", line.address),
        "size": CACHE_LINE,
        "percent": line.percent,
        "verdict": verdict,
        "remedy": remedy,
        "marks": Json::from_iter(uses.iter().map(mark)),
        "uses": table(&uses, evidence, line.uses.len() > MOST_USES),
    })
}

/// A thread that no record names goes by its id.
fn thread(it: &Use<'_>) -> String {
    let name = it.comm.to_string().replace(&format!(":{}", it.tid), "");
    format!("{name} {}", it.tid).trim_start().to_owned()
}

fn table(uses: &[&Use<'_>], evidence: Evidence, is_cut: bool) -> Json {
    let (uses, has_snoops) = (uses.iter(), evidence == Evidence::Snoops);
    let count = |title, kind| Column::new(title, "count", uses.clone().map(|it| it.counts[kind]));
    let snooped =
        uses.clone().map(|it| has_snoops.then(|| it.counts.hitm() + it.counts[Counter::Peer]));
    let code =
        uses.clone().map(|it| if it.function == Value::Absent { &it.ip } else { &it.function });
    let columns = vec![
        Column::new("Offset", "count", uses.clone().map(|it| it.offset)),
        Column::new("Sharing", "text", uses.clone().map(|it| it.sharing.name())),
        Column::new("Thread", "text", uses.clone().map(|it| thread(it))),
        count("Accesses", Counter::Samples),
        count("Loads", Counter::Loads),
        count("Stores", Counter::Stores),
        Column::new("From another core", "count", snooped),
        Column::new("Latency from there", "decimal", uses.clone().map(|it| it.snoop_latency)),
        Column::of_field("symbol_daddr", uses.clone().map(|it| &it.variable)),
        Column::of_field("sym", code),
        Column::of_field("srcline", uses.clone().map(|it| &it.source_line)),
    ];
    blocks::table("Accesses by offset, thread and instruction", columns, is_cut)
}
