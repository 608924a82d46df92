//! Samples that read counters. Each member's period is its advance since the previous read.

use foldhash::HashMap;
use skidless_perfdata::{AttrFlags, Events, ReadFormat, Sample};

/// A counter's id, and its thread if each thread inherits a counter of its own under that id.
type CounterKey = (u64, Option<i32>);

pub(crate) type CounterValue = (CounterKey, u64);

#[derive(Default)]
pub(crate) struct Counters {
    current: HashMap<CounterKey, u64>,
    /// The value before the first read since this was last taken.
    starting: HashMap<CounterKey, u64>,
}

impl Counters {
    pub fn starting_at(values: &[CounterValue]) -> Self {
        Self { current: values.iter().copied().collect(), ..Self::default() }
    }

    pub fn take_starting_values(&mut self) -> Vec<CounterValue> {
        self.starting.drain().collect()
    }

    /// Gives `each` every event that the sample counts for, with the period.
    pub fn expand(
        &mut self,
        sample: &Sample<'_>,
        event: usize,
        events: &Events,
        mut each: impl FnMut(usize, Option<u64>),
    ) {
        let attr = sample.attr();
        let Some(counters) =
            sample.counters().filter(|_| attr.read_format.contains(ReadFormat::ID))
        else {
            return each(event, sample.period());
        };
        let thread = sample.task().filter(|_| attr.flags.contains(AttrFlags::INHERIT));
        for counter in counters.iter() {
            let Some((id, member)) = counter.id.and_then(|id| Some((id, events.with_id(id)?)))
            else {
                continue;
            };
            let key = (id, thread.map(|(_, tid)| tid));
            let previous = self.current.insert(key, counter.value).unwrap_or(0);
            self.starting.entry(key).or_insert(previous);
            // A value that fell belongs to a new counter, as when a thread id is used again.
            let advance = counter.value.checked_sub(previous).unwrap_or(counter.value);
            if advance != 0 {
                each(member, Some(advance));
            }
        }
    }
}
