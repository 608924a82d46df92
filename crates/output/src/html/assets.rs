//! The page around the data: its markup, style, script and security policy.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use crate::bundle;

const STYLE: &str = concat!(
    include_str!("style/page.css"),
    include_str!("style/stacks.css"),
    include_str!("style/blocks.css"),
    include_str!("style/pictures.css"),
);

const MODULES: &[&str] = &[
    include_str!("script/dom.js"),
    include_str!("script/packed.js"),
    include_str!("script/search.js"),
    include_str!("script/address.js"),
    include_str!("script/model.js"),
    include_str!("script/figures.js"),
    include_str!("script/mentions.js"),
    include_str!("script/places.js"),
    include_str!("script/links.js"),
    include_str!("script/table.js"),
    include_str!("script/charts.js"),
    include_str!("script/line.js"),
    include_str!("script/layout.js"),
    include_str!("script/header.js"),
    include_str!("script/blocks.js"),
    include_str!("script/listing.js"),
    include_str!("script/source.js"),
    include_str!("script/tree.js"),
    include_str!("script/canvas.js"),
    include_str!("script/flame.js"),
    include_str!("script/threads.js"),
    include_str!("script/selection.js"),
    include_str!("script/timeline.js"),
    include_str!("script/stacks.js"),
    include_str!("script/main.js"),
];

/// The policy lets this script and this style run, and nothing load.
pub(super) fn page(data: &[&str]) -> String {
    let script = bundle::script(MODULES);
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
