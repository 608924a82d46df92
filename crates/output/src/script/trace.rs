//! A tracepoint's fields, as `name=value`.

use skidless_perfdata::tracing::Tracepoint;

use super::numbers::Append;

pub(super) fn append(format: &Tracepoint, raw: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    format.spell(raw, out);
    // Nearly every line is plain, and then needs no copy.
    if !out[start..].iter().all(|byte| matches!(byte, b' '..=b'~') && *byte != b'\\') {
        let text = out.split_off(start);
        out.escaped(&text);
    }
}
