//! Samples grouped by fields: the table behind `report`.

mod branches;
pub mod lines;
mod order;
mod trees;

pub use crate::aggregate::{Order, Section, sections};
pub use branches::branch_tables;
pub use trees::{Node, TreeQuery};

use skidless_engine::{Error, Field, Pending, Profile, Scan, Selection, Tally, Value, Weight};

use crate::aggregate::{Depth, Grouped, Inclusive, Labels, StackTable, Sums, group_by};
use order::{Counted, sorted};

#[derive(Clone, Default)]
pub struct Query {
    pub keys: Vec<Field>,
    /// Count a sample for every frame of its stack, and not only for the innermost.
    pub children: bool,
    pub tree: Option<TreeQuery>,
    /// A field of frames, such as `srcline`, that divides a function's nodes in the trees.
    pub tree_place: Option<Field>,
    /// Rows under this percentage are left out.
    pub least_percent: f64,
    /// Percentages are of the selected samples, and not of all.
    pub relative: bool,
}

/// One distinct combination of the keys' values.
#[derive(Clone, Debug)]
pub struct Row<'p> {
    pub values: Vec<Value<'p>>,
    /// Samples taken here.
    pub own: Weight,
    /// With the samples taken in what it called, if the query asks for children.
    pub total: Weight,
    pub tree: Vec<Node>,
}

/// An event's rows, heaviest first.
#[derive(Clone, Debug)]
pub struct Table<'p> {
    pub section: Section,
    /// What percentages are of.
    pub whole: Weight,
    pub rows: Vec<Row<'p>>,
    /// Weights count entries of branch stacks, and not samples.
    pub counts_branches: bool,
}

/// A table for each event that has samples.
pub fn tables<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Vec<Table<'p>>, Tally), Error> {
    Scan::alone(profile, selection, |scan| request(scan, profile, query))
}

/// The same, from a scan that may serve other views too.
pub fn request<'a, 'p: 'a>(
    scan: &mut Scan<'a>,
    profile: &'p Profile,
    query: &'a Query,
) -> Pending<'a, Vec<Table<'p>>> {
    if query.children || query.tree.is_some() {
        let fields = Vec::from_iter(query.keys.iter().chain(&query.tree_place).cloned());
        let stacks = StackTable::request(scan, &fields, Depth::Whole, None);
        return stacks.map(|stacks, tally| of_stacks(&stacks, profile, query, tally));
    }
    group_by(scan, &query.keys).map(|grouped, tally| {
        let mut labels = Labels::new(profile, &query.keys);
        let table = |section: Section| {
            let all = section.weight_in(tally);
            of_groups(&grouped, section, all, &mut labels, profile, query)
        };
        sections(profile, tally).into_iter().map(table).collect()
    })
}

/// `all` has the samples that the selection hides too.
fn of_groups<'p>(
    grouped: &Grouped<Weight>,
    section: Section,
    all: Weight,
    labels: &mut Labels<'_>,
    profile: &'p Profile,
    query: &Query,
) -> Table<'p> {
    let groups = grouped.rows(&section.events, labels);
    let whole = if query.relative { groups.iter().map(|(_, &weight)| weight).sum() } else { all };
    let counted =
        groups.iter().map(|(keys, &own)| Counted { keys, own, total: own, tree: Vec::new() });
    Table { section, whole, rows: sorted(counted, whole, query, profile), counts_branches: false }
}

/// The query's keys must be the first fields of `stacks`.
pub(crate) fn of_stacks<'p>(
    stacks: &StackTable,
    profile: &'p Profile,
    query: &Query,
    tally: &Tally,
) -> Vec<Table<'p>> {
    let mut labels = Labels::new(profile, &query.keys);
    let functions = query.tree.map(|_| trees::Functions::new(stacks, query, &mut labels, profile));
    let table = |section: Section| {
        let inclusive = Inclusive::new(
            stacks,
            &section.events,
            &query.keys,
            query.children,
            |column, key, _| labels.of(column, key),
        );
        let selected = inclusive.stacks.iter().map(|stack| stack.measure).sum();
        let whole = if query.relative { selected } else { section.weight_in(tally) };
        let mut trees =
            functions.as_ref().map(|it| it.trees(&inclusive, query, whole)).unwrap_or_default();
        let counted =
            (0..).zip(inclusive.rows.iter()).map(|(row, (keys, &Sums { own, total, .. }))| {
                Counted { keys, own, total, tree: trees.remove(&row).unwrap_or_default() }
            });
        Table {
            section,
            whole,
            rows: sorted(counted, whole, query, profile),
            counts_branches: false,
        }
    };
    sections(profile, tally).into_iter().map(table).collect()
}

/// Drops each table that has next to no values in a column in which another has them. The events of
/// one recording by the software PMU each have fields of their own.
pub fn keep_those_with_values(tables: &mut Vec<Table<'_>>, columns: usize) {
    const NEXT_TO_NONE: f64 = 0.2;
    let filled = |table: &Table<'_>, column: usize| {
        let rows = table.rows.iter().filter(|row| row.values[column] != Value::Absent);
        rows.map(|row| row.own.samples).sum::<u64>() as f64 / table.whole.samples.max(1) as f64
    };
    for column in 0..columns {
        let best = tables.iter().map(|table| filled(table, column)).fold(0.0, f64::max);
        tables.retain(|table| filled(table, column) >= NEXT_TO_NONE * best);
    }
}
