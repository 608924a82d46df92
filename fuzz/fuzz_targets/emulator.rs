//! Any bytes as a thread's registers and memory.

#![no_main]

use libfuzzer_sys::fuzz_target;
use skidless_runahead::{Emulator, Limits, Page, Registers, Source, UNKNOWN_BASE, Wanted};

const CODE: u64 = 0x1000;
const LIMITS: Limits = Limits { branches: 64, instructions: 400 };

/// Every low page holds the same bytes, so that most addresses can be read.
struct Thread<'a> {
    bytes: &'a [u8],
    has_writable_code: bool,
}

impl Source for Thread<'_> {
    fn read_page(&mut self, page: u64, into: &mut Page) -> bool {
        into.fill(0);
        into.iter_mut().zip(self.bytes).for_each(|(byte, &value)| *byte = value);
        page < 1 << 40
    }

    fn is_stable(&mut self, page: u64) -> bool {
        !self.is_writable(page)
    }

    fn is_writable(&mut self, page: u64) -> bool {
        page != CODE || self.has_writable_code
    }
}

fuzz_target!(|data: &[u8]| {
    let Some(([choices, seeds @ ..], bytes)) = data.split_first_chunk::<17>() else { return };
    let start = Registers {
        general: seeds.map(|seed| u64::from(seed >> 3) << (8 * (seed & 7))),
        rip: CODE,
        rflags: u64::from(*choices) << 4,
        fs_base: 0x8000,
        gs_base: UNKNOWN_BASE,
    };
    let (mut emulator, has_writable_code) = (Emulator::new(), choices & 1 != 0);
    let mut thread = Thread { bytes, has_writable_code };
    let (kinds_of_access, clock) = ([true; 2], u64::from(*choices) << 56);
    let plain = Wanted {
        limits: LIMITS,
        pages: usize::MAX,
        accesses: 0,
        calls: 4,
        operands: 0,
        kinds_of_access,
        function: Some(start.rip),
        clock,
    };
    // The first runs whole blocks, and the second single instructions.
    let fast = emulator.trace(&start, &mut thread, &plain);
    let slow = emulator.trace(&start, &mut thread, &Wanted { accesses: 8, operands: 8, ..plain });
    let path = |trace: &skidless_runahead::Trace| {
        Vec::from_iter(trace.branches.iter().map(|it| (it.from, it.to)))
    };
    assert_eq!((fast.end, path(&fast), &fast.calls), (slow.end, path(&slow), &slow.calls));
    assert_eq!(fast.entries, slow.entries);
    assert!(slow.branches.len() <= LIMITS.branches as usize && slow.accesses.len() <= 8);
});
