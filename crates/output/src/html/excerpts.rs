//! The source around each line that a view refers to. Such a line may have no samples of its own,
//! as a call of `malloc` or `read` has none, and so be in no listing.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value as Json, json};
use skidless_analysis::annotate::Sources;
use skidless_binary::SourceLine;
use skidless_engine::{Key, Profile};

use super::source::shortened;

const MOST_EXCERPTS: usize = 400;
const CONTEXT: u32 = 8;

/// `lines` are spelled as `srcline` spells them. One whose file cannot be read has no excerpt.
pub(super) fn of<'l>(
    lines: impl Iterator<Item = &'l str>,
    profile: &Profile,
    sources: &mut Sources,
) -> Json {
    let mut keys = Vec::from_iter(profile.namesakes().into_iter().map(|it| it.key));
    // Several binaries may have one file, and the choice must not depend on a hash.
    keys.sort_unstable();
    let files = HashMap::from_iter(keys.into_iter().filter_map(|key| match key {
        Key::File(binary, path) => Some((profile.show(key).to_string(), (binary, path))),
        _ => None,
    }));
    let excerpt = |name: &str| {
        let (label, number) = name.rsplit_once(':')?;
        let (&(binary, path), number) = (files.get(label)?, number.parse::<u32>().ok()?);
        let file = Arc::<str>::from(profile.texts.text(path));
        sources.load(&file, profile.binaries.load(binary)?, profile.binaries.finder());
        let text = |line| sources.text(&SourceLine { file: file.clone(), line, discriminator: 0 });
        text(number)?;
        let first = number.saturating_sub(CONTEXT).max(1);
        let texts = (first..=number.saturating_add(CONTEXT)).map_while(text).map(shortened);
        let (texts, remark) = (Json::from_iter(texts), sources.finding(&file));
        let remark = remark.map(ToString::to_string);
        Some(
            json!({ "line": name, "path": &*file, "first": first, "texts": texts, "note": remark }),
        )
    };
    lines.filter_map(excerpt).take(MOST_EXCERPTS).collect()
}
