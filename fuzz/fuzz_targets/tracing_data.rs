//! Any bytes as tracepoint formats, which then decode those bytes as a payload.

#![no_main]

use skidless_perfdata::tracing::TracingData;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(data) = TracingData::parse(bytes) else { return };
    for field in data.tracepoints().flat_map(|tracepoint| tracepoint.fields) {
        std::hint::black_box((field.value(bytes), field.value(&bytes[bytes.len() - 8..])));
    }
});
