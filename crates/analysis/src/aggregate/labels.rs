//! From keys that identify code to keys that are equal when their labels are.

use foldhash::HashMap;
use skidless_engine::{Apart, Field, Key, Profile, Value};

/// One function in two builds of a program has two keys and one label. Labels depend on what the
/// scan has met, so this is for use after it.
pub struct Labels<'p> {
    profile: &'p Profile,
    by_column: Vec<Apart>,
    known: HashMap<(Key, Apart), Key>,
}

impl<'p> Labels<'p> {
    /// For a table with these columns.
    pub fn new(profile: &'p Profile, columns: &[Field]) -> Self {
        let by_column = columns.iter().map(|field| field.apart_among(columns)).collect();
        Self { profile, by_column, known: HashMap::default() }
    }

    #[inline]
    pub fn of(&mut self, column: usize, key: Key) -> Key {
        self.apart(key, self.by_column[column])
    }

    pub fn apart(&mut self, key: Key, apart: Apart) -> Key {
        if !key.needs_label() {
            return key;
        }
        *self.known.entry((key, apart)).or_insert_with(|| match self.profile.label(key, apart) {
            Value::Text(label) => Key::Text(self.profile.texts.intern(&*label)),
            _ => Key::Absent,
        })
    }
}
