//! Value profiles: what functions are called with.

mod call_times;
mod distribution;
mod draws;
mod origins;
mod scan;
mod summary;

pub use distribution::{ArgumentValues, Distribution};
pub use draws::Lengths;
pub use origins::origin_findings;
pub use scan::Subject;
pub use skidless_engine::Shares;
pub use summary::{CAPACITY, LEAST_PERCENT, Span};

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use skidless_engine::registers::Origin;
use skidless_engine::{Error, Field, Key, Profile, Selection, Tally, Weight};
use skidless_findings::{Finding, Kind};

use crate::findings;
use call_times::{CallTimes, Measured};
use distribution::Recount;
use summary::Summary;

/// An event that samples all calls has the wanted functions in its name, as in `calls:f,g`.
pub const CALLS_OF: &str = "calls:";

/// With less of a function's time in calls that bursts saw, their values do not speak for it.
const LEAST_SEEN: f64 = 0.75;

/// [`Query::top`], unless the user chooses.
pub const USUAL_TOP: NonZeroUsize = NonZeroUsize::new(8).unwrap();

#[derive(Clone, Default)]
pub struct Query {
    /// If empty, the functions that were named when recording, or else all.
    pub functions: Vec<String>,
    /// Profile these, wherever a sample has them, instead of the arguments.
    pub fields: Vec<Field>,
    /// How many values to list.
    pub top: usize,
}

#[derive(Clone, Debug)]
pub struct FunctionValues<'p> {
    pub subject: Subject,
    /// The value of `sym`.
    pub key: Key,
    pub weight: Weight,
    /// The share of all CPU time that these calls took with their callees, if that was measured.
    pub time_percent: Option<f64>,
    /// If much of that time is in calls whose start no burst saw: the share that the values are of.
    pub seen_percent: Option<f64>,
    /// Then each call's time is without that of its callees.
    pub is_recursive: bool,
    pub arguments: Vec<ArgumentValues<'p>>,
}

fn functions_wanted_by<'a>(query: &'a Query, event: &'a str) -> Vec<&'a str> {
    match event.strip_prefix(CALLS_OF) {
        Some(names) if query.functions.is_empty() => names.split(',').collect(),
        _ => query.functions.iter().map(String::as_str).collect(),
    }
}

/// Each event's functions, heaviest first.
pub fn profile<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Vec<FunctionValues<'p>>, Tally), Error> {
    let call_times = CallTimes::of(profile)?;
    let asked = (query, &call_times);
    let (summaries, tally) = scan::scan(profile, selection, asked, &|_| Summary::default())?;
    let candidates = distribution::candidates(&summaries);
    let recounts = match candidates.is_empty() {
        true => BTreeMap::new(),
        false => scan::scan(profile, selection, asked, &|it| Recount::of(candidates.get(it)))?.0,
    };
    let mut by_subject = BTreeMap::<&Subject, (Key, Option<Measured>, Vec<_>)>::new();
    for (series, collected) in &summaries {
        let is_emulated = series.subject.origin == Some(Origin::Emulated);
        let measured = call_times.measured(collected.function).filter(|_| is_emulated);
        let mut values =
            ArgumentValues::new(series, collected, recounts.get(series), query, profile);
        if measured.is_some_and(|it| it.seen < LEAST_SEEN) {
            values.withhold_verdicts();
        }
        by_subject
            .entry(&series.subject)
            .or_insert((collected.function, measured, Vec::new()))
            .2
            .push(values);
    }
    let function =
        |(subject, found): (&Subject, (Key, Option<Measured>, Vec<ArgumentValues<'p>>))| {
            let (key, measured, mut arguments) = found;
            let weight =
                arguments.iter().map(|it| it.all.weight).max().filter(|it| it.samples > 0)?;
            arguments.retain(|it| it.name != scan::NO_PARAMETERS);
            let cpu_share =
                measured.and_then(|it| it.cpu_share).map(|it| it * weight.period as f64);
            Some(FunctionValues {
                subject: subject.clone(),
                key,
                weight,
                time_percent: cpu_share.map(|share| 100.0 * share.min(1.0)),
                seen_percent: measured.filter(|it| it.seen < LEAST_SEEN).map(|it| 100.0 * it.seen),
                is_recursive: measured.is_some_and(|it| it.is_recursive),
                arguments,
            })
        };
    let mut functions = Vec::from_iter(by_subject.into_iter().filter_map(function));
    // Breakpoints on several functions are several events, but all count calls.
    functions.sort_by_cached_key(|FunctionValues { subject, weight, .. }| {
        ((subject.shares != Shares::Calls).then(|| subject.event.clone()), Reverse(*weight))
    });
    Ok((functions, tally))
}

/// All that limits a value profile, or says why it is empty.
pub fn findings(
    profile: &Profile,
    query: &Query,
    functions: &[FunctionValues<'_>],
    tally: &Tally,
) -> Vec<Finding> {
    let mut all = findings::of(profile, tally);
    let first_argument = Vec::from_iter(Field::named("arg1"));
    let fields = if query.fields.is_empty() { &first_argument } else { &query.fields };
    all.extend(findings::of_fields(profile, &query.fields));
    all.extend(origin_findings(profile, fields));
    let mut wanted =
        Vec::from_iter(profile.events().iter().flat_map(|it| functions_wanted_by(query, &it.name)));
    wanted.sort_unstable();
    wanted.dedup();
    wanted.retain(|name| !functions.iter().any(|it| it.subject.is_called(name)));
    if !wanted.is_empty() {
        let message = format!(
            "no sample has values for {}; check the name, or record every call with `values \
             record --source breakpoint`",
            wanted.join(", ")
        );
        all.push(Finding::new(Kind::NoValues, message));
    } else if functions.is_empty() {
        let message = "no selected sample has values; arguments need the registers at a \
                       function's entry, which `values record --at FUNCTION` records";
        all.push(Finding::new(Kind::NoValues, message));
    }
    let has_pebs = functions.iter().any(|it| it.subject.origin == Some(Origin::Pebs));
    all.extend(Some(origins::late_callers()).filter(|it| has_pebs && !all.contains(it)));
    all
}
