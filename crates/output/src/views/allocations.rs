//! `allocations`: the bytes that each line allocated, and those that were never freed.

use std::cmp::Reverse;

use skidless_analysis::allocations::{self, Allocations, Site};
use skidless_analysis::findings;
use skidless_engine::{Profile, Value, Weight};
use skidless_findings::{Finding, Kind};

use super::view::{Error, Request, View};
use crate::document::{Bars, Cell, Document, Format, Picture, Reference, StackedBar, Table};

pub const VIEW: View = View {
    name: "Allocations",
    about: "allocated and live bytes by line, from a recording with --heap",
    command: "allocations",
    has_own_flags: false,
    keys: "userline",
    is_of_recorded_events: false,
    suits,
    document,
};

/// What an overview has room for. The browser, the page, CSV and JSON have all.
const MOST_SITES: usize = 20;
const MOST_BARS: usize = 10;

type Measure = fn(&Site<'_>) -> Option<Weight>;
const ALLOCATED: Measure = |it| it.allocated;
const LIVE: Measure = |it| it.live;

fn suits(profile: &Profile) -> bool {
    profile.capabilities().any(|it| it.counts_bytes)
}

fn document(request: Request<'_>) -> Result<Document<'_>, Error> {
    let Request { profile, selection, keys, least_percent, format } = request;
    if !suits(profile) {
        return Err(Error::Unsuited("the recording has no allocations; record with --heap".into()));
    }
    let (mut found, tally) = allocations::by_site(profile, selection, keys)?;
    let [allocated, live] = allocations::event_names();
    if found.all.allocated.or(found.all.live).is_none() {
        let why = format!("neither {allocated} nor {live} is selected; leave out --event");
        return Err(Error::Unsuited(why));
    }
    let mut document = Document { findings: findings::of(profile, &tally), ..Document::default() };
    if !keys.iter().map(|key| &key.name).eq([VIEW.keys]) {
        document.findings.extend(findings::of_fields(profile, keys));
    }
    if found.sites.is_empty() {
        let finding = Finding::new(Kind::NoSamples, "no allocation is selected");
        document.findings.push(finding.remedy("select more, or record for longer"));
    }
    found.sites.retain(|site| {
        [ALLOCATED, LIVE].iter().any(|&of| percent(of, site, &found.all) >= Some(least_percent))
    });
    let mut notes = vec![
        "Shares are of these totals. Live bytes were not freed when their process exited or the \
         recording ended. Small blocks are sampled, so their live bytes are estimates."
            .to_owned(),
    ];
    let count = found.sites.len();
    if format == Format::Text && count > MOST_SITES {
        // A leak may allocate little, so the heaviest by either measure stay.
        let mut live = Vec::from_iter(found.sites.iter().map(|it| Reverse(bytes(LIVE, it))));
        live.sort_unstable();
        let (least, mut rank) = (live[MOST_SITES / 2].0, 0..);
        found.sites.retain(|it| rank.next() < Some(MOST_SITES / 2) || bytes(LIVE, it) > least);
        let shown = found.sites.len();
        notes.push(format!("These are {shown} of {count} sites; --format json has all."));
    }
    let totals = [(ALLOCATED, "allocated"), (LIVE, "live")]
        .map(|(of, what)| Some(format!("{} {what}", size(bytes(of, &found.all)?))));
    document.heading(Vec::from_iter(totals.into_iter().flatten()).join(", "), notes);
    document.about([Some(Reference::Event(allocated.into()))]);
    for (of, title, event) in [(ALLOCATED, "Allocated", allocated), (LIVE, "Live", live)] {
        if let Some(picture) = bars(request, &found, of, title) {
            document.push(picture);
            document.about([Some(Reference::Event(event.into()))]);
        }
    }
    document.push(table(request, &found));
    Ok(document)
}

fn bytes(of: Measure, site: &Site<'_>) -> Option<u64> {
    Some(of(site)?.period)
}

fn percent(of: Measure, site: &Site<'_>, all: &Site<'_>) -> Option<f64> {
    Some(of(site)?.percent_of(of(all).filter(|it| it.period > 0)?))
}

fn size(bytes: u64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|unit| bytes as f64 >= unit.0) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

fn bars(
    request: Request<'_>,
    found: &Allocations<'_>,
    of: Measure,
    title: &str,
) -> Option<Picture> {
    let whole = bytes(of, &found.all).filter(|&it| it > 0)?;
    let mut sites = Vec::from_iter(found.sites.iter().filter(|it| bytes(of, it) > Some(0)));
    sites.sort_by_key(|it| Reverse(bytes(of, it)));
    let bar = |site: &Site<'_>| {
        let function = site.function.as_ref().unwrap_or(&Value::Absent);
        let (own, share) = (bytes(of, site)?, percent(of, site, &found.all)?);
        Some(StackedBar {
            label: StackedBar::label_of(request.keys, &site.values, function),
            parts: vec![own as f64],
            figure: format!("{}, {share:.1}%", size(own)),
        })
    };
    let rows = sites.into_iter().take(MOST_BARS).filter_map(bar).collect();
    let (title, note) = (title.into(), format!("The largest sites, of {}.", size(whole)));
    Some(Picture::Bars(Bars { title, note, whole: Some(whole as f64), rows, ..Bars::default() }))
}

fn table<'a>(Request { keys, format, .. }: Request<'a>, found: &Allocations<'a>) -> Table<'a> {
    let mut table = Table::of(format, &found.sites);
    for (of, name, title) in [(ALLOCATED, "allocated", "Allocated"), (LIVE, "live", "Live")] {
        table
            .column(&format!("{name}_percent"), title, |it| {
                percent(of, it, &found.all).map(Cell::Percent)
            })
            .column(&format!("{name}_bytes"), &format!("{title} bytes"), |it| bytes(of, it));
    }
    table
        .fields(keys, |it, key| it.values[key].clone())
        .column("function", "Function", |it| it.function.clone())
        .finish()
}
