//! What a worker has just worked out about data, since several fields of a key ask for the same.

use super::Access;
use crate::resolver::slot;
use crate::{BinaryId, Key, Moment, Resolver, Sample};

const PLACES: usize = 1024;

#[derive(Clone, Copy)]
struct Place {
    /// The address space, the instruction and the data's address.
    question: [u64; 3],
    variable: Option<Key>,
    holder: Option<Option<BinaryId>>,
}

#[derive(Default)]
pub(crate) struct Recent {
    access: Option<(Moment, Access)>,
    /// Empty until it is needed.
    places: Vec<Place>,
}

impl Resolver<'_> {
    /// [`Sample::memory`], decoded once for each sample.
    #[inline]
    pub fn access(&mut self, sample: &Sample<'_>) -> &Access {
        let known = &mut self.data.access;
        known.take_if(|(at, _)| *at != sample.at);
        &known.get_or_insert_with(|| (sample.at, sample.memory())).1
    }

    #[inline]
    fn data_place(&mut self, sample: &Sample<'_>, address: u64) -> &mut Place {
        let question = [self.address_space(sample), sample.ip().unwrap_or(0), address];
        let unanswered = Place { question, variable: None, holder: None };
        if self.data.places.is_empty() {
            self.data.places = vec![unanswered; PLACES];
        }
        let place = &mut self.data.places[slot(question[1] as u32, address, PLACES)];
        if place.question != question {
            *place = unanswered;
        }
        place
    }

    /// The binary or the anonymous memory that holds an address. `.bss` counts for its binary.
    pub fn holder(&mut self, sample: &Sample<'_>, address: u64) -> Option<BinaryId> {
        self.data_place(sample, address).holder.unwrap_or_else(|| {
            let holder = self.find_holder(sample, address);
            *self.data_place(sample, address).holder.insert(holder)
        })
    }

    /// The static variable at an address, or else the address.
    pub fn variable(&mut self, sample: &Sample<'_>, address: u64) -> Key {
        self.data_place(sample, address).variable.unwrap_or_else(|| {
            let variable = self.find_variable(sample, address);
            *self.data_place(sample, address).variable.insert(variable)
        })
    }
}
