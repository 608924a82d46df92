//! Packing keys into plain words. A row's *shape* is its keys without their numbers, so there are
//! only as many shapes as combinations of names, however many addresses occur.

use std::sync::{Mutex, PoisonError};

use skidless_binary::{ElfAddress, Position};
use skidless_engine::{EventId, Field, Key, Profile};

use crate::aggregate::tree::alphabetical;
use crate::aggregate::{Groups, Labels};

/// Takes the number out of a key that has one.
#[inline]
fn split(key: Key) -> (Key, Option<u64>) {
    match key {
        Key::Unsigned(number) => (Key::Unsigned(0), Some(number)),
        Key::Signed(number) => (Key::Signed(0), Some(number.abs_diff(i64::MIN))),
        Key::Address(address) => (Key::Address(0), Some(address)),
        Key::Unmapped(address) => (Key::Unmapped(0), Some(address)),
        Key::Position(binary, at) => (Key::Position(binary, Position(0)), Some(at.0)),
        Key::Variable(binary, at) => (Key::Variable(binary, ElfAddress(0)), Some(at.0)),
        name => (name, None),
    }
}

/// Puts back what [`split`] took.
pub(super) fn join(blank: Key, numbers: &mut impl Iterator<Item = u64>) -> Key {
    let mut number = || numbers.next().unwrap_or_default();
    match blank {
        Key::Unsigned(_) => Key::Unsigned(number()),
        Key::Signed(_) => Key::Signed(i64::MIN.wrapping_add_unsigned(number())),
        Key::Address(_) => Key::Address(number()),
        Key::Unmapped(_) => Key::Unmapped(number()),
        Key::Position(binary, _) => Key::Position(binary, Position(number())),
        Key::Variable(binary, _) => Key::Variable(binary, ElfAddress(number())),
        name => name,
    }
}

/// Every worker's shapes. Each begins with its event.
#[derive(Default)]
pub(super) struct Shapes(Mutex<Groups<Key, ()>>);

#[derive(Clone)]
pub(super) struct Shape {
    pub event: EventId,
    pub keys: Vec<Key>,
}

impl Shapes {
    /// The distinct shapes under their labels, in an order that depends only on how they read, and
    /// the place among them of each number.
    pub fn into_sorted(self, profile: &Profile, columns: &[Field]) -> (Vec<Shape>, Vec<u32>) {
        let mut labels = Labels::new(profile, columns);
        let mut label =
            |(column, &key)| if split(key).1.is_some() { key } else { labels.of(column, key) };
        let shapes = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let shapes = Vec::from_iter(shapes.iter().map(|(keys, ())| match keys {
            [Key::Task(event, _), keys @ ..] => Shape {
                event: EventId(*event),
                keys: keys.iter().enumerate().map(&mut label).collect(),
            },
            _ => unreachable!("a shape begins with its event"),
        }));
        let spell = |&key: &Key| (split(key).1.is_none().then(|| profile.show(key)), key);
        alphabetical(&shapes, |shape| (shape.event, Vec::from_iter(shape.keys.iter().map(spell))))
    }
}

/// One worker's way to the shared numbers of shapes.
pub(super) struct Packer<'a> {
    shared: &'a Shapes,
    known: Groups<Key, Option<u32>>,
    shape: Vec<Key>,
}

impl<'a> Packer<'a> {
    pub fn new(shared: &'a Shapes) -> Self {
        Self { shared, known: Groups::default(), shape: Vec::new() }
    }

    /// Replaces `words` by the shape's number and then the keys' own numbers.
    #[inline]
    pub fn pack(&mut self, event: EventId, keys: impl Iterator<Item = Key>, words: &mut Vec<u64>) {
        self.shape.clear();
        self.shape.push(Key::Task(event.0, 0));
        words.clear();
        words.push(0);
        for (blank, number) in keys.map(split) {
            self.shape.push(blank);
            words.extend(number);
        }
        let number = self.known.entry(&self.shape).get_or_insert_with(|| {
            self.shared.0.lock().unwrap_or_else(PoisonError::into_inner).number(&self.shape)
        });
        words[0] = (*number).into();
    }
}
