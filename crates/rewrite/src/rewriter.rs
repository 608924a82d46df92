//! The plan for an output, which a caller may amend before it is written.

use skidless_engine::{EventId, Profile};
use skidless_findings::Finding;
use skidless_perfdata::{Event, Features, Note};

use crate::plan::{self, Translation};
use crate::{Editor, Error, OutputFile, write};

pub struct Rewriter<'p> {
    pub(crate) profile: &'p Profile,
    /// Names and attrs may be changed. A field that is taken out of `sample_type` is left out of
    /// each sample; one that is added is empty unless a [`crate::Change`] gives it.
    pub events: Vec<Event>,
    pub features: Features,
    /// Those of the inputs, with the ids of `events`.
    pub notes: Vec<Note>,
    /// What the output cannot carry over. Each is stored in it as a note.
    pub findings: Vec<Finding>,
    /// By the event's place: how many samples the editor leaves out on purpose, for `check` to show.
    pub filtered: foldhash::HashMap<usize, u64>,
    /// For each input.
    pub(crate) translations: Vec<Translation>,
}

/// What went into an output.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub samples: u64,
    pub bytes: u64,
    /// For the user: the rewriter's, and any that the samples gave rise to.
    pub findings: Vec<Finding>,
}

impl<'p> Rewriter<'p> {
    /// Reads the inputs once more if they come from different recordings.
    pub fn new(profile: &'p Profile) -> Result<Self, Error> {
        plan::of(profile)
    }

    /// The places in `events` of one of the profile's events: one for each layout that it has.
    pub fn places_of(&self, event: EventId) -> Vec<usize> {
        let places = self.translations.iter().filter_map(|input| input.events.get(&event));
        let mut places: Vec<usize> = places.copied().collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    /// Adds an event like the one at `model`, for an editor to give samples to, and gives its place.
    pub fn add_event(&mut self, model: usize, name: &str) -> usize {
        let taken: foldhash::HashSet<&u64> = self.events.iter().flat_map(|it| &it.ids).collect();
        let ids = (1..).find(|id| !taken.contains(id)).into_iter().collect();
        self.events.push(Event { attr: self.events[model].attr, ids, name: Some(name.into()) });
        self.events.len() - 1
    }

    /// Writes every event, and commits `output`.
    pub fn write<E: Editor>(
        &self,
        output: OutputFile,
        new_editor: impl Fn() -> E + Sync,
    ) -> Result<Written, Error> {
        self.write_only((0..self.events.len()).collect(), output, new_editor)
    }

    /// Writes only the events at these places, with all records of threads and mappings.
    pub fn write_only<E: Editor>(
        &self,
        events: Vec<usize>,
        output: OutputFile,
        new_editor: impl Fn() -> E + Sync,
    ) -> Result<Written, Error> {
        let target = write::Target { output, events, takes_stray_losses: true };
        Ok(write::all(self, vec![target], new_editor)?.pop().unwrap_or_default())
    }
}
