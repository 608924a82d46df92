//! Reading a ring's words. They come from another process's memory, so they may be anything.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::protocol::{End, HASHED, tag};

/// This bounds the memory for a program whose stacks are ever new. Later ones have no site.
const MOST_STACKS: usize = 1 << 20;

/// What one pass has read from a ring.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub ring: usize,
    pub pid: i32,
    /// The words were written within this time.
    pub time: Range<u64>,
    pub words: Vec<u64>,
}

/// Whose code a return address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    User,
    /// The language's own means of allocating, such as `operator new` or a vector's growth.
    Runtime,
    Library,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stack {
    /// Return addresses, innermost first. There is at least one.
    pub frames: Arc<[u64]>,
    pub end: End,
}

pub(crate) enum Change {
    /// The site is zero if it is not known. A sampled allocation has a period and a stack.
    Allocate {
        size: u64,
        site: u64,
        sample: Option<Box<(u64, Stack)>>,
    },
    Free,
    Unmap {
        size: u64,
    },
    Remap {
        size: u64,
        to: u64,
        new_size: u64,
    },
}

pub(crate) struct Entry {
    /// The bounds of its time. They are equal if it has a time of its own.
    pub earliest: u64,
    pub latest: u64,
    pub tid: i32,
    pub address: u64,
    pub change: Change,
}

/// The entries of a ring that have yet to be replayed.
#[derive(Default)]
pub(crate) struct Log {
    pub entries: VecDeque<Entry>,
    /// How many allocations came before those.
    pub replayed: u64,
    /// How many entries have come since the last that has a time.
    untimed: usize,
    tid: i32,
    /// By the id of a stack.
    sites: HashMap<u64, u64>,
    code: HashMap<u64, Code>,
}

/// Tells whose code an address is in, for a thread at a time.
pub(crate) type Classify<'a> = &'a mut dyn FnMut(i32, u64, u64) -> Code;

impl Log {
    /// `None` if the words are damaged.
    pub fn read(&mut self, chunk: &Chunk, is_sampling: bool, classify: Classify<'_>) -> Option<()> {
        let (mut words, end) = (&chunk.words[..], chunk.time.end);
        let (mut earliest, mut is_timed) = (chunk.time.start, false);
        while let Some(&first) = words.split_off_first() {
            let payload = first & ((1 << tag::SHIFT) - 1);
            let mut take = |count: u64| words.split_off(..usize::try_from(count).ok()?);
            let change = match first >> tag::SHIFT {
                size @ ..tag::LARGE => {
                    Some(Change::Allocate { size, site: self.site(take(1)?[0]), sample: None })
                }
                tag::TIME => {
                    // The thread may have been preempted between reading the clock and publishing.
                    (earliest, is_timed) = (take(1)?[0].min(end), true);
                    // Some may be of an earlier pass, which ended after this time.
                    let untimed = std::mem::take(&mut self.untimed);
                    for entry in self.entries.iter_mut().rev().take(untimed) {
                        entry.earliest = entry.earliest.min(earliest);
                        entry.latest = entry.latest.min(earliest);
                    }
                    continue;
                }
                tag::THREAD => {
                    self.tid = payload as i32;
                    None
                }
                tag::STACK => {
                    let (id, frames) = (take(1)?[0], take(payload)?);
                    let mut first = |wanted| {
                        frames.iter().copied().find(|&it| self.code_at(it, end, classify) == wanted)
                    };
                    let site =
                        [Code::User, Code::Library, Code::Runtime].into_iter().find_map(&mut first);
                    self.sites
                        .extend(site.filter(|_| self.sites.len() < MOST_STACKS).map(|it| (id, it)));
                    None
                }
                tag::SAMPLED => {
                    let &[site, size, period, how, count] = take(5)? else { return None };
                    let stack = self.stack(take(count)?, how, end, classify);
                    let sample = stack.filter(|_| is_sampling && period > 0);
                    let sample = sample.map(|stack| Box::new((period, stack)));
                    Some(Change::Allocate { size, site: self.site(site), sample })
                }
                tag::FREE => Some(Change::Free),
                tag::UNMAP => Some(Change::Unmap { size: take(1)?[0] }),
                tag::REMAP => {
                    let &[size, to, new_size] = take(3)? else { return None };
                    Some(Change::Remap { size, to, new_size })
                }
                _ => return None,
            };
            if let Some(change) = change {
                let (latest, tid) = (if is_timed { earliest } else { end }, self.tid);
                self.entries.push_back(Entry { earliest, latest, tid, address: payload, change });
                self.untimed += usize::from(!is_timed);
            }
            is_timed = false;
        }
        Some(())
    }

    /// Takes note that the first `count` allocations of the ring were made by `time`. `None` if the log
    /// shows that they were not, which it can only for one that has a time or follows such a one.
    pub fn bound(&mut self, count: u64, time: u64) -> Option<()> {
        let mut length = 0;
        for _ in self.replayed..count {
            let is_allocation = |it: &Entry| matches!(it.change, Change::Allocate { .. });
            length += 1 + self.entries.range(length..).position(is_allocation)?;
            (self.entries[length - 1].earliest <= time).then_some(())?;
        }
        self.entries.range_mut(..length).for_each(|it| it.latest = it.latest.min(time));
        Some(())
    }

    /// Zero for a stack that the ring has not described.
    #[inline]
    pub fn site(&self, id: u64) -> u64 {
        match id {
            HASHED.. => self.sites.get(&id).map_or(0, |site| site & ((1 << tag::SHIFT) - 1)),
            _ => id & ((1 << tag::SHIFT) - 1),
        }
    }

    fn code_at(&mut self, address: u64, time: u64, classify: Classify<'_>) -> Code {
        *self.code.entry(address).or_insert_with(|| classify(self.tid, time, address))
    }

    /// It leaves out the runtime's frames, or each sample would be in `operator new`.
    fn stack(&mut self, all: &[u64], how: u64, time: u64, classify: Classify<'_>) -> Option<Stack> {
        let first = all.iter().position(|&it| self.code_at(it, time, classify) != Code::Runtime);
        let end = [End::Root, End::TooDeep].into_iter().find(|&end| end as u64 == how);
        let frames = all[first.unwrap_or(0)..].into();
        (!all.is_empty()).then_some(Stack { frames, end: end.unwrap_or(End::NoRule) })
    }
}
