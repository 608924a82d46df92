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
    /// Indexes into `mappings`. It is built on the first look-up after a change.
    layers: OnceLock<Layers<u32>>,
}

impl Space {
    pub fn new(parent: Option<Version>, began_with_exec: bool, first_view: u32) -> Self {
        Self { parent, began_with_exec, mappings: Vec::new(), first_view, layers: OnceLock::new() }
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    pub fn push(&mut self, mapping: Mapping) {
        self.layers.take();
        self.mappings.push(mapping);
    }

    /// The newest of the first `count` mappings that holds `address`. Narrows `valid` to addresses
    /// with the same answer.
    pub fn newest_at(&self, address: u64, count: u32, valid: &mut Range<u64>) -> Option<&Mapping> {
        if count == 0 {
            return None;
        }
        let ranges = self.mappings.iter().map(|mapping| mapping.start..mapping.end);
        let layers = self.layers.get_or_init(|| ranges.zip(0..).collect());
        let alike = layers.stretch_around(address);
        *valid = valid.start.max(alike.start)..valid.end.min(alike.end);
        layers.topmost_of(address, |&index| index < count).map(|&it| &self.mappings[it as usize])
    }
}
