//! The keys of recent accesses. One instruction often touches the same data again, and reading
//! nine fields for that takes longer than everything else.

use skidless_engine::memory::Access;
use skidless_engine::{EventId, Field, Frame, Resolver, Sample, Scope};
use skidless_perfdata::Misc;

const SLOTS: usize = 1 << 11;

/// All that the fields of a place depend on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    event: EventId,
    address_space: u64,
    frame: Option<Frame>,
    /// It says whether the sample is exact, and so which instruction caused it.
    misc: Misc,
    access: Access,
    /// An address may be reused, so its allocation site is part of the place.
    allocation: Option<u64>,
}

pub(super) struct Repeats {
    /// Empty if a field depends on more than the place.
    slots: Vec<(Option<Place>, Vec<u64>)>,
    unshared: Vec<u64>,
    reads_frame: bool,
}

impl Repeats {
    pub fn new(keys: &[Field]) -> Self {
        let slots = if keys.iter().all(Field::is_of_place) { SLOTS } else { 0 };
        let reads_frame = keys.iter().any(|key| key.scope() == Scope::Frame);
        Self { slots: vec![(None, Vec::new()); slots], unshared: Vec::new(), reads_frame }
    }

    /// The words of the sample's keys. `pack` is called unless they are remembered.
    #[inline]
    pub fn words<'p>(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'p>,
        pack: impl FnOnce(&mut Resolver<'p>, &mut Vec<u64>),
    ) -> &mut Vec<u64> {
        if self.slots.is_empty() {
            pack(resolver, &mut self.unshared);
            return &mut self.unshared;
        }
        let address = sample.ip().unwrap_or(0);
        let place = Place {
            event: sample.event,
            address_space: resolver.address_space(sample),
            // Asking for the frame counts the sample for the findings about its binary.
            frame: match self.reads_frame {
                true => resolver.frame(sample),
                false => Some(Frame { address, site: None }),
            },
            misc: sample.misc(),
            access: Access { latency: None, ..*resolver.access(sample) },
            allocation: sample.word(skidless_perfdata::Part::Transaction),
        };
        let words = [address, place.access.address.unwrap_or(0)];
        let mixed = words.into_iter().chain(place.access.source.map(|it| it.0)).fold(0, mix);
        let (known, words) = &mut self.slots[(mixed >> (64 - SLOTS.ilog2())) as usize];
        if *known != Some(place) {
            *known = Some(place);
            pack(resolver, words);
        }
        words
    }
}

fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
