//! Packing keys into plain words. A row's *shape* is its keys without their numbers, so there are
//! only as many shapes as combinations of names, however many addresses occur.

use std::sync::{Mutex, PoisonError};

use skidless_binary::{ElfAddress, Position};
use skidless_engine::{EventId, Key, Profile};

use crate::groups::Groups;
use crate::table::Names;

/// Takes the number out of a key that has one.
#[inline]
fn split(key: Key) -> (Key, Option<u64>) {
    match key {
        Key::Unsigned(number) => (Key::Unsigned(0), Some(number)),
        Key::Signed(number) => (Key::Signed(0), Some(number.abs_diff(i64::MIN))),
        Key::Address(address) => (Key::Address(0), Some(address)),
        Key::Unmapped(address) | Key::Unnamed(_, Position(address)) => {
            (Key::Unmapped(0), Some(address))
        }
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
        Key::Variable(binary, _) => Key::Variable(binary, ElfAddress(number())),
        name => name,
    }
}

/// Every worker's shapes. Each begins with its event.
#[derive(Default)]
pub(super) struct Shapes(Mutex<Groups<Key, ()>>);

pub(super) struct Shape {
    pub event: EventId,
    pub keys: Vec<Key>,
}

impl Shapes {
    /// The shapes in an order that depends only on how they read, and the place in it of each number.
    pub fn into_sorted(self, profile: &Profile) -> (Vec<Shape>, Vec<u64>) {
        let shapes = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut order: Vec<u32> = (0..shapes.len() as u32).collect();
        let spell = |&key: &Key| (split(key).1.is_none().then(|| profile.show(key)), key);
        order.sort_by_cached_key(|&number| Vec::from_iter(shapes.keys(number).iter().map(spell)));
        let mut places = vec![0; order.len()];
        (0..).zip(&order).for_each(|(place, &number)| places[number as usize] = place);
        let shape = |number| match shapes.keys(number) {
            [Key::Task(event, _), keys @ ..] => Shape { event: EventId(*event), keys: keys.into() },
            _ => unreachable!("a shape begins with its event"),
        };
        (order.into_iter().map(shape).collect(), places)
    }
}

/// One worker's way to the shared numbers of shapes.
pub(super) struct Packer<'a> {
    shared: &'a Shapes,
    known: Groups<Key, Option<u32>>,
    names: Names<'a>,
    shape: Vec<Key>,
}

impl<'a> Packer<'a> {
    pub fn new(shared: &'a Shapes, profile: &'a Profile) -> Self {
        Self { shared, known: Groups::default(), names: Names::new(profile), shape: Vec::new() }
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
            let by_name =
                |&key: &Key| if split(key).1.is_some() { key } else { self.names.of(key) };
            let named: Vec<Key> = self.shape.iter().map(by_name).collect();
            self.shared.0.lock().unwrap_or_else(PoisonError::into_inner).number(&named)
        });
        words[0] = (*number).into();
    }
}
