//! One recording for each event.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use skidless_engine::Profile;
use skidless_perfdata::Note;

use crate::rewriter::Rewriter;
use crate::write::{self, Target};
use crate::{Error, OutputFile, Written, plan};

/// Files that are open at once. Each takes two descriptors.
const PARTS_PER_PASS: usize = 128;
const LONGEST_STEM: usize = 100;

pub struct SplitPart {
    pub event: String,
    pub path: PathBuf,
    pub written: Written,
}

/// Writes a file into `folder`, which is made if need be, for each event that has samples.
pub fn split(profile: &Profile, folder: &Path) -> Result<Vec<SplitPart>, Error> {
    let mut rewriter = plan::of(profile)?;
    let events = sampled_events(&rewriter);
    let first = *events.first().ok_or(Error::NoSamples)?;
    if !rewriter.notes.iter().any(|note| note.key == Note::ORIGIN) {
        let (event_id, value) = (rewriter.events[first].ids[0], fingerprint(&rewriter));
        rewriter.notes.push(Note { event_id, key: Note::ORIGIN.into(), value });
    }
    std::fs::create_dir_all(folder).map_err(Error::writing(folder))?;
    let inputs: Vec<&Path> = profile.inputs.iter().map(|input| &*input.path).collect();
    let (mut parts, mut taken) = (Vec::new(), HashSet::default());
    for batch in events.chunks(PARTS_PER_PASS) {
        let (mut targets, mut labels) = (Vec::new(), Vec::new());
        for &event in batch {
            let name = rewriter.events[event].name.clone().unwrap_or_default();
            let path = folder.join(file_name(&name, &mut taken));
            let output = OutputFile::create(&path, &inputs)?;
            let takes_stray_losses = event == first;
            targets.push(Target { output, events: vec![event], takes_stray_losses });
            labels.push((name, path));
        }
        let written = labels.into_iter().zip(write::all(&rewriter, targets, || write::keep)?.0);
        parts.extend(written.map(|((event, path), written)| SplitPart { event, path, written }));
    }
    Ok(parts)
}

fn sampled_events(rewriter: &Rewriter<'_>) -> Vec<usize> {
    let mut sampled = std::collections::BTreeSet::new();
    for (input, translation) in rewriter.profile.inputs.iter().zip(&rewriter.translations) {
        let counts = input.event_ids.iter().zip(&input.health.events);
        sampled.extend(counts.filter(|it| it.1.samples > 0).map(|it| translation.events[it.0]));
    }
    sampled.into_iter().collect()
}

/// The same for each split of one recording, so that parts of different runs of `split` join.
fn fingerprint(rewriter: &Rewriter<'_>) -> String {
    let mut hasher = DefaultHasher::new();
    for input in &rewriter.profile.inputs {
        let (features, health) = (&input.metadata.features, &input.health);
        (&features.hostname, &features.command_line, health.time_span).hash(&mut hasher);
        for (event, counts) in input.metadata.events.list().iter().zip(&health.events) {
            (event.attr, &event.ids, counts.samples).hash(&mut hasher);
        }
    }
    format!("{:016x}", hasher.finish())
}

/// Makes a name that is harmless to a shell, and distinct even on a file system that ignores case.
fn file_name(event: &str, taken: &mut HashSet<String>) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '-' | '_' | '.');
    let plain = event.chars().map(|it| if is_plain(it) { it } else { '_' });
    let plain: String = plain.take(LONGEST_STEM).collect();
    let stem = Some(plain.trim_matches(['-', '_', '.'])).filter(|it| !it.is_empty());
    let stem = stem.unwrap_or("event");
    let numbered = (2u64..).map(|number| format!("{stem}-{number}.data"));
    let mut names = std::iter::once(format!("{stem}.data")).chain(numbered);
    names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
}
