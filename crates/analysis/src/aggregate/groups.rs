//! A hash table from slices of keys to measures, for more groups than the caches hold.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::ops::AddAssign;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Groups are numbered in the order in which they were first seen. All keys share one allocation.
pub struct Groups<K, M> {
    keys: Vec<K>,
    /// Where each group's keys begin, and then where the last one's end.
    bounds: Vec<usize>,
    measures: Vec<M>,
    /// Each number with the top of its hash, so that growing reads no keys.
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl<K, M> Default for Groups<K, M> {
    fn default() -> Self {
        let (table, hasher) = (HashTable::new(), RandomState::default());
        Self { keys: Vec::new(), bounds: vec![0], measures: Vec::new(), table, hasher }
    }
}

/// The table takes its tags from a hash's top bits and its places from the bottom ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash.rotate_left(7))
}

impl<K: Copy + Eq + Hash, M: Default> Groups<K, M> {
    #[inline]
    fn hash(&self, keys: &[K]) -> u32 {
        (self.hasher.hash_one(keys) >> 32) as u32
    }

    /// The number of the group with these keys, which is added if it is new.
    #[inline]
    pub fn number(&mut self, keys: &[K]) -> u32 {
        self.number_by_hash(keys, self.hash(keys))
    }

    #[inline]
    fn number_by_hash(&mut self, keys: &[K], hash: u32) -> u32 {
        let is_same = |&(number, other): &(u32, u32)| other == hash && self.keys(number) == keys;
        match self.table.find(widen(hash), is_same) {
            Some(&(number, _)) => number,
            None => self.insert(keys, hash),
        }
    }

    /// Numbers many groups. Each step is taken for all of them, so that their cache misses overlap.
    pub(crate) fn number_all<'k>(&mut self, all: impl Iterator<Item = &'k [K]> + Clone) -> Vec<u32>
    where
        K: 'k,
    {
        let hashes = Vec::from_iter(all.clone().map(|keys| self.hash(keys)));
        let likely =
            |&hash: &u32| Some(self.table.find(widen(hash), |it| it.1 == hash)?.0 as usize);
        let numbers = Vec::from_iter(hashes.iter().filter_map(likely));
        let starts = Vec::from_iter(numbers.iter().map(|&number| self.bounds[number]));
        starts.iter().for_each(|&start| _ = black_box(self.keys.get(start).copied()));
        all.zip(hashes).map(|(keys, hash)| self.number_by_hash(keys, hash)).collect()
    }

    fn insert(&mut self, keys: &[K], hash: u32) -> u32 {
        let number = self.measures.len() as u32;
        self.keys.extend_from_slice(keys);
        self.bounds.push(self.keys.len());
        self.measures.push(M::default());
        self.table.insert_unique(widen(hash), (number, hash), |&(_, hash)| widen(hash));
        number
    }

    #[inline]
    pub fn entry(&mut self, keys: &[K]) -> &mut M {
        let number = self.number(keys);
        self.measure_mut(number)
    }
}

impl<K, M> Groups<K, M> {
    pub(crate) fn len(&self) -> usize {
        self.measures.len()
    }

    #[inline]
    pub fn keys(&self, number: u32) -> &[K] {
        &self.keys[self.bounds[number as usize]..self.bounds[number as usize + 1]]
    }

    #[inline]
    pub(crate) fn measure_mut(&mut self, number: u32) -> &mut M {
        &mut self.measures[number as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[K], &M)> + Clone {
        self.bounds.windows(2).map(|bounds| &self.keys[bounds[0]..bounds[1]]).zip(&self.measures)
    }
}

/// Sums by key, for more keys than the processor's caches hold. Additions wait and are looked up
/// together, so that their cache misses overlap: ten times cheaper than one after the other.
pub(crate) struct Batched<K, M> {
    sums: HashMap<K, M>,
    waiting: Vec<(K, M)>,
}

const BATCH: usize = 256;

impl<K, M> Default for Batched<K, M> {
    fn default() -> Self {
        Self { sums: HashMap::default(), waiting: Vec::with_capacity(BATCH) }
    }
}

impl<K: Eq + Hash, M: AddAssign> Batched<K, M> {
    #[inline]
    pub fn add(&mut self, key: K, amount: M) {
        self.waiting.push((key, amount));
        if self.waiting.len() == BATCH {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        // Reads alone first, since a load may wait for the address of an earlier store.
        black_box(self.waiting.iter().filter(|(key, _)| self.sums.contains_key(key)).count());
        for (key, amount) in self.waiting.drain(..) {
            match self.sums.get_mut(&key) {
                Some(sum) => *sum += amount,
                None => _ = self.sums.insert(key, amount),
            }
        }
    }

    /// In no order.
    pub fn into_sums(mut self) -> Vec<(K, M)> {
        self.flush();
        self.sums.into_iter().collect()
    }
}
