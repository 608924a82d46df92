//! Any bytes are refused or load as a jitdump file, whose code has the size of its symbol.

#![no_main]

use skidless_binary::{Binary, SymbolIndex};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(dump) = Binary::from_jitdump(bytes) else { return };
    for index in (0..dump.symbol_count() as u32).map(SymbolIndex) {
        let symbol = dump.symbol(index);
        assert!(dump.bytes_of(index).is_none_or(|code| code.len() as u64 == symbol.size));
        std::hint::black_box((dump.frames_at(symbol.start), dump.bytes_at(symbol.start, 1)));
    }
});
