//! The ids that a program in a container knows its threads by.

use foldhash::HashMap;

use crate::system::procfs::{status, threads_of};

/// How often the threads of a process are listed again for an id that is not known.
const NANOSECONDS_BETWEEN_LISTINGS: u64 = 200_000_000;

#[derive(Default)]
struct Inside {
    /// From the process's ids to ours.
    threads: HashMap<i32, i32>,
    next_listing: u64,
}

/// By process. `None` for one that shares our namespace.
#[derive(Default)]
pub(super) struct Namespaces(HashMap<i32, Option<Inside>>);

fn inner_id(tid: i32) -> Option<i32> {
    status(tid, "NSpid")?.split_whitespace().skip(1).last()?.parse().ok()
}

impl Namespaces {
    /// Our id of the thread that process `pid` calls `id`.
    pub fn outside(&mut self, pid: i32, id: i32, now: u64) -> Option<i32> {
        let process = self.0.entry(pid).or_insert_with(|| inner_id(pid).map(|_| Inside::default()));
        let Some(Inside { threads, next_listing }) = process else { return Some(id) };
        if !threads.contains_key(&id) && now >= *next_listing {
            let known = HashMap::from_iter(threads.drain().map(|(inner, tid)| (tid, inner)));
            let pair = |tid| Some((known.get(&tid).copied().or_else(|| inner_id(tid))?, tid));
            threads.extend(threads_of(pid).into_iter().filter_map(pair));
            *next_listing = now + NANOSECONDS_BETWEEN_LISTINGS;
        }
        threads.get(&id).copied()
    }

    pub fn forget(&mut self, pid: i32) {
        self.0.remove(&pid);
    }
}
