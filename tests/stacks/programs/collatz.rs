#[inline(always)]
fn next(number: u64) -> u64 {
    if number % 2 == 0 { number / 2 } else { 3 * number + 1 }
}

#[inline(never)]
fn steps(start: u64) -> usize {
    std::iter::successors(Some(start), |&number| (number != 1).then(|| next(number))).count()
}

fn main() {
    println!("{:?}", (1..std::hint::black_box(1_000_000)).map(steps).max());
}
