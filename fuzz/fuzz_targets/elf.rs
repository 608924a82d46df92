//! Any bytes are refused or load as a binary, alone or inside a zip file. Seed it with a small Go
//! program too, whose own table is read.

#![no_main]

use skidless_binary::{Finder, Object, SymbolIndex};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("skidless-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    let (finder, name) = (Finder::new(Default::default()), path.as_os_str().as_encoded_bytes());
    for binary in [finder.user(name, None, None), finder.in_zip(name, 4096)].into_iter().flatten() {
        for index in (0..binary.symbol_count().min(100) as u32).map(SymbolIndex) {
            let start = binary.symbol(index).start;
            std::hint::black_box((binary.name(index), binary.frames_at(start)));
            for data in binary.data_around(start) {
                if let Object::Typed(typed) = data.object {
                    std::hint::black_box(binary.layout(typed.id));
                }
            }
        }
    }
    std::fs::remove_file(path).unwrap();
});
