//! What only the page can draw. The same figures must be in a table or a sentence beside it.

use skidless_engine::{Field, Value};

use super::Reference;

pub enum Picture {
    Bars(Bars),
    /// Who uses which bytes of a cache line.
    CacheLine {
        size: u64,
        accesses: Vec<LineAccess>,
    },
    Layout(TypeLayout),
    /// Straight after a heading, it makes a card of that section.
    Share(Share),
}

/// A percentage with its interval.
pub struct Share {
    pub percent: f64,
    pub bounds: [f64; 2],
    /// What it is a share of, as in "the wall time".
    pub of: String,
    /// It has the colour of the part with this index in a legend.
    pub colour: usize,
}

/// Labelled bars on one scale.
#[derive(Default)]
pub struct Bars {
    pub title: String,
    /// Says what the figures are of.
    pub note: String,
    /// The names of each bar's parts. Empty if bars have only one.
    pub legend: Vec<String>,
    /// What a bar of the full width stands for. By default it is the longest.
    pub whole: Option<f64>,
    pub rows: Vec<StackedBar>,
}

pub struct StackedBar {
    /// Its pieces, each with what it refers to.
    pub label: Vec<(String, Option<Reference>)>,
    pub parts: Vec<f64>,
    /// The sum of the parts, as people read it.
    pub figure: String,
}

impl StackedBar {
    /// The label of a row that has these values of some fields, in a function. It leaves out what is
    /// absent.
    pub fn label_of(
        fields: &[Field],
        values: &[Value<'_>],
        function: &Value<'_>,
    ) -> Vec<(String, Option<Reference>)> {
        let own = fields.iter().zip(values).map(|(field, it)| (it, Reference::of(field, it)));
        let all = own.chain([(function, Reference::function(function))]);
        all.filter(|it| *it.0 != Value::Absent).map(|(text, it)| (text.to_string(), it)).collect()
    }
}

/// One thread's accesses to one offset of a cache line.
pub struct LineAccess {
    pub thread: String,
    pub offset: u64,
    pub variable: String,
    pub sharing: Option<&'static str>,
    /// Loads, stores, and accesses that may be either.
    pub counts: [u64; 3],
    pub thread_reference: Option<Reference>,
    pub data_reference: Option<Reference>,
}

/// A type's bytes, as they lie in cache lines if the object starts on one.
pub struct TypeLayout {
    pub size: u64,
    pub line_size: u64,
    /// In order. Those of a union and bit fields overlap.
    pub members: Vec<Member>,
    /// The offset of each line in which a member starts, and how many of its bytes hot code uses.
    pub lines: Vec<(u64, u64)>,
}

pub struct Member {
    /// Its name and its type. `None` for a hole.
    pub declaration: Option<(String, String)>,
    pub offset: u64,
    pub size: u64,
    /// Of the whole event. `None` without samples.
    pub percent: Option<f64>,
    pub reference: Option<Reference>,
}
