//! Sorts any number of records in a fixed amount of memory. A record is a few words.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// 8 MiB.
const MOST_WORDS: usize = 1 << 20;
const READ_AT_ONCE: u64 = 16 << 10;

pub(super) struct Sorter {
    most_words: usize,
    /// Each record after its length.
    words: Vec<u64>,
    starts: Vec<u32>,
    file: Option<Arc<File>>,
    runs: Vec<Run>,
    /// Kept for the end, since a fold cannot fail.
    failure: Option<io::Error>,
}

impl Default for Sorter {
    fn default() -> Self {
        let (words, starts, runs) = Default::default();
        Self { most_words: MOST_WORDS, words, starts, file: None, runs, failure: None }
    }
}

/// The record that begins at `start`, if it is there whole.
fn record_at(words: &[u64], start: usize) -> Option<&[u64]> {
    words.get(start + 1..)?.get(..words[start] as usize)
}

impl Sorter {
    pub fn push(&mut self, parts: &[&[u64]]) {
        if self.words.len() >= self.most_words {
            let sorted = self.take_sorted();
            if self.failure.is_none() {
                self.failure = self.spill(&sorted).err();
            }
        }
        self.starts.push(self.words.len() as u32);
        self.words.push(parts.iter().map(|part| part.len() as u64).sum());
        parts.iter().for_each(|part| self.words.extend_from_slice(part));
    }

    fn take_sorted(&mut self) -> Vec<u64> {
        let with_length = |start: u32| {
            let words = &self.words[start as usize..];
            &words[..=words[0] as usize]
        };
        self.starts.sort_unstable_by_key(|&start| &with_length(start)[1..]);
        let mut sorted = Vec::with_capacity(self.words.len());
        self.starts.drain(..).for_each(|start| sorted.extend_from_slice(with_length(start)));
        self.words.clear();
        sorted
    }

    fn spill(&mut self, sorted: &[u64]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                none.insert(Arc::new(tempfile::tempfile_in(skidless_engine::temporary_folder())?))
            }
        };
        let mut out = BufWriter::with_capacity(256 << 10, &**file);
        let start = out.stream_position()?;
        sorted.iter().try_for_each(|word| out.write_all(&word.to_ne_bytes()))?;
        let unread = Some((Arc::clone(file), start..out.stream_position()?));
        self.runs.push(Run { words: Vec::new(), at: 0, unread });
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<Run>> {
        let last = Run { words: self.take_sorted(), at: 0, unread: None };
        self.runs.push(last);
        self.failure.map_or(Ok(self.runs), Err)
    }
}

/// Records in order.
pub(super) struct Run {
    words: Vec<u64>,
    at: usize,
    unread: Option<(Arc<File>, Range<u64>)>,
}

impl Run {
    fn first(&self) -> Option<&[u64]> {
        record_at(&self.words, self.at)
    }

    /// Whether there is a first record, once enough has been read.
    fn fill(&mut self) -> io::Result<bool> {
        while self.first().is_none() {
            let Some((file, range)) = self.unread.as_mut().filter(|it| !it.1.is_empty()) else {
                return Ok(false);
            };
            let mut bytes = vec![0; READ_AT_ONCE.min(range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            range.start += bytes.len() as u64;
            self.words.drain(..std::mem::take(&mut self.at));
            self.words.extend(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        }
        Ok(true)
    }
}

/// Reversed, so that a heap gives the least.
impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        other.first().cmp(&self.first())
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}

/// The records of several runs, in order.
pub(super) struct Merge(BinaryHeap<Run>);

impl Merge {
    pub fn new(runs: Vec<Run>) -> io::Result<Self> {
        let mut heap = BinaryHeap::new();
        for mut run in runs {
            if run.fill()? {
                heap.push(run);
            }
        }
        Ok(Self(heap))
    }

    pub fn first(&self) -> Option<&[u64]> {
        self.0.peek()?.first()
    }

    pub fn advance(&mut self) -> io::Result<()> {
        let Some(mut run) = self.0.peek_mut() else { return Ok(()) };
        run.at += 1 + run.words[run.at] as usize;
        if !run.fill()? {
            PeekMut::pop(run);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_sorting_in_memory_whatever_is_spilled() {
        let scrambled = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58;
        let record = |n: u64| Vec::from_iter((0..n % 5).map(|word| scrambled(n * 7 + word)));
        let mut records: Vec<Vec<u64>> = (0..5000).map(record).collect();
        let merges = [100, 5000, MOST_WORDS].map(|most_words| {
            let mut sorter = Sorter { most_words, ..Sorter::default() };
            records.iter().for_each(|record| sorter.push(&[record]));
            Merge::new(sorter.finish().unwrap()).unwrap()
        });
        records.sort();
        for mut merge in merges {
            for record in &records {
                assert_eq!(merge.first(), Some(&record[..]));
                merge.advance().unwrap();
            }
            assert_eq!(merge.first(), None);
        }
    }
}
