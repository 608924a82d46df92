//! Sorts and formats on a second thread.

use std::ffi::c_long;
use std::hint::black_box;

unsafe extern "C" {
    /// CPU time, in microseconds.
    fn clock() -> c_long;
}

#[inline(never)]
fn work() {
    for round in (0_u64..).take_while(|_| unsafe { clock() } < 200_000) {
        let mut words: Vec<_> = (0..2000).map(|at| format!("{:x}", (at ^ round) * 7919)).collect();
        words.sort();
        black_box(words);
    }
}

fn main() {
    std::thread::spawn(work).join().unwrap();
}
