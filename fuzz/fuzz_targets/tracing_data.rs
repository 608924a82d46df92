//! Any bytes as tracepoint formats, which then decode those bytes as a payload.

#![no_main]

use skidless_perfdata::tracing::TracingData;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(data) = TracingData::parse(bytes) else { return };
    for tracepoint in data.tracepoints() {
        tracepoint.spell(bytes, &mut Vec::new());
        for field in &tracepoint.fields {
            std::hint::black_box((field.element(bytes, 1), field.value(&bytes[bytes.len() - 8..])));
        }
    }
});
