//! Sorts and formats on a second thread.

use std::hint::black_box;

#[inline(never)]
fn work() {
    for round in 0..400_u64 {
        let mut words: Vec<_> = (0..2000).map(|at| format!("{:x}", (at ^ round) * 7919)).collect();
        words.sort();
        black_box(words);
    }
}

fn main() {
    std::thread::spawn(work).join().unwrap();
}
