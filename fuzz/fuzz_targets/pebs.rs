//! Any bytes as a debug-store area and its PEBS buffer.

#![no_main]

use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use skidless_hardware::pebs::{Abi, DebugStore, Drain, Format, Registers};

fn read_everything(mut drain: Drain<'_>, available: usize) {
    let mut read = 0;
    for (record, _) in &mut drain {
        read += record.bytes().len();
        black_box((record.eventing_ip(), record.next_ip(), record.tsc(), record.retire_latency()));
        black_box((record.memory().map(|memory| memory.load_data_source()), record.transaction()));
        black_box((record.xmm(15), record.branches().count(), record.unknown_groups()));
        black_box([Abi::Bits32, Abi::Bits64].map(|abi| record.overlay(&Registers::new(abi))));
    }
    let report = drain.report();
    assert!(read + report.unreadable_bytes + report.partial_bytes <= available);
}

fuzz_target!(|data: &[u8]| {
    let [format, counters, bytes @ ..] = data else { return };
    let Some(format) = Format::new(format % 8) else { return };
    read_everything(Drain::new(format, bytes, u64::from(*counters)), bytes.len());
    if let Some(store) = DebugStore::parse(bytes) {
        read_everything(store.drain(format, &bytes[56..], u64::from(*counters)), bytes.len());
    }
});
