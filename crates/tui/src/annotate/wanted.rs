//! The code that a row of the report stands for.

use skidless_analysis::annotate::{Function, Sampled};
use skidless_engine::{Apart, Field, Key, Profile, Selection};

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

    /// A function's parts, and its copies in several builds, share a label.
    pub(super) fn functions<'s>(
        &self,
        sampled: &'s Sampled,
        profile: &Profile,
    ) -> Vec<&'s Function> {
        let is_called = |key, label: &str| {
            [Apart::InBinary, Apart::Everywhere]
                .iter()
                .any(|&it| profile.label(key, it).to_string() == label)
        };
        let is_it = |function: &&Function| {
            let binary = Key::Binary(Some(function.binary));
            self.binary.as_ref().is_none_or(|label| is_called(binary, label))
                && self.name.as_ref().is_none_or(|label| is_called(function.key, label))
        };
        sampled.functions.iter().filter(is_it).collect()
    }
}
