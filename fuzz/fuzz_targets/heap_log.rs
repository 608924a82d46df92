//! The log of `record --heap`, which the recorded program can overwrite.

#![no_main]

use skidless_heap::{Chunk, Code, Life, Moment, Replay, Touch};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let mut replay = Replay::default();
    replay.observe(0, 1, Life::Exec { name: [0; 16] });
    replay.observe(50, 2, Life::Forked { parent: 1 });
    for (ring, words) in words.chunks(64).enumerate() {
        let chunk = Chunk { ring, pid: 1 + ring as i32 % 2, time: 0..100, words: words.into() };
        let all = [Code::User, Code::Runtime, Code::Library];
        replay.add(&chunk, true, &mut |_, _, address| all[address as usize % 3]);
    }
    for (time, &address) in (0..200).zip(&words) {
        let logged = (time % 3 > 0).then_some((time as usize % 4, address >> 60));
        let touches = [Touch { address: 0, ahead: Some(address) }, Touch { address, ahead: None }];
        replay.sites(Moment { time, pid: 1, until: time + 5, logged }, &touches);
    }
    replay.advance(200);
    replay.sample_live();
    replay.take_samples();
});
