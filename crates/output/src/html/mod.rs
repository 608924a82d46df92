//! The report as one web page that works offline.
//!
//! What comes from a recording is in the page only as compressed data, which the script turns into
//! text nodes. `script/model.js` describes that data.

mod assets;
mod blocks;
mod excerpts;
mod pictures;
mod recording;
mod references;
mod source;
mod stacks;

use std::cmp::Reverse;

use serde_json::{Value as Json, json};
use skidless_analysis::annotate::{Annotator, Sampled};
use skidless_analysis::branches::History;
use skidless_analysis::flame::{Level, Schedule, Timeline};
use skidless_analysis::table::Table;
use skidless_binary::parallel;
use skidless_engine::{Profile, Scan, Selection};
use skidless_findings::Finding;

use self::references::References;
use crate::annotate::Listing;
use crate::document::Format;
use crate::views::report::{Question, Report};
use crate::views::{self, Error, Request};
use crate::{bundle, header};

/// Mail servers refuse much more.
const MOST_BYTES: usize = 9_500_000;
/// The rows of the table of functions, for all events together.
const MOST_FUNCTIONS: usize = 6000;
const LEAST_FUNCTIONS_OF_EVENT: usize = 100;

/// The page's text, and the findings in it. `selected_by` is the command that chose the samples,
/// unless the page has all.
pub fn page(
    profile: &Profile,
    question: &Question,
    selected_by: Option<String>,
    opens_on_causes: bool,
) -> Result<(String, Vec<Finding>), Error> {
    let Question { selection, query, .. } = question;
    let mut scan = Scan::new(profile, selection);
    let stacks = Timeline::with_tables(&mut scan, profile, query);
    let sampled = Sampled::request(&mut scan);
    let tally = scan.run()?;
    let (timeline, tables) = stacks.get(&tally);
    let schedule = timeline.span.map(|it| it.schedule(profile)).transpose()?.flatten();
    let packed = |level| packed(&timeline, schedule.as_ref(), level);
    let mut findings = question.findings(profile, &tables, &tally);
    let (finest, report) = parallel::join(
        profile.options.jobs.get(),
        || Level::ALL.iter().enumerate().find_map(|(at, &it)| Some((at, packed(it)?))),
        || {
            report(
                profile,
                question,
                (selected_by, opens_on_causes),
                &tables,
                &sampled.get(&tally),
                &mut findings,
            )
        },
    );
    let (report, mut page) = (report?, String::new());
    // This keeps as much detail of the stacks as fits.
    let coarser = &Level::ALL[finest.as_ref().map_or(0, |it| it.0 + 1)..];
    let coarser = coarser.iter().filter_map(|&level| packed(level));
    for stacks in finest.map(|it| it.1).into_iter().chain(coarser) {
        page = assets::page(&[&report, &stacks?]);
        if page.len() <= MOST_BYTES {
            break;
        }
    }
    Ok((page, findings))
}

/// The element with all but the stacks. The views' findings are added to `findings`.
fn report(
    profile: &Profile,
    Question { selection, query, .. }: &Question,
    (selected_by, opens_on_causes): (Option<String>, bool),
    tables: &[Table<'_>],
    sampled: &Sampled,
    findings: &mut Vec<Finding>,
) -> Result<String, Error> {
    let general = findings_json(findings);
    let mut references = References::default();
    let views = tabs(profile, selection, opens_on_causes, findings, &mut references)?;
    let history = profile.has_branch_history().then(|| History::collect(profile, selection, false));
    let history = history.transpose()?;

    let layout = history.as_ref().map(|it| &it.layout);
    let mut annotator = Annotator::new(profile, sampled, layout, profile.options.syntax);
    let (annotations, limits): (Vec<_>, Vec<_>) = source::listed(sampled, profile, &references)
        .into_iter()
        .map(|it| (annotator.annotate(it), std::mem::take(&mut annotator.findings)))
        .unzip();
    let mut sources = annotator.sources.take().unwrap_or_default();
    let excerpts = excerpts::of(references.lines(), profile, &mut sources);
    let sources = Some(&sources);
    let listing = Listing { profile, sampled, annotations: &annotations, sources };
    let report =
        Report { profile, query, format: Format::Page, show_samples: true, show_period: false };
    let most = (MOST_FUNCTIONS / tables.len().max(1)).max(LEAST_FUNCTIONS_OF_EVENT);
    let events = tables.iter().map(|table| {
        json!({
            "name": table.section.name,
            "whole": { "samples": table.whole.samples, "period": table.whole.period },
            "functions": functions(report, table, most, &mut references),
            "listings": source::listings(&listing, &limits, table),
            "listingNotes": source::notes(&listing, table),
        })
    });
    let events = Json::from_iter(events);
    let report = json!({
        "summary": recording::summary(profile),
        "selectedBy": selected_by,
        "findings": general,
        "events": events,
        "excerpts": excerpts,
        "references": references.json(),
        "views": views,
    });
    Ok(bundle::json_element("report", report)?)
}

/// The elements with the stacks, or `None` if that level has too much for any page.
fn packed(
    timeline: &Timeline<'_>,
    schedule: Option<&Schedule>,
    level: Level,
) -> Option<std::io::Result<String>> {
    let (description, numbers) = stacks::encode(timeline, schedule, &timeline.at(level)?, level);
    let elements =
        [bundle::json_element("stacks", description), bundle::element("numbers", &numbers)];
    Some(elements.into_iter().collect())
}

/// A tab for each view that has something to show. A view's own findings go on its tab, and are
/// added to `findings`, which holds those of the whole page.
fn tabs(
    profile: &Profile,
    selection: &Selection,
    opens_on_causes: bool,
    findings: &mut Vec<Finding>,
    references: &mut References,
) -> Result<Vec<Json>, Error> {
    let (general, mut tabs) = (findings.len(), Vec::new());
    for view in views::ALL.iter().filter(|view| (view.suits)(profile)) {
        let (selection, keys) = (&view.selection(profile, selection.clone()), &view.usual_keys());
        let request =
            Request { profile, selection, keys, least_percent: 0.0, format: Format::Page };
        let mut document = match (view.document)(request) {
            Err(Error::Unsuited(_)) => continue,
            document => document?,
        };
        let mut own = Vec::<Finding>::new();
        // Each scan finds what is wrong with the file again, with counts of its own.
        for finding in std::mem::take(&mut document.findings) {
            let is_general = findings[..general].iter().any(|it| it.kind == finding.kind);
            own.extend(Some(finding).filter(|it| !is_general && !own.contains(it)));
        }
        let blocks = blocks::of(document, view.command, references)?;
        if !blocks.is_empty() {
            tabs.push(json!({
                "name": view.name,
                "isFirst": opens_on_causes && view.name == views::explain::VIEW.name,
                "findings": findings_json(&own),
                "blocks": blocks,
            }));
            findings.extend(own.into_iter().map(|it| it.about(format!("{}:", view.name))));
        }
    }
    let blocks = blocks::of(header::document(profile), "report --header-only", references)?;
    tabs.push(json!({ "name": "Recording", "isFirst": false, "findings": [], "blocks": blocks }));
    Ok(tabs)
}

/// Has the `most` heaviest rows with their callees, and as many without.
fn functions<'a>(
    report: Report<'a>,
    table: &'a Table<'a>,
    most: usize,
    references: &mut References,
) -> Json {
    let mut rows = Vec::from_iter(table.rows.iter().enumerate());
    rows.sort_by_key(|(_, row)| Reverse(row.own));
    let kept = rows.iter().enumerate().filter(|(by_own, row)| *by_own < most || row.0 < most);
    let mut shown =
        report.table("", table.whole, table.section.is_latency, kept.map(|(_, row)| row.1));
    (shown.heading, shown.is_cut) = ("Functions".into(), shown.rows() < rows.len());
    blocks::table(&shown, "table", usize::MAX, references)
}

fn findings_json(findings: &[Finding]) -> Json {
    let json = |it: &Finding| json!({ "message": it.to_string(), "matters": it.is_warning() });
    findings.iter().map(json).collect()
}
