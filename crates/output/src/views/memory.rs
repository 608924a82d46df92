//! `mem report`: memory accesses, grouped by fields and ranked by their latency or time.

use std::collections::BTreeMap;
use std::io;

use skidless_analysis::memory::table::{self, Query, Row, Rows, Section, is_by_period};
use skidless_analysis::values::{self, FunctionValues, Span};
use skidless_analysis::{findings, memory};
use skidless_engine::{Field, Profile, Weight};
use skidless_findings::{Finding, Kind, counted, share};
use skidless_hardware::ibs::Unit;

use super::view::{Error, Request, View, sort_keys};
use crate::document::{Bar, Block, Cell, Chart, Document, Format, Part, Reference, Table};

pub const VIEW: View = View {
    name: "Memory",
    about: "accesses by level, latency, code and data",
    command: "mem report",
    has_own_flags: true,
    // Fewer than `mem report` has, to fit a terminal.
    keys: "mem,typeoff,variable,sym,snoop,tlb",
    is_of_recorded_events: false,
    suits: has_accesses,
    document: |request| match request.format {
        Format::Page => overview(request),
        _ => document(request, &Query { keys: request.keys.to_vec(), ..Query::default() }, 0),
    },
};

/// There may be millions of rows, so they are measured and written this many at a time.
const ROWS_PER_PART: usize = 4096;
const OVERVIEW_ROWS: usize = 200;
const OVERVIEW_FUNCTIONS: usize = 5;

pub(super) fn has_accesses(profile: &Profile) -> bool {
    profile.capabilities().any(|it| it.has_accesses) || profile.ibs_events(Unit::Op).is_ok()
}

fn scan(request: Request<'_>, query: &Query) -> Result<(table::Table, Vec<Finding>), Error> {
    let (table, tally) = table::table(request.profile, request.selection, query)?;
    let (mut findings, others) = (findings::of(request.profile, &tally), table.other_samples);
    if others > 0 && others >= tally.kept {
        let why =
            "no sample says anything about a memory access; record with `skidless mem record`";
        return Err(Error::Unsuited(why.into()));
    }
    findings.extend(if table.sections.is_empty() {
        let remedy = "record for longer, or select more samples (page faults are neither loads \
                      nor stores)";
        Some(Finding::new(Kind::NoSamples, "there are no accesses to show").remedy(remedy))
    } else {
        Finding::if_any(Kind::NotAccesses, others, |others| {
            format!("left out: {} without a memory access", counted(others, "sample"))
        })
    });
    Ok((table, findings))
}

/// `query` has the request's keys. The first `unasked` of them are defaults, so it is no finding
/// if they were not recorded.
pub fn document<'a>(
    request: Request<'a>,
    query: &Query,
    unasked: usize,
) -> Result<Document<'a>, Error> {
    let (table::Table { sections, mut rows, cpu_time, .. }, mut findings) = scan(request, query)?;
    findings.extend(findings::of_fields(request.profile, &request.keys[unasked..]));
    let (mut sections, mut continues) = (sections.into_iter().peekable(), false);
    let parts = std::iter::from_fn(move || {
        let (section, is_first) = (sections.peek()?.clone(), !continues);
        let some = next_rows(&mut rows, &section, request.least_percent, ROWS_PER_PART);
        continues = some.as_ref().is_ok_and(|some| some.len() == ROWS_PER_PART);
        sections.next_if(|_| !continues);
        Some(some.map_err(io::Error::other).map(|some| -> Part<'a> {
            Box::new(move || {
                let table = table(request, request.keys, Some(&section), &some);
                let heading = is_first.then(|| heading(request, &section, cpu_time));
                heading
                    .into_iter()
                    .chain([Table { continues: !is_first, ..table }.into()])
                    .collect()
            })
        }))
    });
    let header = table(request, request.keys, None, &[]);
    Ok(Document { blocks: vec![header.into()], parts: Some(Box::new(parts)), findings })
}

/// Fewer than `most` only at the end of the section.
fn next_rows(
    rows: &mut Rows,
    section: &Section,
    least_percent: f64,
    most: usize,
) -> Result<Vec<Row>, memory::Error> {
    let is_shown = |row: &Row| row.measures.percent_of(&section.whole) >= least_percent;
    let rest = std::iter::from_fn(|| rows.next_of(section).transpose());
    rest.filter(|row| row.as_ref().map_or(true, is_shown)).take(most).collect()
}

fn heading<'a>(
    Request { profile, selection, .. }: Request<'_>,
    Section { event, whole, .. }: &Section,
    cpu_time: u64,
) -> Block<'a> {
    let is_timed = profile.event(*event).capabilities.has_timed_accesses();
    let [p50, p90, p99, most] = whole.latencies.percentiles;
    let note = match whole.latencies.mean() {
        Some(mean) => format!(
            "Cycles: mean {mean:.1}, p50 {p50}, p90 {p90}, p99 {p99}, max {most}; overhead is by cycles"
        ),
        None if is_timed && selection.by_measured_time => {
            let of_all = Some(cpu_time).filter(|&it| it > 0).map_or(String::new(), |all| {
                format!(", which is {} of the CPU time", share(whole.weight.period.min(all), all))
            });
            format!("Overhead is of the time that the timer measured at these accesses{of_all}")
        }
        None if is_timed => "No timer's samples, so each burst's time is shared evenly".into(),
        None if is_by_period(profile, *event) => "No latencies, so overhead is by period".into(),
        None => "No latencies, so overhead is by samples".into(),
    };
    let accesses = counted(whole.weight.samples, "access");
    Block::Heading {
        title: format!("{}: {accesses}", profile.event(*event).name),
        notes: vec![note],
    }
}

/// Without a `section` there are no rows, and the table only names the columns.
fn table<'a>(
    Request { profile, format, .. }: Request<'a>,
    keys: &[Field],
    section: Option<&Section>,
    rows: &[Row],
) -> Table<'a> {
    const PERCENTILES: [&str; 4] = ["p50", "p90", "p99", "max"];
    let percent = |row: &Row| section.map(|it| Cell::Percent(row.measures.percent_of(&it.whole)));
    let timed = |row: &Row| Some(row.measures.latencies).filter(|it| it.samples > 0);
    let mut table = Table::of(format, rows);
    table
        .data("event", |_| section.map(|it| &*profile.event(it.event).name))
        .shown("Overhead", percent)
        .column("samples", "Samples", |row| row.measures.weight.samples)
        .data("period", |row| row.measures.weight.period)
        .data("percent", percent);
    for (index, title) in PERCENTILES.into_iter().enumerate() {
        table.shown(title, |row| Some(timed(row)?.percentiles[index]));
    }
    table
        .fields(keys, |row, key| profile.show(row.keys[key]))
        .data("weight_total", |row| Some(timed(row)?.total))
        .data("weight_mean", |row| timed(row)?.mean());
    for (index, name) in PERCENTILES.into_iter().enumerate() {
        table.data(&format!("weight_{name}"), |row| Some(timed(row)?.percentiles[index]));
    }
    let mut table = table.finish();
    // All parts of a section show the same columns, whatever their own rows have.
    if let Some(Section { whole, has_values, .. }) = section {
        let mut has_values = has_values.iter();
        for column in table.columns.iter_mut().skip(2) {
            let of_key = column.role.and_then(|_| has_values.next().copied());
            column.has_values = of_key.unwrap_or(whole.latencies.samples > 0);
        }
    }
    table
}

/// A page cannot be grouped by other keys, so it has the costliest rows of several groupings.
fn overview(request: Request<'_>) -> Result<Document<'_>, Error> {
    let Request { profile, selection, .. } = request;
    let fields = |names| sort_keys(names, "").unwrap_or_default();
    let query = values::Query { fields: fields("weight"), ..values::Query::default() };
    let (latencies, _) = values::profile(profile, selection, &query)?;
    let (mut events, mut document) = (BTreeMap::new(), Document::default());
    for (title, names) in
        [("By level", "mem"), ("By function", "sym,dso"), ("By data", "typeoff,variable,dso_daddr")]
    {
        let query = Query { keys: fields(names), ..Query::default() };
        let (table::Table { sections, mut rows, cpu_time, .. }, findings) = scan(request, &query)?;
        document.findings.extend(findings);
        for section in &sections {
            let blocks = events.entry(section.event).or_insert_with(|| {
                let name = &profile.event(section.event).name;
                let charts = histograms(latencies.iter().filter(|it| it.subject.event == *name));
                Vec::from_iter([heading(request, section, cpu_time)].into_iter().chain(charts))
            });
            let some = next_rows(&mut rows, section, 0.0, OVERVIEW_ROWS)?;
            let is_cut = rows.next_of(section)?.is_some();
            while rows.next_of(section)?.is_some() {}
            let table = table(request, &query.keys, Some(section), &some);
            blocks.push(match section.has_values.contains(&true) {
                true => Table { heading: title.into(), is_cut, ..table }.into(),
                false => Block::Text(vec![format!("{title}: not recorded.")]),
            });
        }
    }
    document.blocks.extend(events.into_values().flatten());
    Ok(document)
}

/// The latencies of all code, and then of the heaviest functions, all with the same buckets.
fn histograms<'f, 'a>(functions: impl Iterator<Item = &'f FunctionValues<'f>>) -> Vec<Block<'a>> {
    let each = functions.filter_map(|it| Some((it, &it.arguments.first()?.all.histogram)));
    let (each, mut sums) = (Vec::from_iter(each), BTreeMap::<Span, Weight>::new());
    each.iter().flat_map(|it| it.1).for_each(|&(span, it)| *sums.entry(span).or_default() += it);
    let chart = |title: String, own: &[(Span, Weight)]| {
        let weight = |span| own.iter().find(|it| it.0 == span).map(|it| it.1).unwrap_or_default();
        let buckets = Vec::from_iter(sums.keys().map(|&span| (span, weight(span))));
        let note = counted(own.iter().map(|it| it.1.samples).sum(), "sample");
        Block::Chart(Chart { title, note, histogram: Bar::histogram(&buckets), ..Chart::default() })
    };
    let all = Vec::from_iter(sums.clone());
    let all = (!all.is_empty()).then(|| chart("Latency in cycles, all code".into(), &all));
    let heaviest = each.iter().take(if each.len() > 1 { OVERVIEW_FUNCTIONS } else { 0 });
    let heaviest = heaviest.flat_map(|(it, own)| {
        let function = &it.subject.function;
        [
            chart(format!("In {function}"), own),
            Block::about([Some(Reference::Function(function.clone()))]),
        ]
    });
    all.into_iter().chain(heaviest).collect()
}
