//! Two recordings, row by row: how much each row changed, and whether sampling explains that.

mod binaries;
mod computation;
mod events;
pub mod gate;
mod labels;
mod names;
mod noise;
mod scan;
mod symbols;

pub use computation::Computation;
pub use noise::{Change, Verdict};

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidless_engine::{Apart, Field, Key, Profile, Selection, Value};
use skidless_findings::Finding;

use crate::aggregate::{Inclusive, Order, Section};
use crate::findings;
use crate::flame::{Graph, Stacks};
use binaries::Renames;
use labels::Matched;
use noise::{Amount, NoiseModel};
use scan::Counts;

/// One of the two recordings. Pairs of things have the earlier first.
#[derive(Clone, Copy)]
pub struct Side<'p> {
    pub profile: &'p Profile,
    pub selection: &'p Selection,
}

impl Side<'_> {
    pub fn name(&self) -> String {
        let paths = self.profile.inputs.iter().map(|input| input.path.display().to_string());
        Vec::from_iter(paths).join(", ")
    }
}

pub struct Query {
    /// With `children`, none may be about the caller.
    pub keys: Vec<Field>,
    /// Count a sample for every frame of its stack, and not only for the innermost.
    pub children: bool,
}

pub struct Row<'p> {
    /// As the later recording names them.
    pub values: Vec<Value<'p>>,
    pub change: Change,
}

/// An event that both recordings have.
pub struct Table<'p> {
    pub sections: [Section; 2],
    /// See [`Section::kind_of_time`].
    pub kind_of_time: Option<&'static str>,
    pub counts_bytes: bool,
    /// Of all selected samples.
    pub total: Change,
    /// The largest change first, then the largest row; those within the noise last.
    pub rows: Vec<Row<'p>>,
}

pub struct Comparison<'p> {
    pub sides: [Side<'p>; 2],
    /// At least one.
    pub tables: Vec<Table<'p>>,
    pub findings: Vec<Finding>,
    /// Those of `findings` that are about one recording alone.
    side_findings: [Vec<Finding>; 2],
    renames: Renames,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Reading(#[from] skidless_engine::Error),
    #[error("{0:?} has no samples to compare; record for longer, or with a higher -F")]
    NoSamples(String),
    #[error("nothing to compare: no selected sample is of an event that both recordings have")]
    NoneSelected,
    #[error(
        "nothing to compare: no sample of {0:?} is selected; if a binary, thread or function has \
         another name there, select both names, as in --dsos OLD,NEW"
    )]
    OneSided(String),
    #[error(
        "the recordings have no event in common: the first has {0}, and the second {1}; record \
         both with the same -e"
    )]
    NoCommonEvent(String, String),
}

type Amounts<'p> = BTreeMap<Vec<Value<'p>>, [Amount; 2]>;

pub fn compare<'p>(sides: [Side<'p>; 2], query: &Query) -> Result<Comparison<'p>, Error> {
    let is_empty = |side: &&Side<'_>| side.profile.events().iter().all(|it| it.samples == 0);
    if let Some(empty) = sides.iter().find(is_empty) {
        return Err(Error::NoSamples(empty.name()));
    }
    let (pairs, mut findings) = events::pair(sides)?;
    let counts = [Counts::scan(sides[0], query)?, Counts::scan(sides[1], query)?];
    let has_samples =
        |side: usize| pairs.iter().any(|it| counts[side].total(&it[side]).weight.samples > 0);
    match [0, 1].map(has_samples) {
        [true, true] => {}
        [false, false] => return Err(Error::NoneSelected),
        [has_earlier, _] => return Err(Error::OneSided(sides[usize::from(has_earlier)].name())),
    }
    let renames = Renames::between(sides, &counts);
    findings.extend(renames.findings().filter(|_| query.keys.iter().any(Renames::applies_to)));
    let (wholes, uneven) = symbols::uneven(sides, &counts, &renames);
    if query.keys.iter().any(symbols::are_needed_by) {
        findings.extend(uneven);
    }
    let side_findings = [0, 1].map(|index| {
        let side = sides[index];
        let own = findings::of(side.profile, &counts[index].tally);
        let all = own.into_iter().chain(findings::of_fields(side.profile, &query.keys));
        Vec::from_iter(all.map(|it| it.about(format!("{}:", side.name()))))
    });
    findings.extend(side_findings.concat());
    let matched = Matched::new(sides, &renames);
    let join = |sections: &[Section; 2]| {
        let mut amounts = Amounts::new();
        for side in [0, 1] {
            let profile = sides[side].profile;
            let (events, wholes) = (&sections[side].events, &wholes[side]);
            let table = Inclusive::new(
                &counts[side].stacks,
                events,
                &query.keys,
                query.children,
                |column, key, frame| {
                    let field = &query.keys[column];
                    let binary =
                        frame.filter(|_| symbols::are_needed_by(field)).map(|it| it.binary);
                    match binary.and_then(|it| wholes.get(&profile.plain(it).to_string())) {
                        Some(whole) => Key::Text(profile.texts.intern(whole)),
                        None => matched.key(side, key, field.apart_among(&query.keys)),
                    }
                },
            );
            for (keys, sums) in table.rows.iter() {
                let values = keys.iter().zip(&query.keys).map(|(&key, field)| match side {
                    0 => renames.of_thread(field, profile.show(key)),
                    _ => profile.show(key),
                });
                amounts.entry(values.collect()).or_default()[side] += sums.total;
            }
        }
        amounts
    };
    let joined = Vec::from_iter(pairs.iter().map(join));
    let comparisons = joined.iter().map(BTreeMap::len).sum();
    if comparisons == 0 {
        return Err(Error::NoneSelected);
    }
    let table = |(sections, amounts): ([Section; 2], Amounts<'p>)| {
        let totals = [0, 1].map(|side| counts[side].total(&sections[side]));
        let kind_of_time = sections[1].kind_of_time(sides[1].profile);
        let counts_bytes = sections[1].counts_bytes(sides[1].profile);
        let total = NoiseModel::new(totals, pairs.len()).measure(totals);
        Table {
            sections,
            kind_of_time,
            counts_bytes,
            total,
            rows: ranked(amounts, NoiseModel::new(totals, comparisons)),
        }
    };
    let tables = pairs.iter().cloned().zip(joined).filter(|(_, amounts)| !amounts.is_empty());
    Ok(Comparison { sides, tables: tables.map(table).collect(), findings, side_findings, renames })
}

fn ranked(amounts: Amounts<'_>, noise: NoiseModel) -> Vec<Row<'_>> {
    let row = |(values, amounts)| Row { values, change: noise.measure(amounts) };
    let mut rows = Vec::from_iter(amounts.into_iter().map(row));
    rows.sort_by_key(|Row { change, .. }| {
        let size = change.before.max(change.after);
        (change.verdict() == Verdict::Noise, Reverse((change.difference().abs(), size)))
    });
    rows
}

impl Comparison<'_> {
    /// Scans both recordings again, for their whole stacks.
    pub fn flame_graph(&self, table: &Table<'_>) -> Result<Graph, Error> {
        let scan =
            |Side { profile, selection }| Stacks::scan(profile, selection, &[]).map(|it| it.0);
        let mut stacks = [scan(self.sides[0])?, scan(self.sides[1])?];
        let matched = Matched::new(self.sides, &self.renames);
        for (side, stacks) in stacks.iter_mut().enumerate() {
            let label = |key| matched.label(side, key, Apart::Everywhere).to_string();
            stacks.rename(|frame| frame.function.needs_label().then(|| label(frame.function)));
        }
        let [before, now] = [0, 1].map(|side| (&stacks[side], &table.sections[side].events[..]));
        Ok(Graph::new(now, Some(before), Order::Caller))
    }
}
