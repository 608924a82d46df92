//! Counted rows rearranged: several events side by side, levels of a hierarchy, and other orders.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use skidless_engine::{EventId, Profile, Value, Weight};

use super::{Row, Table};

/// A number that each row has for each event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The share with what the row called.
    Children,
    /// The row's own share.
    Overhead,
    Samples,
    Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Figure(Figure),
    /// An index into the query's keys.
    Key(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub own: Weight,
    pub total: Weight,
}

/// The rows that several tables have for the same values.
#[derive(Clone, Debug)]
pub struct Line<'t> {
    /// In a hierarchy, an upper level has only the first keys.
    pub values: &'t [Value<'t>],
    /// One for each table.
    pub amounts: Vec<Amount>,
    /// The row of the first table that has one, with that table's index. An upper level has none.
    pub row: Option<(usize, &'t Row<'t>)>,
}

/// What lines are sorted by. Figures fall and keys rise.
#[derive(Clone, Debug, Default)]
pub struct Ranking {
    pub columns: Vec<Column>,
    /// The index of the table whose figures count first.
    pub first_table: usize,
}

impl Ranking {
    fn compare(&self, a: &Line<'_>, b: &Line<'_>) -> Ordering {
        let by_column = |column: &Column| match *column {
            Column::Key(key) => a.values.get(key).cmp(&b.values.get(key)),
            Column::Figure(figure) => self.numbers(b, figure).cmp(self.numbers(a, figure)),
        };
        let mut orders = self.columns.iter().map(by_column);
        orders.find(|order| order.is_ne()).unwrap_or_else(|| a.values.cmp(b.values))
    }

    fn numbers(&self, line: &Line<'_>, figure: Figure) -> impl Iterator<Item = u64> {
        let amounts = line.amounts.get(self.first_table).into_iter().chain(&line.amounts);
        amounts.map(move |amount| match figure {
            Figure::Children => amount.total.period,
            Figure::Overhead | Figure::Period => amount.own.period,
            Figure::Samples => amount.own.samples,
        })
    }
}

/// The tables of each recorded group of events, or all tables if no group was recorded.
pub fn by_group<'t>(tables: &'t [Table<'t>], profile: &Profile) -> Vec<Vec<&'t Table<'t>>> {
    let mut leaders = BTreeMap::<EventId, EventId>::new();
    for input in &profile.inputs {
        for group in &input.metadata.features.groups {
            let members = input.event_ids.iter().skip(group.leader as usize);
            let members = Vec::from_iter(members.take(group.members as usize).copied());
            leaders.extend(members.iter().map(|&member| (member, members[0])));
        }
    }
    let leader = |table: &Table<'_>| match table.section.events[..] {
        [event] => leaders.get(&event),
        _ => None,
    };
    let joins = |a: &Table<'_>, b: &Table<'_>| {
        leaders.is_empty() || (leader(a).is_some() && leader(a) == leader(b))
    };
    tables.chunk_by(joins).map(Vec::from_iter).collect()
}

/// A line for each distinct value of the first `keys` keys, in the order of the values.
fn summed<'t>(tables: &[&'t Table<'t>], keys: usize) -> Vec<Line<'t>> {
    let mut lines = BTreeMap::new();
    for (index, table) in tables.iter().enumerate() {
        for row in &table.rows {
            let values = &row.values[..keys];
            let line = match lines.entry(values) {
                Entry::Occupied(line) => line.into_mut(),
                Entry::Vacant(place) => place.insert(Line {
                    values,
                    amounts: vec![Amount::default(); tables.len()],
                    row: (keys == row.values.len()).then_some((index, row)),
                }),
            };
            line.amounts[index].own += row.own;
            line.amounts[index].total += row.total;
        }
    }
    lines.into_values().collect()
}

/// The rows of tables with `keys` keys, side by side.
pub fn side_by_side<'t>(tables: &[&'t Table<'t>], keys: usize, by: &Ranking) -> Vec<Line<'t>> {
    let mut lines = summed(tables, keys);
    lines.sort_by(|a, b| by.compare(a, b));
    lines
}

/// The same with a level for each key, in preorder. The tables must not count children.
pub fn hierarchy<'t>(tables: &[&'t Table<'t>], keys: usize, by: &Ranking) -> Vec<Line<'t>> {
    // A line's path has the rank of each of its levels, so that sorting by path gives preorder.
    let (mut paths, mut lines) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
    for depth in 1..=keys {
        for (rank, line) in side_by_side(tables, depth, by).into_iter().enumerate() {
            let mut path = paths.get(&line.values[..depth - 1]).cloned().unwrap_or_default();
            path.push(rank);
            paths.insert(line.values, path.clone());
            lines.push((path, line));
        }
    }
    lines.sort_by(|a, b| a.0.cmp(&b.0));
    lines.into_iter().map(|(_, line)| line).collect()
}
