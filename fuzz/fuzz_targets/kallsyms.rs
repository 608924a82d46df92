//! Any text loads as a list of kernel symbols, and a place is named only by a symbol that covers it.

#![no_main]

use skidless_binary::{Binary, SymbolIndex};

libfuzzer_sys::fuzz_target!(|input: (u64, &[u8])| {
    let (shift, text) = input;
    let kernel = Binary::from_kallsyms(text, shift);
    for index in (0..kernel.symbol_count() as u32).map(SymbolIndex) {
        let at = kernel.symbol(index).start;
        if let Some(found) = kernel.symbol_at(at).map(|found| kernel.symbol(found)) {
            assert!(at.0 - found.start.0 < found.size);
        }
        assert!(index.0 > 8 || !kernel.symbols_named(kernel.name(index)).is_empty());
    }
});
