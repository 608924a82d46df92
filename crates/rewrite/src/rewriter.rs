//! The plan for an output, which a caller may amend before it is written.

use skidless_engine::{Input, Profile};
use skidless_findings::Finding;
use skidless_perfdata::{Event, Features, Note};

use crate::translation::Translation;

/// The remedy wherever one header cannot describe all inputs.
pub(crate) const KEEP_APART: &str = "to keep everything, read the inputs together with several -i";

pub(crate) struct Rewriter<'p> {
    pub profile: &'p Profile,
    /// Names and attrs may be changed. A field that is taken out of `sample_type` is left out of
    /// each sample; one that is added is empty unless the editor gives it.
    pub events: Vec<Event>,
    pub features: Features,
    /// The inputs' notes, with the ids of `events`.
    pub notes: Vec<Note>,
    /// What the output cannot carry over. Each is stored in it as a note.
    pub findings: Vec<Finding>,
    /// By the event's place: how many samples the editor leaves out on purpose, for `check` to show.
    pub filtered: foldhash::HashMap<usize, u64>,
    /// For each input.
    pub translations: Vec<Translation>,
}

/// What went into an output.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub samples: u64,
    pub bytes: u64,
    pub findings: Vec<Finding>,
}

impl Rewriter<'_> {
    /// Adds an event like the one at `model`, for an editor to give samples to, and gives its place.
    pub fn add_event(&mut self, model: usize, name: &str) -> usize {
        let taken: foldhash::HashSet<&u64> = self.events.iter().flat_map(|it| &it.ids).collect();
        let ids = (1..).find(|id| !taken.contains(id)).into_iter().collect();
        self.events.push(Event { attr: self.events[model].attr, ids, name: Some(name.into()) });
        self.events.len() - 1
    }
}

/// Such a note goes into every output. Any other goes only where its event goes.
pub(crate) fn is_about_recording(note: &Note) -> bool {
    [Note::ORIGIN, Note::FINDING, Note::ENDED].contains(&&*note.key)
        || note.as_command_line().is_some()
}

/// Names an input without its folder, since the message may be stored in the output.
pub(crate) fn label(input: &Input) -> String {
    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
    format!("input {} ({})", input.number + 1, name.escape_debug())
}
