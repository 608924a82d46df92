//! One header for all inputs, and how each input's numbers translate into it.

mod build_ids;
mod events;
mod kernels;
mod left_out;
mod machine;
mod numbers;
mod pmus;
mod tracepoints;
mod usage;

use foldhash::{HashMap, HashSet};
use skidless_engine::Profile;
use skidless_perfdata::Note;

use crate::error::Error;
use crate::rewriter::{Rewriter, is_about_recording};
use crate::translation::Translation;

/// Reads the inputs once more if they come from different recordings.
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
        let usages = usage::scan(profile)?;
        numbers::keep_apart(&mut rewriter, &usages);
        build_ids::keep_apart(&mut rewriter, &usages);
        kernels::keep_apart(&mut rewriter, &usages);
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
            let event_id = rewriter.events[place].ids[0];
            let note = match note.as_command_line() {
                Some(((pid, time), words)) => {
                    Note::command_line(event_id, (translation.tasks.task(pid), time), words)
                }
                None => Note { event_id, ..note.clone() },
            };
            if (is_one_recording || note.key != Note::ORIGIN)
                && note.key != Note::ENDED
                && (note.key == Note::DROPPED_PERIOD
                    || seen.insert((about, note.key.clone(), note.value.clone())))
            {
                rewriter.notes.push(note);
            }
        }
    }
    // A binary without a build id is judged by its age, and the new file's own would pass any.
    let profile = rewriter.profile;
    let ends =
        profile.inputs.iter().map(|input| input.ended?.duration_since(std::time::UNIX_EPOCH).ok());
    let end = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
    let is_needed = profile.binaries.iter().any(|(_, info)| info.is_judged_by_age());
    if let Some((end, event)) = end.zip(rewriter.events.first()).filter(|_| is_needed) {
        let (event_id, value) = (event.ids[0], end.as_nanos().to_string());
        rewriter.notes.push(Note { event_id, key: Note::ENDED.into(), value });
    }
}
