//! Spreading independent tasks over threads. rayon would keep a pool, and one job must mean one thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, ScopedJoinHandle};

/// The result of each of the tasks `0..count`, in that order. The caller is one of the `threads`.
pub fn map<T: Send>(count: usize, threads: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(numbers.take_while(|&it| it < count).map(|number| (number, task(number))))
    };
    let mut results = std::thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let spawn = |_| Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..threads.min(count)).map_while(spawn));
        let mut results = work();
        results.extend(others.into_iter().flat_map(finish));
        results
    });
    results.sort_unstable_by_key(|&(number, _)| number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Both results. With more than one of `threads`, the two tasks run side by side.
pub fn join<A: Send, B>(
    threads: usize,
    first: impl Fn() -> A + Sync,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let other = (threads > 1).then(|| Builder::new().spawn_scoped(scope, &first).ok());
        let own = second();
        (other.flatten().map_or_else(&first, finish), own)
    })
}

fn finish<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
