//! One output file while it is being written.

use foldhash::HashSet;
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::{
    Attr, AttrFlags, Event, EventType, Features, Group, Misc, Note, RecordType, SampleType,
    SideBand, Trailer, Writer, encode_note, encode_record,
};

use crate::error::Error;
use crate::output::OutputFile;
use crate::rewriter::{Rewriter, Written, is_about_recording};

/// A file to write. No event may be in two of them.
pub(crate) struct Target {
    pub output: OutputFile,
    /// Places in [`Rewriter::events`].
    pub events: Vec<usize>,
    /// Whether it gets the LOST records. They belong to no event, and must count only once.
    pub takes_stray_losses: bool,
}

/// Where an event's records go, and in what form.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub sink: usize,
    pub attr: Attr,
    /// The id of a record that has none of this event's.
    pub id: u64,
}

/// Gives each event's route, by its place.
pub(super) fn routes(rewriter: &Rewriter<'_>, targets: &[Target]) -> Vec<Option<Route>> {
    let mut routes = vec![None; rewriter.events.len()];
    let has_trailers =
        rewriter.events.iter().any(|event| event.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL));
    for (sink, target) in targets.iter().enumerate() {
        for &place in &target.events {
            let (mut attr, id) = (rewriter.events[place].attr, rewriter.events[place].ids[0]);
            attr.flags.set(AttrFlags::SAMPLE_ID_ALL, has_trailers);
            if target.events.len() > 1 {
                attr.sample_type = (attr.sample_type - SampleType::ID) | SampleType::IDENTIFIER;
            }
            routes[place] = Some(Route { sink, attr, id });
        }
    }
    routes
}

pub(super) struct Sink {
    pub target: Target,
    writer: Writer,
    events: Vec<Event>,
    features: Features,
    /// The event that carries the records of events that are not in this file.
    pub first: Route,
    /// The records of this round.
    pub buffer: Vec<u8>,
    /// Whether all records from here on come in order of time.
    is_ordered: bool,
    samples: u64,
}

impl Sink {
    pub fn start(
        rewriter: &Rewriter<'_>,
        routes: &[Option<Route>],
        target: Target,
    ) -> Result<Self, Error> {
        let Target { output, events: places, .. } = &target;
        let first = places.first().and_then(|&place| routes[place]).ok_or(Error::NoEvents)?;
        let event = |&place: &usize| {
            Some(Event { attr: routes[place]?.attr, ..rewriter.events[place].clone() })
        };
        let events: Vec<Event> = places.iter().filter_map(event).collect();
        let features = features(&rewriter.features, places, &events);
        let writer = output.file().try_clone().and_then(|file| match output.is_stream() {
            true => Writer::pipe(file, &events, &features),
            false => Writer::file(file, &events),
        });
        let writer = writer.map_err(Error::writing(output.path()))?;
        let mut buffer = Vec::new();
        let ids: HashSet<&u64> = events.iter().flat_map(|event| &event.ids).collect();
        for note in &rewriter.notes {
            if ids.contains(&note.event_id) {
                encode_note(note, &mut buffer);
            } else if is_about_recording(note) {
                encode_note(&Note { event_id: first.id, ..note.clone() }, &mut buffer);
            }
        }
        Ok(Self { target, writer, events, features, first, buffer, is_ordered: false, samples: 0 })
    }

    pub fn add_sample(&mut self, record: &[u8], time: Option<u64>, is_ordered: bool) {
        self.buffer.extend_from_slice(record);
        self.samples += 1;
        self.is_ordered |= is_ordered;
        if let Some(time) = time {
            let (first, last) = self.features.sample_time.unwrap_or((time, time));
            self.features.sample_time = Some((first.min(time), last.max(time)));
        }
    }

    pub fn add_loss(&mut self, route: Route, misc: Misc, count: u64) {
        let trailer = Trailer { id: Some(route.id), ..Trailer::default() };
        SideBand::LostSamples { count }.encode(misc, &trailer, &route.attr, &mut self.buffer);
    }

    /// Ends a round, so that perf, which keeps two rounds in memory, can let go of the records.
    pub fn end_round(&mut self) -> Result<(), Error> {
        if self.is_ordered && !self.buffer.is_empty() {
            encode_record(RecordType::FINISHED_ROUND, Misc::default(), &mut self.buffer, |_| {});
        }
        self.writer.write(&self.buffer).map_err(Error::writing(self.target.output.path()))?;
        self.buffer.clear();
        Ok(())
    }

    /// Gives the file back, whole and still to be committed.
    pub fn finish(
        mut self,
        rewriter: &Rewriter<'_>,
        late: &[Finding],
    ) -> Result<(OutputFile, Written), Error> {
        let findings = [&rewriter.findings, late].concat();
        for finding in findings.iter().chain(&self.lost_side_band(rewriter)) {
            encode_note(&Note::finding(self.first.id, finding), &mut self.buffer);
        }
        self.end_round()?;
        let bytes = self.writer.data_size();
        let finished = self.writer.finish(&self.events, &self.features);
        let status = finished.and_then(|file| file.metadata());
        let bytes = status.map_err(Error::writing(self.target.output.path()))?.len().max(bytes);
        Ok((self.target.output, Written { samples: self.samples, bytes, findings }))
    }

    /// Without the event that only carries side-band, its losses would pass for lost samples.
    fn lost_side_band(&self, rewriter: &Rewriter<'_>) -> Option<Finding> {
        let inputs = rewriter.profile.inputs.iter();
        let events = inputs.flat_map(|it| it.metadata.events.list().iter().zip(&it.health.events));
        let counts = events.filter(|it| it.0.attr.is_dummy()).filter_map(|it| it.1.lost_in_ring);
        let count = counts.fold(0, u64::saturating_add);
        let message = format!(
            "the original lost {} of threads and mappings, so names may be missing",
            counted(count, "record")
        );
        (count > 0 && !self.events.iter().any(|event| event.attr.is_dummy()))
            .then(|| Finding::new(Kind::LostRecords, message))
    }
}

/// The features of a file with only the events at `places`.
fn features(of_all: &Features, places: &[usize], events: &[Event]) -> Features {
    let moved = |group: &Group| {
        let leader = places.iter().position(|&place| place == group.leader as usize)?;
        let members = places.get(leader..leader + group.members as usize)?;
        let is_whole = members.iter().zip(members.iter().skip(1)).all(|(it, next)| it + 1 == *next);
        is_whole.then(|| Group { leader: leader as u32, ..group.clone() })
    };
    let has_tracepoints = events.iter().any(|event| event.attr.kind == EventType::TRACEPOINT);
    Features {
        groups: of_all.groups.iter().filter_map(moved).collect(),
        tracing_data: of_all.tracing_data.clone().filter(|_| has_tracepoints),
        sample_time: None,
        ..of_all.clone()
    }
}
