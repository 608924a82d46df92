//! Shortening names, so that different ones still read differently.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::escape;

/// Where there is no width to fit, a longer name loses its template arguments.
pub(super) const LONGEST_WHOLE_NAME: usize = 60;

/// Remembers the shortened names. One that would read like an earlier, different name gets a tag
/// from its own hash, as in `sort<…>#3fa2`.
#[derive(Default)]
pub struct Names {
    /// Never shorten a name.
    pub(super) keeps_whole: bool,
    /// Earlier names were drawn by another thread, so any name without its arguments may clash.
    pub(super) tags_all: bool,
    /// The hash of the whole name that each short one stands for.
    owners: HashMap<String, u64>,
}

impl Names {
    /// `name`, escaped and at most `room` wide. Without `room`, only template arguments go.
    pub fn fit<'t>(&mut self, name: &'t str, room: Option<usize>) -> Cow<'t, str> {
        self.fit_with(name, room, if room.is_some() { escape::shorten } else { escape::fold })
    }

    /// The same for a command line. Without `room`, it stays whole.
    pub(super) fn fit_command<'t>(&mut self, words: &'t str, room: Option<usize>) -> Cow<'t, str> {
        self.fit_with(words, Some(room.unwrap_or(usize::MAX)), escape::shorten_command)
    }

    fn fit_with<'t>(
        &mut self,
        name: &'t str,
        room: Option<usize>,
        shorten: fn(&str, usize) -> Cow<'_, str>,
    ) -> Cow<'t, str> {
        let (name, limit) = (escape::for_terminal(name), room.unwrap_or(LONGEST_WHOLE_NAME));
        if self.keeps_whole || escape::width(&name) <= limit {
            return name;
        }
        let short = shorten(&name, limit).into_owned();
        if short == name {
            return name;
        }
        let hash = FixedState::default().hash_one(&name);
        let untagged = Some(short).filter(|short| !(self.tags_all && short.contains("<…>")));
        let tagged = [4, 8, 16].into_iter().map(|digits: usize| {
            let tag = hash >> (64 - 4 * digits);
            format!("{}#{tag:0digits$x}", shorten(&name, limit.saturating_sub(digits + 1)))
        });
        let is_free = |short: &String| *self.owners.entry(short.clone()).or_insert(hash) == hash;
        let found = untagged.into_iter().chain(tagged).find(is_free);
        found.map_or(name, Cow::Owned)
    }
}
