//! One address space's mappings through time. There is no unmap record: a later mapping hides
//! whatever it overlaps.

use std::ops::Range;
use std::sync::OnceLock;

use skidless_binary::{Layers, Position};

use crate::{BinaryId, Moment};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub binary: BinaryId,
    /// Other processes that map the same thing see this one's writes.
    pub is_shared: bool,
    /// The position in the binary of `start`.
    pub(super) first_position: u64,
    pub(super) since: Moment,
    /// The id of its space's view from then on.
    pub(super) view: u32,
    /// Hides what was there, and maps nothing.
    pub(super) is_gap: bool,
}

impl Mapping {
    #[inline]
    pub fn position_of(&self, address: u64) -> Position {
        Position(address.wrapping_sub(self.start).wrapping_add(self.first_position))
    }
}

/// A space with only its first `count` mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub space: u32,
    pub count: u32,
}

pub(super) struct Space {
    /// What lies under this space's own mappings. A fork copies nothing.
    pub parent: Option<Version>,
    pub began_with_exec: bool,
    /// Oldest first.
    mappings: Vec<Mapping>,
    /// The id of its view before the first mapping.
    pub first_view: u32,
    /// Indexes of the mappings that are a file's code.
    file_code: Vec<u32>,
    /// Indexes of the first so many mappings. It is built on the first look-up after it was dropped.
    layers: OnceLock<(usize, Layers<u32>)>,
}

impl Space {
    pub fn new(parent: Option<Version>, began_with_exec: bool, first_view: u32) -> Self {
        let (mappings, file_code, layers) = Default::default();
        Self { parent, began_with_exec, mappings, first_view, file_code, layers }
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    pub fn push(&mut self, mapping: Mapping) {
        // A live profile alternates between changes and look-ups, so a few may stay out of the index.
        if self.layers.get().is_some_and(|it| self.mappings.len() - it.0 > 4 * it.0.isqrt()) {
            self.layers.take();
        }
        self.mappings.push(mapping);
    }

    pub fn mark_newest_as_file_code(&mut self) {
        self.file_code.push(self.mappings.len() as u32 - 1);
    }

    /// Oldest first, whether or not later mappings hide them.
    pub fn file_code(&self) -> impl Iterator<Item = &Mapping> + Clone {
        self.file_code.iter().map(|&index| &self.mappings[index as usize])
    }

    /// The newest of the first `count` mappings that holds `address`. Narrows `valid` to addresses
    /// with the same answer.
    pub fn newest_at(&self, address: u64, count: u32, valid: &mut Range<u64>) -> Option<&Mapping> {
        if count == 0 {
            return None;
        }
        let ranges = self.mappings.iter().map(|mapping| mapping.start..mapping.end);
        let (indexed, layers) =
            self.layers.get_or_init(|| (self.mappings.len(), ranges.zip(0..).collect()));
        for mapping in self.mappings.get(*indexed..count as usize).unwrap_or_default().iter().rev()
        {
            if (mapping.start..mapping.end).contains(&address) {
                *valid = valid.start.max(mapping.start)..valid.end.min(mapping.end);
                return Some(mapping);
            } else if mapping.start > address {
                valid.end = valid.end.min(mapping.start);
            } else {
                valid.start = valid.start.max(mapping.end);
            }
        }
        let alike = layers.stretch_around(address);
        *valid = valid.start.max(alike.start)..valid.end.min(alike.end);
        layers.topmost_of(address, |&index| index < count).map(|&it| &self.mappings[it as usize])
    }
}
