//! A tracepoint's fields, as `name=value`.

use skidless_perfdata::tracing::{TraceValue, Tracepoint};

use super::numbers::{Append, hex_bytes};

pub(super) fn append(format: &Tracepoint, raw: &[u8], out: &mut Vec<u8>) {
    let values = format.fields.iter().filter_map(|field| Some((field, field.value(raw)?)));
    for (index, (field, value)) in values.enumerate() {
        out.blanks(index.min(1));
        out.escaped(field.name.as_bytes());
        out.push(b'=');
        match value {
            TraceValue::Signed(number) => out.decimal(number, 0),
            TraceValue::Unsigned(number) => out.decimal(number, 0),
            TraceValue::Address(address) => {
                out.text("0x");
                out.hex(address);
            }
            TraceValue::Text(text) => out.escaped(text),
            TraceValue::Bytes(bytes) => match field.elements(bytes) {
                Some(numbers) => {
                    let numbers: Vec<String> = numbers.map(|it| format!("{it:#x}")).collect();
                    out.format(format_args!("{{{}}}", numbers.join(",")));
                }
                None => out.text(&hex_bytes(bytes, "")),
            },
        }
    }
}
