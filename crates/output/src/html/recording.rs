//! The machine and the command.

use serde_json::{Value as Json, json};
use skidless_engine::{Input, Profile};

use crate::escape;

const LONGEST_TITLE: usize = 72;

/// The recorded program's command line, where the recorder's says which part that is.
fn command(input: &Input) -> Option<String> {
    let words = &input.metadata.features.command_line;
    let start = words.iter().position(|word| word == "--").map_or(0, |dashes| dashes + 1);
    let mut words = words[start..].to_vec();
    let program = words.first_mut()?;
    *program = program.rsplit('/').next()?.to_owned();
    Some(words.join(" "))
}

pub(super) fn summary(profile: &Profile) -> Json {
    let [input] = &profile.inputs[..] else {
        return json!({ "title": format!("{} recordings", profile.inputs.len()), "facts": [] });
    };
    let features = &input.metadata.features;
    let facts = [
        features.hostname.clone(),
        features.cpu_description.clone().or(features.arch.clone()),
        features.cpu_count.map(|cpus| format!("{} CPUs", cpus.online)),
        features.os_release.as_ref().map(|release| format!("Linux {release}")),
    ];
    let whole = command(input).unwrap_or_else(|| input.path.display().to_string());
    let title = match escape::width(&whole) {
        ..=LONGEST_TITLE => whole.as_str().into(),
        _ => escape::shorten_command(&whole, LONGEST_TITLE),
    };
    let facts = facts.into_iter().flatten().filter(|fact| !fact.is_empty());
    json!({ "title": title, "command": whole, "facts": Json::from_iter(facts) })
}
