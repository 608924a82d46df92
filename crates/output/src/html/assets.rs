//! The page around the data: its markup, style, script and security policy.

use std::borrow::Cow;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::escape;

const STYLE: &str = concat!(
    include_str!("style/page.css"),
    include_str!("style/stacks.css"),
    include_str!("style/blocks.css"),
);

/// Each comes after those that it imports. They are joined into one, so no two declare one name.
const MODULES: [&str; 14] = [
    include_str!("script/dom.js"),
    include_str!("script/model.js"),
    include_str!("script/figures.js"),
    include_str!("script/table.js"),
    include_str!("script/pictures.js"),
    include_str!("script/header.js"),
    include_str!("script/blocks.js"),
    include_str!("script/source.js"),
    include_str!("script/tree.js"),
    include_str!("script/canvas.js"),
    include_str!("script/flame.js"),
    include_str!("script/threads.js"),
    include_str!("script/timeline.js"),
    include_str!("script/main.js"),
];

fn without_imports(module: &str) -> String {
    let mut parts = module.split("\nimport ");
    let head = parts.next().unwrap_or_default();
    parts.fold(head.into(), |kept: String, it| kept + it.split_once(';').map_or(it, |it| it.1))
}

/// The policy lets this script and this style run, and nothing load.
pub(super) fn page(data: &[&str]) -> String {
    let script = MODULES.map(without_imports).concat();
    let hash = |text: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        include_str!("page.html"),
        script_hash = hash(&script),
        style_hash = hash(STYLE),
        style = STYLE,
        data = data.concat(),
        script = script,
    )
}

pub(super) fn element(id: &str, bytes: &[u8]) -> io::Result<String> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::new(3));
    packed.write_all(bytes)?;
    let text = BASE64_STANDARD.encode(packed.finish()?);
    Ok(format!("<script type=\"application/gzip\" id=\"{id}\">{text}</script>\n"))
}

pub(super) fn json_element(id: &str, mut json: Json) -> io::Result<String> {
    reveal(&mut json);
    element(id, &serde_json::to_vec(&json)?)
}

/// Spells out control characters, and the marks that would reorder the text around them.
fn reveal(json: &mut Json) {
    match json {
        Json::String(text) => {
            if let Cow::Owned(revealed) = escape::for_terminal(text) {
                *text = revealed;
            }
        }
        Json::Array(items) => items.iter_mut().for_each(reveal),
        Json::Object(members) => members.values_mut().for_each(reveal),
        _ => {}
    }
}
