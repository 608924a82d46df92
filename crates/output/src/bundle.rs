//! Putting scripts and data into one file, for the page and for the flame graph.

use std::borrow::Cow;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value as Json;

use crate::escape;

/// Joins modules into one script. Each comes after those that it imports, and no two declare one
/// name.
pub(crate) fn script(modules: &[&str]) -> String {
    String::from_iter(modules.iter().map(|it| without_imports(it).replace("\nexport ", "\n")))
}

fn without_imports(module: &str) -> String {
    let mut parts = module.split("\nimport ");
    let head = parts.next().unwrap_or_default();
    parts.fold(head.into(), |kept: String, it| kept + it.split_once(';').map_or(it, |it| it.1))
}

/// The element that `unpack` in `packed.js` reads.
pub(crate) fn element(id: &str, bytes: &[u8]) -> io::Result<String> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::new(3));
    packed.write_all(bytes)?;
    let text = BASE64_STANDARD.encode(packed.finish()?);
    Ok(format!("<script type=\"application/gzip\" id=\"{id}\">{text}</script>\n"))
}

pub(crate) fn json_element(id: &str, mut json: Json) -> io::Result<String> {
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

/// Seven bits to a byte, from the lowest.
pub(crate) fn push(numbers: impl Iterator<Item = impl Into<u64>>, bytes: &mut Vec<u8>) {
    for mut number in numbers.map(Into::into) {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
}

/// A tree's shape, from the depths of its nodes in preorder, as `linkNodes` in `packed.js` reads it.
pub(crate) fn push_shape(depths: impl Iterator<Item = u32>, bytes: &mut Vec<u8>) {
    let mut next_depth = 0;
    push(depths.map(|depth| std::mem::replace(&mut next_depth, depth + 1) - depth), bytes);
}
