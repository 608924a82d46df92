//! Filtering samples as they are recorded.

use foldhash::HashMap;
use skidless_perfdata::{
    Event, Events, Features, LARGEST_RECORD, Misc, Note, Part, Record, RecordType, Records,
    SampleType, SideBand, Trailer, encode_note, encode_record,
};

use super::accumulator::Counter;
use super::{Evaluator, Filter, accumulated_warning};
use crate::ibs::Decoder;
use crate::{Binaries, Field, Options, Profile, Resolver, Sample, Weight};

/// What `record --where` was asked for.
#[derive(Clone, Debug)]
pub struct LiveRequest {
    pub filter: Filter,
    pub accumulate: bool,
    /// Whether each thread has counters of its own.
    pub follows_threads: bool,
}

impl LiveRequest {
    /// A field that takes threads' names, mappings or symbols.
    pub fn field_out_of_reach(&self) -> Option<&Field> {
        self.filter.fields().iter().find(|field| !field.is_live)
    }

    /// Turns the kernel's events into the file's, and gives the notes that the file begins with.
    /// Unless periods accumulate, each sampled event must have a stream id.
    pub fn prepare(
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

/// One stream's filter.
pub struct Live {
    request: LiveRequest,
    profile: Profile,
    /// The period of each counter's samples since the last that was kept.
    pending: HashMap<Counter, u64>,
    /// By the event's index.
    dropped: Vec<Weight>,
    spare: Vec<u8>,
}

impl Live {
    /// `events` are as the kernel has them.
    pub fn new(request: LiveRequest, events: &Events, features: &Features) -> Self {
        let options = Options::default();
        let profile = Profile::live(
            events,
            features,
            request.follows_threads,
            Binaries::new(&options),
            options,
        );
        let dropped = vec![Weight::default(); events.list().len()];
        Self { request, profile, pending: HashMap::default(), dropped, spare: Vec::new() }
    }

    /// Takes the samples that fail out of `records`, and gives their number.
    pub fn sift(&mut self, records: &mut Vec<u8>) -> u64 {
        let Self { request, profile, pending, dropped, spare: kept } = self;
        let (mut resolver, mut evaluator) =
            (Resolver::new(profile), Evaluator::new(&request.filter));
        let mut count = 0;
        kept.clear();
        for record in Records(records) {
            let Some(sample) = profile.live_sample(record) else {
                kept.extend_from_slice(record.bytes());
                continue;
            };
            let (weight, dropped) = (Weight::of(&sample), &mut dropped[sample.owner as usize]);
            let before = pending.entry(Counter::of(&sample)).or_default();
            if !evaluator.matches(&sample, &mut resolver) {
                *before = before.saturating_add(weight.period);
                *dropped += weight;
                count += 1;
                continue;
            }
            let mut part = Part::StreamId;
            if request.accumulate {
                (part, dropped.period) = (Part::Period, dropped.period.saturating_sub(*before));
            }
            write_with(&sample, part, weight.period.saturating_add(std::mem::take(before)), kept);
        }
        std::mem::swap(records, kept);
        count
    }

    /// Appends the records that say what was dropped from a file, and starts on the next.
    pub fn close(&mut self, out: &mut Vec<u8>) {
        self.pending.clear();
        let events = self.profile.inputs[0].metadata.events.list();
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

/// Appends the sample with `word` as one of its parts, which it may have lacked.
fn write_with(sample: &Sample<'_>, part: Part, word: u64, out: &mut Vec<u8>) {
    let (bytes, place) = (sample.record().bytes(), sample.range(part));
    encode_record(RecordType::SAMPLE, sample.misc(), out, |out| {
        out.extend_from_slice(&bytes[Record::HEADER_SIZE..place.start]);
        out.extend(word.to_le_bytes());
        out.extend_from_slice(&bytes[place.end..]);
    });
}
