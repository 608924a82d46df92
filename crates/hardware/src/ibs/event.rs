//! Pseudo events: finding them, and evaluating all of them at once.

use core::fmt;

use super::catalogue::CATALOGUE;
use super::cpu::{Caps, Cpu, Traits};
use super::facts::{FACT_BITS, Facts, IS_OP};
use super::{Sample, Unit};

/// What a pseudo event takes from each sample that matches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// One.
    Count,
    /// A number of cycles, to be added up.
    Sum,
    /// An address, which is not to be added up.
    Address,
}

/// A pseudo event: a named filter over the samples of one unit.
/// It displays as in `ibs_op:LOAD`.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub(super) index: u8,
    pub(super) number: Option<u16>,
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    /// A sample matches if it has all of these.
    pub(super) facts: Facts,
    pub(super) needs: Traits,
    pub(super) measure: Measure,
    pub(super) value: fn(&Sample) -> Option<u64>,
}

impl Event {
    /// The catalogue: fetch events, then op events.
    pub fn all() -> &'static [Event] {
        &CATALOGUE
    }

    /// Finds an event, in any case, by the name that it displays as, by OProfile's name or by its
    /// number in hexadecimal.
    ///
    /// ```
    /// use skidless_hardware::ibs::Event;
    ///
    /// for name in ["ibs_op:LOAD", "IBS_OP_LOAD", "F201", "0xf201", "ibs_op:0xf201"] {
    ///     assert_eq!(Event::find(name).unwrap().to_string(), "ibs_op:LOAD");
    /// }
    /// assert!(Event::find("ibs_fetch:LOAD").is_none());
    /// ```
    pub fn find(text: &str) -> Option<&'static Event> {
        Self::all().iter().find(|event| {
            let qualified = without_prefix(text, event.unit().name());
            match qualified.and_then(|rest| rest.strip_prefix([':', '_'])) {
                Some(rest) => rest.eq_ignore_ascii_case(event.name) || event.is_numbered(rest),
                None => event.is_numbered(text),
            }
        })
    }

    fn is_numbered(&self, text: &str) -> bool {
        let number = u16::from_str_radix(without_prefix(text, "0x").unwrap_or(text), 16);
        number.is_ok_and(|number| self.number == Some(number))
    }

    /// Its place in [`all`](Self::all), which may change between versions of this crate.
    #[inline]
    pub fn index(&self) -> usize {
        self.index.into()
    }

    /// AMD's number for it, from `0xF000` to `0xF24C`. Events newer than that list have none.
    pub fn number(&self) -> Option<u16> {
        self.number
    }

    /// Its name within its unit, such as `LOAD`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it counts, in a few words.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// The unit whose samples it filters.
    pub fn unit(&self) -> Unit {
        if self.facts & IS_OP != 0 { Unit::Op } else { Unit::Fetch }
    }

    /// What it takes from a matching sample.
    #[inline]
    pub fn measure(&self) -> Measure {
        self.measure
    }

    /// Whether this CPU can report it. If not, it never matches, which does not mean zero.
    pub fn is_available(&self, cpu: Cpu, caps: Caps) -> bool {
        cpu.traits(caps, self.unit()) & self.needs == self.needs
    }

    /// Its [`measure`](Self::measure) in `sample`, or `None` if the sample does not match.
    /// For several events, [`Sample::events`] and [`value`](Self::value) are faster.
    #[inline]
    pub fn evaluate(&self, sample: &Sample) -> Option<u64> {
        (sample.facts() & self.facts == self.facts).then(|| self.value(sample))
    }

    /// Its [`measure`](Self::measure) in a sample that is known to match.
    #[inline]
    pub fn value(&self, sample: &Sample) -> u64 {
        match self.measure {
            Measure::Count => 1,
            _ => (self.value)(sample).unwrap_or(0),
        }
    }
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Event {}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.unit().name(), self.name)
    }
}

/// A set of pseudo events. Collect one from events, and intersect two with `&`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EventSet(u128);

impl EventSet {
    /// Whether `event` is in the set.
    #[inline]
    pub fn contains(self, event: &Event) -> bool {
        (self.0 >> event.index) & 1 != 0
    }

    /// The set with a bit for each [`Event::index`].
    #[inline]
    pub fn bits(self) -> u128 {
        self.0
    }

    /// The events, in the catalogue's order.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'static Event> {
        let mut left = self.0;
        core::iter::from_fn(move || {
            let event = CATALOGUE.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(event)
        })
    }
}

impl<'a> FromIterator<&'a Event> for EventSet {
    fn from_iter<I: IntoIterator<Item = &'a Event>>(events: I) -> Self {
        Self(events.into_iter().fold(0, |set, event| set | 1 << event.index))
    }
}

impl core::ops::BitAnd for EventSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

const GROUP_BITS: usize = 5;
const GROUPS: usize = (FACT_BITS as usize).div_ceil(GROUP_BITS);
const GROUP_VALUES: usize = 1 << GROUP_BITS;

/// For each group of facts and each value of it, the events that the value does not rule out.
/// So the whole catalogue costs one look-up a group.
static SURVIVORS: [[u128; GROUP_VALUES]; GROUPS] = {
    let mut table = [[0; GROUP_VALUES]; GROUPS];
    let mut cell = 0;
    while cell < GROUPS * GROUP_VALUES {
        let (group, value) = (cell / GROUP_VALUES, cell % GROUP_VALUES);
        let mut index = 0;
        while index < CATALOGUE.len() {
            if group_of(CATALOGUE[index].facts, group) & !value == 0 {
                table[group][value] |= 1 << index;
            }
            index += 1;
        }
        cell += 1;
    }
    table
};

const fn group_of(facts: Facts, group: usize) -> usize {
    (facts >> (group * GROUP_BITS)) as usize % GROUP_VALUES
}

impl Sample {
    /// Every pseudo event that the sample matches, for little more than the cost of one.
    pub fn events(&self) -> EventSet {
        let facts = self.facts();
        let survivors = (0..GROUPS).map(|group| SURVIVORS[group][group_of(facts, group)]);
        EventSet(survivors.fold(u128::MAX, |all, some| all & some))
    }
}
