//! What every view is asked, and what it says of itself.

use skidless_engine::{Field, Formats, Profile, Selection, UnknownField};

use crate::document::{Document, Format};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording has nothing for the view. The text says why, and what to do.
    #[error("{0}")]
    Unsuited(String),
    #[error(transparent)]
    Engine(#[from] skidless_engine::Error),
    #[error(transparent)]
    Memory(#[from] skidless_analysis::memory::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub profile: &'a Profile,
    pub selection: &'a Selection,
    /// The fields to group by.
    pub keys: &'a [Field],
    /// Rows under this percentage are left out.
    pub least_percent: f64,
    pub format: Format,
}

pub struct View {
    /// The label of its tab.
    pub name: &'static str,
    /// What it shows, in words that can follow "Show".
    pub about: &'static str,
    /// The command that prints it.
    pub command: &'static str,
    /// False if its command is generated, with `--sort`, `--percent-limit` and the common flags.
    pub has_own_flags: bool,
    /// The sort keys that it starts with, or nothing if it takes none.
    pub keys: &'static str,
    /// True if it needs all samples of a recorded event, each with its own period.
    pub is_of_recorded_events: bool,
    /// Whether the recording has data for it. This takes no scan, so the view may still be empty.
    pub suits: fn(&Profile) -> bool,
    pub document: for<'a> fn(Request<'a>) -> Result<Document<'a>, Error>,
}

impl View {
    pub fn usual_keys(&self) -> Vec<Field> {
        sort_keys(self.keys, "").unwrap_or_default()
    }

    /// What the view reads of the samples that were selected for `report`.
    pub fn selection(&self, profile: &Profile, mut selection: Selection) -> Selection {
        if self.is_of_recorded_events {
            (selection.accumulate, selection.latency) = (false, false);
            selection.events.iter_mut().flatten().for_each(|it| *it = profile.recorded_event(*it));
        }
        selection
    }
}

/// The distinct names in a value of `--sort`. A leading `+` adds to the `usual` ones.
pub fn sort_names<'a>(sort: &'a str, usual: &'a str) -> Vec<&'a str> {
    let lists = sort.strip_prefix('+').map_or(["", sort], |more| [usual, more]);
    let mut names = Vec::new();
    for name in lists.into_iter().flat_map(|list| list.split([',', ' '])) {
        // Rows are always in order of overhead.
        names.extend(Some(name).filter(|it| !["", "overhead"].contains(it) && !names.contains(it)));
    }
    names
}

/// The fields in a value of `--sort`, or what is wrong with it.
pub fn sort_keys(sort: &str, usual: &str) -> Result<Vec<Field>, String> {
    sort_keys_with(sort, usual, &Formats::NONE)
}

/// The same, where the fields of some tracepoints are keys too.
pub fn sort_keys_with(sort: &str, usual: &str, formats: &Formats) -> Result<Vec<Field>, String> {
    let keys: Result<Vec<_>, _> =
        sort_names(sort, usual).into_iter().map(|name| formats.field(name)).collect();
    let keys = keys.map_err(|unknown: UnknownField| format!("--sort: {unknown}"))?;
    let none = || "--sort needs a field; `skidless list fields` shows them".into();
    Some(keys).filter(|keys| !keys.is_empty()).ok_or_else(none)
}
