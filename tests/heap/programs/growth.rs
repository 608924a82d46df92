//! Allocates only through the standard library. A comment at the end of a line names an allocation site.

use std::hint::black_box;

fn main() {
    for _ in 0..200 {
        let mut numbers = Vec::new();
        for number in 0..1024u64 {
            numbers.push(number); // push
            black_box(Box::new([number; 4])); // box
        }
        black_box(numbers);
        black_box(vec![0u8; 10_000]); // zeros
    }
}
