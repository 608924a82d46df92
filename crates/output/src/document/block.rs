//! The pieces of a document. CSV and JSON hold only its tables and facts.

use skidless_analysis::values::Span;
use skidless_engine::Weight;

use super::{Picture, Reference, Table};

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
    Picture(Picture),
    /// What the block before it is about. That of a heading holds for its whole section.
    About(Vec<Reference>),
}

impl Block<'_> {
    pub fn about(references: impl IntoIterator<Item = Option<Reference>>) -> Self {
        Self::About(references.into_iter().flatten().collect())
    }
}

impl From<Picture> for Block<'_> {
    fn from(picture: Picture) -> Self {
        Self::Picture(picture)
    }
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
