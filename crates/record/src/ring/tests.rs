//! The reader against a model of the kernel's writer.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Acquire, Release};

use loom::cell::Cell;
use loom::sync::atomic::AtomicU64;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use skidless_perfdata::Records;

use super::reader::{Shared, read_backward, read_forward};

/// A record of `words` words, each of which shows that it belongs to record `number`.
fn record(number: u32, words: usize) -> Vec<u64> {
    let header = u64::from(number) | (8 * words as u64) << 48;
    (0..words as u64).map(|index| if index == 0 { header } else { header ^ index << 32 }).collect()
}

/// The numbers of the records in `bytes`, each checked to be intact.
fn numbers(bytes: &[u8]) -> Vec<u32> {
    let check = |read: skidless_perfdata::Record<'_>| {
        let written = record(read.kind().0, read.bytes().len() / 8);
        assert!(read.bytes().iter().copied().eq(written.into_iter().flat_map(u64::to_le_bytes)));
        read.kind().0
    };
    Records(bytes).map(check).collect()
}

fn slot(position: u64, words: usize) -> usize {
    (position / 8 % words as u64) as usize
}

/// loom fails the test if two threads touch a cell of `data` without an order between them.
struct Modelled {
    data: Vec<Cell<u64>>,
    head: AtomicU64,
    tail: AtomicU64,
    /// Replaces the ordering of the reader's load or store, to show that the model needs both.
    weakened: [Option<Ordering>; 2],
}

impl Shared for Modelled {
    fn size(&self) -> usize {
        8 * self.data.len()
    }

    fn load_head(&self, ordering: Ordering) -> u64 {
        self.head.load(self.weakened[0].unwrap_or(ordering))
    }

    fn store_tail(&self, tail: u64, ordering: Ordering) {
        self.tail.store(tail, self.weakened[1].unwrap_or(ordering));
    }

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        out.extend(
            self.data[range.start / 8..range.end / 8]
                .iter()
                .flat_map(|word| word.get().to_le_bytes()),
        );
    }
}

/// The writers of one CPU. An interrupt runs a whole inner write in the middle of an outer one.
struct Writers<'a> {
    ring: &'a Modelled,
    reserved: u64,
    depth: usize,
    /// The step at which each level is interrupted.
    interrupt_at: [usize; 2],
    attempts: u32,
    /// In the order of reservation.
    written: Vec<u32>,
}

impl Writers<'_> {
    fn step(&mut self, step: usize) {
        if self.interrupt_at.get(self.depth - 1) == Some(&step) {
            self.interrupt_at[self.depth - 1] = usize::MAX;
            self.write(2);
        }
    }

    fn write(&mut self, words: usize) {
        self.attempts += 1;
        let number = self.attempts;
        self.depth += 1;
        self.step(0);
        let start = self.reserved;
        // The kernel has a control dependency here, which loom cannot express.
        if start + 8 * words as u64 - self.ring.tail.load(Acquire) < self.ring.size() as u64 {
            self.reserved += 8 * words as u64;
            self.written.push(number);
            for (index, word) in record(number, words).into_iter().enumerate() {
                self.step(1 + index);
                self.ring.data[slot(start + 8 * index as u64, self.ring.data.len())].set(word);
            }
        }
        self.step(3);
        self.depth -= 1;
        if self.depth == 0 {
            self.ring.head.store(self.reserved, Release);
        }
    }
}

fn check_model(interrupt_at: [usize; 2], weakened: [Option<Ordering>; 2]) {
    loom::model(move || {
        let data = (0..8).map(|_| Cell::new(0)).collect();
        let ring =
            Rc::new(Modelled { data, head: AtomicU64::new(0), tail: AtomicU64::new(0), weakened });
        let shared = ring.clone();
        let reader = loom::thread::spawn(move || {
            let (mut tail, mut out) = (0, Vec::new());
            (0..2).for_each(|_| read_forward(&*shared, &mut tail, &mut out).unwrap());
            (tail, out)
        });
        let mut writers = Writers {
            ring: &ring,
            reserved: 0,
            depth: 0,
            interrupt_at,
            attempts: 0,
            written: Vec::new(),
        };
        // The last two fit only once the reader has made room, and the first of them wraps.
        [3, 3, 2].into_iter().for_each(|words| writers.write(words));
        let (mut tail, mut out) = reader.join().unwrap();
        read_forward(&*ring, &mut tail, &mut out).unwrap();
        assert_eq!(numbers(&out), writers.written);
    });
}

#[test]
fn every_interleaving_with_nested_writers_gives_each_record_once_and_whole() {
    (0..16).for_each(|steps| check_model([steps / 4, steps % 4], [None, None]));
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_catches_a_head_that_is_loaded_without_acquiring() {
    check_model([1, 1], [Some(Ordering::Relaxed), None]);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_catches_a_tail_that_is_stored_without_releasing() {
    check_model([1, 1], [None, Some(Ordering::Relaxed)]);
}

/// A ring whose writer never runs at the same time as its reader.
struct Still {
    data: Vec<u64>,
    head: u64,
}

const WORDS: usize = 64;

impl Still {
    fn put(&mut self, start: u64, record: Vec<u64>) {
        for (index, word) in record.into_iter().enumerate() {
            self.data[slot(start.wrapping_add(8 * index as u64), WORDS)] = word;
        }
    }
}

impl Shared for Still {
    fn size(&self) -> usize {
        8 * WORDS
    }

    fn load_head(&self, _: Ordering) -> u64 {
        self.head
    }

    fn store_tail(&self, _: u64, _: Ordering) {}

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        out.extend(
            self.data
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .skip(range.start)
                .take(range.len()),
        );
    }
}

fn bursts() -> impl Strategy<Value = Vec<Vec<usize>>> {
    prop::collection::vec(prop::collection::vec(1..WORDS / 3, 0..20), 1..8)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn bursts_survive_the_wrap_of_the_ring_and_of_its_counters(bursts in bursts(), below in 0..200u64) {
        let mut tail = 0u64.wrapping_sub(8 * below);
        let mut ring = Still { data: vec![0; WORDS], head: tail };
        for burst in bursts {
            let (mut written, mut out) = (Vec::new(), Vec::new());
            // Falling numbers stand for falling times: the order of the ring is what must be kept.
            for (number, words) in (0..100).rev().zip(burst) {
                if ring.head.wrapping_sub(tail) as usize / 8 + words < WORDS {
                    ring.put(ring.head, record(number, words));
                    ring.head = ring.head.wrapping_add(8 * words as u64);
                    written.push(number);
                }
            }
            read_forward(&ring, &mut tail, &mut out).unwrap();
            prop_assert_eq!(numbers(&out), written);
        }
    }

    #[test]
    fn a_backward_ring_gives_the_newest_whole_records_once(bursts in bursts()) {
        let (mut ring, mut previous) = (Still { data: vec![0; WORDS], head: 0 }, 0);
        for burst in bursts {
            for (number, &words) in (0..).zip(&burst) {
                ring.head = ring.head.wrapping_sub(8 * words as u64);
                ring.put(ring.head, record(number, words));
            }
            let survives = |&number: &u32| burst[number as usize..].iter().sum::<usize>() <= WORDS;
            let mut out = Vec::new();
            read_backward(&ring, &mut previous, &mut out).unwrap();
            prop_assert_eq!(numbers(&out), Vec::from_iter((0..burst.len() as u32).filter(survives)));
        }
    }
}

#[test]
fn an_impossible_head_is_refused() {
    for head in [8 * WORDS as u64 + 8, 12, u64::MAX - 7] {
        let (ring, mut out) = (Still { data: vec![8 << 48; WORDS], head }, Vec::new());
        assert!(read_forward(&ring, &mut 0, &mut out).is_err() && out.is_empty(), "{head}");
    }
    for head in [8, u64::MAX - 3] {
        let ring = Still { data: vec![8 << 48; WORDS], head };
        assert!(read_backward(&ring, &mut 0, &mut Vec::new()).is_err(), "{head}");
    }
}

#[test]
fn an_impossible_size_is_refused_and_the_records_before_it_are_kept() {
    for size in [0, 4, 12, 32] {
        for (start, read) in [
            (0, read_forward as fn(&_, &mut _, &mut _) -> _),
            (40u64.wrapping_neg(), read_backward),
        ] {
            let mut ring =
                Still { data: vec![0; WORDS], head: if start == 0 { 40 } else { start } };
            ring.put(start, [record(1, 2), vec![size << 48]].concat());
            let mut out = Vec::new();
            assert!(read(&ring, &mut 0, &mut out).is_err(), "{size}");
            assert_eq!(numbers(&out), [1]);
        }
    }
}
