//! The filter language: expressions over fields, compiled once and then tried on each sample.

mod accumulator;
mod error;
mod evaluate;
mod lexer;
mod parser;
mod tree;
mod typing;

pub use accumulator::{Accumulator, accumulated_warning};
pub use error::Mistake;
pub use evaluate::Evaluator;

pub(crate) use accumulator::Counter;

use std::sync::Arc;

use skidless_hardware::ibs::{self, Unit};

use crate::{Field, Formats, Role};
use tree::Test;

/// A compiled expression. Cloning it is cheap.
#[derive(Clone)]
pub struct Filter(Arc<Compiled>);

impl std::fmt::Debug for Filter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text().fmt(formatter)
    }
}

struct Compiled {
    text: String,
    test: Test,
    mentions: Mentions,
}

/// What an expression refers to.
#[derive(Default)]
struct Mentions {
    fields: Vec<Field>,
    pseudo_events: Vec<&'static ibs::Event>,
    has_register_rules: bool,
    text_tests: usize,
}

impl Filter {
    /// Without a recording, a tracepoint's fields are known only as `trace.NAME`.
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        Self::parse_with(text, &Formats::NONE)
    }

    pub fn parse_with(text: &str, formats: &Formats) -> Result<Self, Mistake> {
        let (test, mentions) = parser::parse(text, formats).map_err(|fault| fault.within(text))?;
        Ok(Self(Arc::new(Compiled { text: text.into(), test, mentions })))
    }

    /// Holds where each of `filters` does, with the fields of `formats`. `None` if there are none.
    pub fn all(filters: &[Self], formats: &Formats) -> Result<Option<Self>, Mistake> {
        // Each is compiled alone first, so that a mistake is shown as it was written.
        let each = filters.iter().map(|filter| Self::parse_with(filter.text(), formats));
        let mut each = each.collect::<Result<Vec<_>, _>>()?;
        if each.len() < 2 {
            return Ok(each.pop());
        }
        let texts = Vec::from_iter(filters.iter().map(|filter| format!("({})", filter.text())));
        Self::parse_with(&texts.join(" && "), formats).map(Some)
    }

    /// As the user wrote it.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Each field that it reads, once.
    pub fn fields(&self) -> &[Field] {
        &self.0.mentions.fields
    }

    pub fn pseudo_events(&self) -> &[&'static ibs::Event] {
        &self.0.mentions.pseudo_events
    }

    /// The units whose fields and pseudo events it names.
    pub(crate) fn ibs_units(&self) -> impl Iterator<Item = Unit> {
        let fields = self
            .fields()
            .iter()
            .filter_map(
                |field| if let Role::Ibs(decoded) = field.role { Some(decoded) } else { None },
            )
            .map(ibs::Field::unit);
        fields.chain(self.pseudo_events().iter().map(|event| event.unit()))
    }

    pub fn reads_ibs(&self) -> bool {
        self.0.mentions.has_register_rules || self.ibs_units().next().is_some()
    }
}
