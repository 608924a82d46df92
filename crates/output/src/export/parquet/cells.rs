//! A stretch of one leaf column, with nulls and lists as Parquet's levels.

use skidless_engine::Key;

pub struct Cells {
    /// Those that are present.
    pub values: Vec<Key>,
    pub definitions: Vec<i16>,
    /// Empty unless the column is in a list.
    pub repetitions: Vec<i16>,
    /// The level of a value that is present.
    defined: i16,
}

impl Cells {
    pub fn new(defined: i16) -> Self {
        Self { values: Vec::new(), definitions: Vec::new(), repetitions: Vec::new(), defined }
    }

    /// Leaves room for as many again.
    pub fn take(&mut self) -> Self {
        let fresh = Self {
            values: Vec::with_capacity(self.values.len()),
            definitions: Vec::with_capacity(self.definitions.len()),
            repetitions: Vec::with_capacity(self.repetitions.len()),
            defined: self.defined,
        };
        let mut taken = std::mem::replace(self, fresh);
        taken.values.shrink_to_fit();
        taken
    }

    #[inline]
    pub fn push(&mut self, key: Key) {
        let is_present = !matches!(key, Key::Absent);
        self.definitions.push(self.defined - i16::from(!is_present));
        if is_present {
            self.values.push(key);
        }
    }

    /// One row's list, which is null if there are no keys.
    #[inline]
    pub fn push_list(&mut self, keys: impl Iterator<Item = Key>) {
        let start = self.definitions.len();
        keys.for_each(|key| self.push(key));
        if self.definitions.len() == start {
            self.definitions.push(0);
        }
        self.repetitions.push(0);
        self.repetitions.resize(self.definitions.len(), 1);
    }
}
