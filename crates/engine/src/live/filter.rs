//! Filtering samples as they are recorded.

use foldhash::HashMap;
use skidless_perfdata::{
    Event, Features, LARGEST_RECORD, Misc, Note, Part, SampleType, SideBand, Trailer, encode_note,
};

use crate::filter::{Counter, Filter, accumulated_warning};
use crate::ibs::Decoder;
use crate::{Field, Sample, Weight};

/// What `record --where` was asked for.
#[derive(Clone, Debug)]
pub struct FilterRequest {
    pub filter: Filter,
    pub accumulate: bool,
}

impl FilterRequest {
    /// A field that takes threads' names, mappings or symbols.
    pub fn field_out_of_reach(&self) -> Option<&Field> {
        self.filter.fields().iter().find(|field| !field.is_live)
    }

    /// Turns the kernel's events into the file's, and gives the notes that the file begins with.
    /// Unless periods accumulate, each sampled event must have a stream id.
    pub(super) fn prepare(
        &self,
        events: &mut [Event],
        features: &Features,
    ) -> Result<Vec<Note>, &'static str> {
        let is_ibs = |event: &Event| Decoder::unit_of(&event.attr, features).is_some();
        if self.filter.reads_ibs() && !events.iter().any(is_ibs) {
            return Err("it reads IBS registers, and no event is IBS");
        }
        let mut notes = Vec::new();
        for Event { attr, ids, .. } in events.iter_mut().filter(|event| !event.attr.is_dummy()) {
            let Some(&event_id) = ids.first() else { continue };
            if attr.sample_type.contains(SampleType::READ) {
                return Err("the counts in a dropped sample of a :S group would pass to the next");
            } else if !self.accumulate {
                let key = Note::ACCUMULATED_IN_STREAM_ID.into();
                notes.push(Note { event_id, key, value: String::new() });
            } else if attr.sample_stack_user as usize > LARGEST_RECORD / 2
                && !attr.sample_type.contains(SampleType::PERIOD)
            {
                return Err("so large a stack dump may leave no room for a period");
            } else {
                // Asked of the kernel, it would make a software event sample every occurrence.
                attr.sample_type |= SampleType::PERIOD;
                notes.extend(
                    notes.is_empty().then(|| Note::finding(event_id, &accumulated_warning())),
                );
            }
        }
        Ok(notes)
    }
}

/// What one stream's filter has dropped.
pub(super) struct Dropped {
    /// The period of each counter's samples since the last that was kept.
    pending: HashMap<Counter, u64>,
    /// By the event's index.
    dropped: Vec<Weight>,
}

impl Dropped {
    pub fn new(events: usize) -> Self {
        Self { pending: HashMap::default(), dropped: vec![Weight::default(); events] }
    }

    pub fn add(&mut self, sample: &Sample<'_>) {
        let (weight, before) =
            (Weight::of(sample), self.pending.entry(Counter::of(sample)).or_default());
        *before = before.saturating_add(weight.period);
        self.dropped[sample.owner as usize] += weight;
    }

    /// For a sample that is kept: the part that holds its accumulated period, and that period.
    pub fn keep(&mut self, sample: &Sample<'_>, accumulate: bool) -> (Part, u64) {
        let before = self.pending.remove(&Counter::of(sample)).unwrap_or(0);
        let dropped = &mut self.dropped[sample.owner as usize].period;
        *dropped = dropped.saturating_sub(if accumulate { before } else { 0 });
        let part = if accumulate { Part::Period } else { Part::StreamId };
        (part, Weight::of(sample).period.saturating_add(before))
    }

    /// Appends the records that say what was dropped from a file, and starts on the next.
    pub fn close(&mut self, events: &[Event], out: &mut Vec<u8>) {
        self.pending.clear();
        for (event, dropped) in events.iter().zip(&mut self.dropped) {
            let Weight { samples: count, period } = std::mem::take(dropped);
            if let Some(&event_id) = event.ids.first().filter(|_| count > 0) {
                let trailer = Trailer { id: Some(event_id), ..Trailer::default() };
                SideBand::LostSamples { count }.encode(
                    Misc::LOST_FILTERED,
                    &trailer,
                    &event.attr,
                    out,
                );
                let (key, value) = (Note::DROPPED_PERIOD.into(), period.to_string());
                encode_note(&Note { event_id, key, value }, out);
            }
        }
    }
}
