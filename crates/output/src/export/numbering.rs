//! The tables of formats that refer to things by their index.

use std::hash::Hash;

use foldhash::HashMap;

/// Distinct items, in the order in which they came.
pub(super) struct Numbering<T> {
    pub items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: HashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn number(&mut self, item: impl Into<T>) -> usize {
        *self.numbers.entry(item.into()).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }

    /// One value for each item.
    pub fn column<U>(&self, value: impl FnMut(&T) -> U) -> Vec<U> {
        self.items.iter().map(value).collect()
    }
}
