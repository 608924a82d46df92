//! `ibs`: rates and latencies for each place in the code.

use skidless_analysis::findings;
use skidless_analysis::ibs::{self, Metric, Overview, Row};
use skidless_engine::{Field, Profile, Scan, Value};
use skidless_findings::{Finding, Kind, counted};
use skidless_hardware::ibs::Unit;

use super::view::{Error, Request, View};
use crate::document::{Cell, Document, Format, Table};

pub const VIEW: View = View {
    name: "IBS",
    about: "cache, TLB and branch rates from AMD IBS samples",
    command: "ibs",
    has_own_flags: false,
    keys: "dso,sym",
    is_of_recorded_events: true,
    suits: |profile| require_samples(profile).is_ok(),
    document,
};

fn require_samples(profile: &Profile) -> Result<(), Error> {
    let events = profile.ibs_events(Unit::Fetch).or_else(|_| profile.ibs_events(Unit::Op));
    events
        .map(drop)
        .map_err(|it| Error::Unsuited(format!("there are no IBS samples to read: {it}")))
}

fn document(request: Request<'_>) -> Result<Document<'_>, Error> {
    let Request { profile, selection, keys, format, .. } = request;
    require_samples(profile)?;
    let (mut scan, binary) = (Scan::new(profile, selection), [Field::known("dso")]);
    let overviews = ibs::request(&mut scan, profile, keys);
    // A page cannot be grouped by other keys.
    let by_binary = (format == Format::Page).then(|| ibs::request(&mut scan, profile, &binary));
    let tally = scan.run()?;
    let (overviews, by_binary) = (overviews.get(&tally), by_binary.map(|it| it.get(&tally)));
    let mut document = Document::default();
    document.findings.extend(overviews.iter().flat_map(|it| it.findings(profile)));
    document.findings.extend(findings::of(profile, &tally));
    document.findings.extend(findings::of_fields(profile, keys));
    if overviews.is_empty() {
        let finding = Finding::new(Kind::NoSamples, "no valid IBS sample is selected");
        document.findings.push(finding.remedy("select more, or record for longer"));
    }
    if format.is_data() {
        document.push(table(request, keys, &overviews));
        return Ok(document);
    }
    for (index, overview) in overviews.iter().enumerate() {
        let (all, basis) = (overview.all.weight, overview.basis.name());
        let (event, samples) =
            (&profile.event(overview.event).name, counted(all.samples, "sample"));
        document.heading(
            format!("{event}: {samples} of {} {basis}; rates are weighted by {basis}", all.period),
            ["Rates are percentages and latencies are cycles, ± one standard error.".into()],
        );
        let own = table(request, keys, std::slice::from_ref(overview));
        match by_binary.as_ref().and_then(|it| it.get(index..=index)) {
            Some(totals) => {
                document
                    .push(Table { heading: "By binary".into(), ..table(request, &binary, totals) });
                document.push(Table { heading: "By function".into(), ..own });
            }
            None => document.push(own),
        }
    }
    Ok(document)
}

/// Has the metrics of all the overviews' units. People see the sum of the rows first.
fn table<'a>(request: Request<'a>, keys: &[Field], overviews: &[Overview<'a>]) -> Table<'a> {
    let Request { profile, least_percent, format, .. } = request;
    let percent = |(of, row): (&Overview, &Row)| row.weight.percent_of(of.all.weight);
    let rows = overviews.iter().flat_map(|of| {
        let sum = Some(&of.all).filter(|_| !format.is_data());
        sum.into_iter().chain(&of.rows).map(move |row| (of, row))
    });
    let sum = Value::Text("(all)".into());
    let mut table = Table::of(format, rows.filter(|&row| percent(row) >= least_percent));
    table
        .data("event", |(of, _)| &*profile.event(of.event).name)
        .weights(|(of, row)| (row.weight, of.all.weight))
        .shown("Share", |row| Cell::Percent(percent(row)))
        .shown("Samples", |(_, row)| row.weight.samples)
        .fields(keys, |(_, row), key| row.values.get(key).unwrap_or(&sum).clone())
        .data("weighted_by", |(of, _)| of.basis.name());
    let mut known = Vec::new();
    for Metric { name, title, .. } in overviews.iter().flat_map(|it| Metric::of(it.basis.unit())) {
        if known.contains(&name) {
            continue;
        }
        known.push(name);
        let estimate = |(of, row): (&Overview, &Row)| {
            row.estimates[Metric::of(of.basis.unit()).iter().position(|it| it.name == *name)?]
        };
        table
            .column(name, title, estimate)
            .data(&format!("{name}_error"), |row| estimate(row)?.error)
            .data(&format!("{name}_samples"), |row| Some(estimate(row)?.samples));
    }
    let mut table = table.finish();
    // The sum is no function.
    table.columns.iter_mut().filter_map(|it| it.references.first_mut()).for_each(|it| *it = None);
    table
}
