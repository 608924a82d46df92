//! Spreading independent tasks over threads. rayon would keep a pool for this one use.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::Builder;

/// The result of each of the tasks `0..count`, in that order. The caller is one of the `threads`.
pub(crate) fn map<T: Send>(
    count: usize,
    threads: usize,
    task: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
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
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(number, _)| number);
    results.into_iter().map(|(_, result)| result).collect()
}
