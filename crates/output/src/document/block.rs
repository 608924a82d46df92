//! The pieces of a document. CSV and JSON hold only its tables and facts.

use skidless_analysis::values::Span;
use skidless_engine::Weight;

use super::table::Table;

pub enum Block<'a> {
    /// A title, which may be empty, and sentences about the blocks that follow.
    Heading {
        title: String,
        notes: Vec<String>,
    },
    /// Paragraphs of prose.
    Text(Vec<String>),
    Table(Table<'a>),
    /// A table of one row, shown with a line for each column.
    Facts(Table<'a>),
    Chart(Chart),
    /// A picture of who uses which bytes of a cache line. Only the page can draw it, so a table
    /// of the same accesses must follow.
    CacheLine {
        size: u64,
        accesses: Vec<LineAccess>,
    },
}

impl<'a> From<Table<'a>> for Block<'a> {
    fn from(table: Table<'a>) -> Self {
        Self::Table(table)
    }
}

/// The distribution of some value: the commonest values, a histogram, or both.
#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub note: String,
    /// 1 if it is about a part of the last chart of depth 0.
    pub depth: usize,
    pub values: Vec<Bar>,
    pub histogram: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    pub percent: f64,
    pub samples: u64,
}

impl Bar {
    pub fn new(label: String, weight: Weight, whole: Weight) -> Self {
        Self { label, percent: weight.percent_of(whole), samples: weight.samples }
    }

    pub fn histogram(buckets: &[(Span, Weight)]) -> Vec<Self> {
        let whole = buckets.iter().map(|(_, weight)| *weight).sum();
        let label = |span: Span| match span.low.checked_ilog2() {
            // Large bounds are easier to compare as powers of two.
            Some(power @ 24..) => format!("1<<{power}..1<<{}", power + 1),
            _ => span.to_string(),
        };
        buckets.iter().map(|&(span, weight)| Self::new(label(span), weight, whole)).collect()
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
}
