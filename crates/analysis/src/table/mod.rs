//! Samples grouped by fields: the table behind `report`.

mod branches;
pub(crate) mod contexts;
mod flat;
mod inclusive;
mod order;
mod sections;
mod stacks;
mod tree;
pub(crate) mod walker;

pub use branches::branch_tables;
pub use sections::{Section, sections};
pub use tree::{Node, Order, TreeQuery};

use foldhash::HashMap;
use skidless_engine::{Error, Field, Key, Profile, Selection, Tally, Value, Weight};

use order::{Counted, sorted};

#[derive(Clone, Default)]
pub struct Query {
    pub keys: Vec<Field>,
    /// Count a sample for every frame of its stack, and not only for the innermost.
    pub children: bool,
    pub tree: Option<TreeQuery>,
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

/// With what their percentages are of.
type Rows<'p> = (Weight, Vec<Row<'p>>);

/// A table for each event that has samples.
pub fn tables<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Vec<Table<'p>>, Tally), Error> {
    let finish = |tally: Tally, rows: &dyn Fn(&Section, Whole) -> Rows<'p>| {
        let table = |section: Section| {
            let all = section.events.iter().map(|event| tally.events[event.0 as usize]).sum();
            let (whole, rows) = rows(&section, Whole { all, query });
            Table { section, whole, rows, counts_branches: false }
        };
        (sections(profile, &tally).into_iter().map(table).collect(), tally)
    };
    if query.children || query.tree.is_some() {
        let (stacks, tally) = stacks::scan(profile, selection, &query.keys)?;
        Ok(finish(tally, &|section, whole| inclusive::rows(&stacks, section, whole, profile)))
    } else {
        let (counts, tally) = flat::scan(profile, selection, &query.keys)?;
        Ok(finish(tally, &|section, whole| counts.rows(section, whole, profile)))
    }
}

/// Decides what a table's percentages are of.
#[derive(Clone, Copy)]
struct Whole<'q> {
    all: Weight,
    query: &'q Query,
}

impl Whole<'_> {
    fn given(self, selected: Weight) -> Weight {
        if self.query.relative { selected } else { self.all }
    }
}

/// [`Profile::by_name`], which is slow for names, with a memory.
pub struct Names<'p> {
    profile: &'p Profile,
    known: HashMap<Key, Key>,
}

impl<'p> Names<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        Self { profile, known: HashMap::default() }
    }

    pub fn of(&mut self, key: Key) -> Key {
        match key {
            Key::Binary(_) | Key::Symbol(..) => {
                *self.known.entry(key).or_insert_with(|| self.profile.by_name(key))
            }
            _ => self.profile.by_name(key),
        }
    }
}
