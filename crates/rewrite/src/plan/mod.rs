//! One header for all inputs, and how each input's numbers translate into it.

mod build_ids;
mod census;
mod events;
mod kernels;
mod left_out;
mod machine;
mod numbers;
mod pmus;
mod tracepoints;

pub(crate) use build_ids::MappingIds;
pub(crate) use kernels::KernelFate;
pub(crate) use numbers::Renumbering;
pub(crate) use tracepoints::Payload;

use foldhash::{HashMap, HashSet};
use skidless_engine::{EventId, Input, Profile};
use skidless_perfdata::Note;

use crate::{Error, Rewriter};

/// The remedy wherever one header cannot describe all inputs.
const KEEP_APART: &str = "to keep everything, read the inputs together with several -i";

/// From one input's numbers to the output's.
#[derive(Default)]
pub(crate) struct Translation {
    /// The place of each of its events.
    pub events: HashMap<EventId, usize>,
    /// The new id, and the place of the event that has it.
    pub ids: HashMap<u64, (u64, usize)>,
    pub tasks: Renumbering,
    pub cgroups: Renumbering,
    /// By the tracepoint's old id.
    pub payloads: HashMap<u64, Payload>,
    pub mapping_ids: MappingIds,
    pub kernel: KernelFate,
}

impl Translation {
    /// The place of the event with this index in the input's file.
    pub fn place(&self, input: &Input, index: usize) -> usize {
        self.events[&input.event_ids[index]]
    }
}

pub(crate) fn of(profile: &Profile) -> Result<Rewriter<'_>, Error> {
    if profile.events().is_empty() {
        return Err(Error::NoEvents);
    }
    let mut findings = left_out::of(profile);
    let mut rewriter = Rewriter {
        profile,
        events: Vec::new(),
        features: machine::features(profile, &mut findings)?,
        notes: Vec::new(),
        findings,
        filtered: HashMap::default(),
        translations: profile.inputs.iter().map(|_| Translation::default()).collect(),
    };
    events::unite(&mut rewriter);
    let is_one_recording = profile.inputs.iter().all(|input| input.process_space == 0);
    if !is_one_recording {
        let census = census::take(profile)?;
        numbers::keep_apart(&mut rewriter, &census);
        build_ids::keep_apart(&mut rewriter, &census);
        kernels::keep_apart(&mut rewriter, &census);
    }
    carry_notes(&mut rewriter, is_one_recording);
    Ok(rewriter)
}

fn carry_notes(rewriter: &mut Rewriter<'_>, is_one_recording: bool) {
    let mut seen = HashSet::default();
    for (input, translation) in rewriter.profile.inputs.iter().zip(&rewriter.translations) {
        for note in &input.metadata.notes {
            let place = translation.ids.get(&note.event_id).map_or(0, |&(_, place)| place);
            let about = (!is_about_recording(note)).then_some(place);
            if (is_one_recording || note.key != Note::ORIGIN)
                && (note.key == Note::DROPPED_PERIOD
                    || seen.insert((about, &note.key, &note.value)))
            {
                let event_id = rewriter.events[place].ids[0];
                rewriter.notes.push(Note { event_id, ..note.clone() });
            }
        }
    }
}

/// Other notes go only where their event goes.
pub(crate) fn is_about_recording(note: &Note) -> bool {
    note.key == Note::ORIGIN || note.key == Note::FINDING
}

/// For a message that may be stored, and so should not give the user's folders away.
fn label(input: &Input) -> String {
    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
    format!("input {} ({})", input.number + 1, name.escape_debug())
}
