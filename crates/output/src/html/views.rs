//! The table of functions, and the views of values, branches and IBS.

use serde_json::{Value as Json, json};
use skidless_analysis::ibs::{Estimate, Metric, Overview};
use skidless_analysis::table::{Query, Table};
use skidless_analysis::values::{ArgumentValues, CAPACITY, FunctionValues};
use skidless_engine::{Value, Weight};
use skidless_findings::counted;

use super::blocks::{self, Column};
use crate::branches::{self, View};
use crate::ibs;

/// Of all events together, and at least of each.
const MOST_FUNCTIONS: (usize, usize) = (6000, 100);
const MOST_IBS_ROWS: usize = 500;
const MOST_CALLED_FUNCTIONS: usize = 30;

/// Rows are the heaviest with their callees, and the heaviest without.
pub(super) fn functions(table: &Table<'_>, query: &Query, events: usize) -> Json {
    let most = (MOST_FUNCTIONS.0 / events).max(MOST_FUNCTIONS.1);
    let mut own = Vec::from_iter(table.rows.iter().map(|row| row.own));
    own.sort_unstable();
    let light = own.iter().rev().nth(most).copied().unwrap_or_default();
    let kept = table.rows.iter().enumerate().filter(|(at, it)| *at < most || it.own > light);
    let mut rows = Vec::from_iter(kept.map(|(_, row)| row));
    rows.sort_by_key(|row| std::cmp::Reverse(row.own));
    let (rows, is_cut) = (rows.iter(), rows.len() < table.rows.len());
    let mut columns = vec![
        Column::new("Self", "percent", rows.clone().map(|it| it.own.percent_of(table.whole))),
        Column::new("Samples", "count", rows.clone().map(|it| it.own.samples)),
    ];
    if query.children {
        let shares = rows.clone().map(|it| it.total.percent_of(table.whole));
        columns.push(Column::new("With callees", "percent", shares));
    }
    let keys = query.keys.iter().enumerate();
    columns.extend(
        keys.map(|(at, key)| Column::of_field(&key.name, rows.clone().map(|it| &it.values[at]))),
    );
    blocks::table("Functions", columns, is_cut)
}

pub(super) fn values(functions: &[FunctionValues<'_>]) -> Vec<Json> {
    let mut all = Vec::new();
    for FunctionValues { subject, weight, arguments } in
        functions.iter().take(MOST_CALLED_FUNCTIONS)
    {
        let (samples, shares) = (counted(weight.samples, "sample"), subject.shares.name());
        let note = format!("{samples} of {}. Shares are of {shares}.", subject.event);
        all.push(blocks::heading(&subject.function, note));
        all.push(blocks::charts(arguments.iter().flat_map(argument)));
    }
    if let more @ 1.. = functions.len().saturating_sub(MOST_CALLED_FUNCTIONS) {
        all.push(blocks::heading(format!("And {more} more"), "skidless values report shows all."));
    }
    all
}

/// The commonest values, and the histogram if those are not all.
fn argument(ArgumentValues { name, type_name, all, .. }: &ArgumentValues<'_>) -> Vec<Json> {
    let count = match all.distinct {
        Some(0) => "not in a register that was recorded".into(),
        Some(count) => counted(count as u64, "value"),
        None => format!("over {CAPACITY} values"),
    };
    let note = type_name.map_or(count.clone(), |type_name| format!("{type_name}, {count}"));
    let bars = all.commonest.iter().map(|it| blocks::bar(it.0.to_string(), it.1, all.weight));
    let listed: Weight = all.commonest.iter().map(|(_, weight)| *weight).sum();
    let others = Weight {
        period: all.weight.period.saturating_sub(listed.period),
        samples: all.weight.samples - listed.samples,
    };
    let others = (others.samples > 0).then(|| blocks::bar("others".into(), others, all.weight));
    let mut charts = vec![blocks::chart(name, note, bars.chain(others).collect())];
    if all.distinct != Some(all.commonest.len()) && all.histogram.len() > 1 {
        charts.push(blocks::histogram(&format!("{name}, by size"), &all.histogram));
    }
    charts
}

pub(super) fn branches(tables: &branches::Tables<'_>) -> Vec<Json> {
    let records = counted(tables.trace.cleaning.kept(), "branch record");
    let samples = counted(tables.trace.samples.values().sum(), "sample");
    let note =
        "Every count is of what they show. Mispredictions are of the branches that were taken.";
    let views = [
        (View::Conditionals, "Conditional branches"),
        (View::Loops, "Loops"),
        (View::Indirect, "Indirect calls and jumps"),
        (View::Calls, "Calls between functions"),
        (View::Blocks, "Basic blocks"),
    ];
    let table = |(view, title)| {
        let grid = tables.grid(view);
        blocks::table(title, Column::of_grid(&grid), grid.rows.len() == tables.limit)
    };
    [blocks::heading(format!("{records} in {samples}"), note)]
        .into_iter()
        .chain(views.map(table))
        .collect()
}

pub(super) fn ibs(tables: &ibs::Tables<'_>) -> Vec<Json> {
    let describe = |overview: &Overview<'_>| {
        let note = format!(
            "{}. Rates are weighted by {} and latencies are in cycles, ± one standard error.",
            counted(overview.all.weight.samples, "sample"),
            overview.basis.name()
        );
        [blocks::heading(&tables.profile.event(overview.event).name, note), rates(tables, overview)]
    };
    tables.overviews.iter().flat_map(describe).collect()
}

fn rates(tables: &ibs::Tables<'_>, overview: &Overview<'_>) -> Json {
    let rows = [&overview.all].into_iter().chain(overview.rows.iter().take(MOST_IBS_ROWS));
    let all = Value::Text("(all)".into());
    let mut columns = Vec::from_iter(tables.keys.iter().enumerate().map(|(at, key)| {
        Column::of_field(&key.name, rows.clone().map(|it| it.values.get(at).unwrap_or(&all)))
    }));
    let shares = rows.clone().map(|it| it.weight.percent_of(overview.all.weight));
    columns.push(Column::new("Share", "percent", shares));
    let estimate = |Estimate { mean, error, samples }| json!([mean, error, samples]);
    for (at, metric) in Metric::of(overview.basis.unit()).iter().enumerate() {
        let cells = rows.clone().map(|it| it.estimates[at].map(estimate));
        columns.push(Column::new(
            metric.title,
            if metric.is_rate { "percent" } else { "decimal" },
            cells,
        ));
    }
    blocks::table("Rates", columns, overview.rows.len() > MOST_IBS_ROWS)
}
