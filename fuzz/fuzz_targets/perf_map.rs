//! Any text loads as a perf map, and a place is named by its line or a later one.

#![no_main]

use skidless_binary::{Binary, SymbolIndex};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let map = Binary::from_perf_map(text);
    for index in (0..map.symbol_count() as u32).map(SymbolIndex) {
        let symbol = map.symbol(index);
        if symbol.size > 0 && symbol.start.0 < u64::MAX {
            assert!(map.symbol_at(symbol.start) >= Some(index));
        }
        std::hint::black_box(map.name(index));
    }
});
