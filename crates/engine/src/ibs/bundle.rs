//! All the pseudo events that a sample matches, as one key. A fold that groups by it does one
//! look-up for a sample, however many events are asked for, and expands its groups at the end.

use std::ops::AddAssign;

use skidless_hardware::ibs::{self, EventSet, Measure, Unit};

use crate::{EventId, Profile, Rule, Weight};

/// How many events of one unit sum a latency, at most.
const MOST_SUMS: usize = 5;

/// Some of the catalogue's events over one recorded event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bundle {
    pub recorded: EventId,
    /// A bit for each event, from the first of its unit.
    pub members: u64,
}

/// The weight of a bundle's samples in each of its events.
#[derive(Clone, Copy, Default)]
pub struct BundleWeight {
    counted: Weight,
    /// Period times latency, in the order of [`Bundler::sums`].
    sums: [u64; MOST_SUMS],
}

impl AddAssign for BundleWeight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.counted += other.counted;
        self.sums = std::array::from_fn(|index| self.sums[index].saturating_add(other.sums[index]));
    }
}

/// The catalogue's events that are derived from one recorded event.
pub struct Bundler {
    recorded: EventId,
    /// The index in the catalogue of the unit's first event.
    first: usize,
    /// By a member's bit: the event, and its place in `sums` if it has one.
    members: [(EventId, Option<usize>); u64::BITS as usize],
    sums: Vec<&'static ibs::Event>,
    wanted: EventSet,
}

fn of_unit(unit: Unit) -> impl Iterator<Item = &'static ibs::Event> {
    ibs::Event::all().iter().filter(move |event| event.unit() == unit)
}

impl Bundler {
    /// `None` if no event is wanted.
    pub fn new(
        profile: &Profile,
        recorded: EventId,
        is_wanted: impl Fn(EventId) -> bool,
    ) -> Option<Self> {
        let events = Vec::from_iter(profile.derived_events().filter_map(|derived| match derived {
            (id, base, Rule::Catalogue(event)) if base == recorded => Some((id, *event)),
            _ => None,
        }));
        let wanted = events.iter().filter(|(id, _)| is_wanted(*id)).map(|&(_, event)| event);
        let first = of_unit(wanted.clone().next()?.unit()).next()?.index();
        let (mut members, mut sums) = ([(recorded, None); u64::BITS as usize], Vec::new());
        for &(id, event) in &events {
            let slot = (event.measure() == Measure::Sum).then_some(sums.len());
            sums.extend(slot.map(|_| event));
            *members.get_mut(event.index().checked_sub(first)?)? = (id, slot);
        }
        Some(Self { recorded, first, members, sums, wanted: wanted.collect() })
    }

    /// `None` if the sample matches no event.
    #[inline]
    pub(crate) fn bundle(
        &self,
        sample: &ibs::Sample,
        counted: Weight,
    ) -> Option<(Bundle, BundleWeight)> {
        let members = ((sample.events() & self.wanted).bits() >> self.first) as u64;
        let mut sums = [0; MOST_SUMS];
        for (sum, event) in sums.iter_mut().zip(&self.sums) {
            *sum = counted.period.saturating_mul(event.value(sample));
        }
        let bundle = Bundle { recorded: self.recorded, members };
        (members != 0).then_some((bundle, BundleWeight { counted, sums }))
    }

    /// Each event in a bundle with these members, with its weight.
    pub fn expand(
        &self,
        mut members: u64,
        weight: BundleWeight,
    ) -> impl Iterator<Item = (EventId, Weight)> {
        std::iter::from_fn(move || {
            let &(event, slot) = self.members.get(members.trailing_zeros() as usize)?;
            members &= members - 1;
            let period = slot.map_or(weight.counted.period, |slot| weight.sums[slot]);
            Some((event, Weight { period, ..weight.counted }))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_of_the_catalogue_fits_a_bundle() {
        for unit in [Unit::Op, Unit::Fetch] {
            let indices = Vec::from_iter(of_unit(unit).map(ibs::Event::index));
            assert!(indices[indices.len() - 1] - indices[0] < u64::BITS as usize);
            assert!(of_unit(unit).filter(|it| it.measure() == Measure::Sum).count() <= MOST_SUMS);
        }
    }
}
