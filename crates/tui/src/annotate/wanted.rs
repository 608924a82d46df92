//! The code that a row of the report stands for.

use skidless_analysis::annotate::{Function, Sampled};
use skidless_engine::{Field, Profile, Selection};

use crate::console::Error;

/// It has a name, a line, or both.
#[derive(Default)]
pub struct Wanted {
    pub name: Option<String>,
    pub binary: Option<String>,
    pub line: Option<SampledLine>,
}

/// A source line, and the samples that have it. Inlining can put them in several functions.
pub struct SampledLine {
    pub name: String,
    pub sampled: Sampled,
}

impl SampledLine {
    pub fn scan(
        key: Field,
        name: String,
        profile: &Profile,
        mut selection: Selection,
    ) -> Result<Self, Error> {
        selection.lists.push((key, vec![name.clone()]));
        Ok(Self { name, sampled: Sampled::scan(profile, &selection)? })
    }
}

impl Wanted {
    pub fn named(name: String) -> Self {
        Self { name: Some(name), ..Self::default() }
    }

    pub(super) fn label(&self) -> &str {
        self.name.as_ref().or(self.line.as_ref().map(|line| &line.name)).map_or("", |it| it)
    }

    /// Overloads and copies in several binaries share a name. An address stands for all the code of
    /// its binary that has none.
    pub(super) fn functions<'s>(
        &self,
        sampled: &'s Sampled,
        profile: &Profile,
    ) -> Vec<&'s Function> {
        let binaries = &profile.binaries;
        let is_it = |function: &&Function| {
            self.binary.as_ref().is_none_or(|name| *name == binaries.info(function.binary).name)
                && self.name.as_ref().is_none_or(|name| match function.symbol {
                    Some(symbol) => binaries.symbol_name(function.binary, symbol) == *name,
                    None => name.starts_with("0x"),
                })
        };
        sampled.functions.iter().filter(is_it).collect()
    }
}
