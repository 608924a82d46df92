//! Making a profile: from files, or from a recording that is still going on.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use skidless_perfdata::{Events, Features, Metadata, Note, Record, RecordType, Storage};
use skidless_pmu::sample::Arch;

use crate::binaries::Registrar;
use crate::events::{self, EventList};
use crate::ibs::Decoder;
use crate::index::{EventCounts, Index};
use crate::input::notes_on;
use crate::timeline::Timeline;
use crate::{Binaries, Error, Health, Input, Moment, Options, Profile, Sample, Source, Texts};

impl Profile {
    pub fn open(paths: &[impl AsRef<Path>], options: Options) -> Result<Self, Error> {
        Self::read(paths, options, true)
    }

    /// Opens a copy of the newest part of a recording that is going on. What the binaries of an
    /// `earlier` copy have loaded is not loaded again.
    pub fn open_snapshot(
        path: &Path,
        earlier: Option<Binaries>,
        options: Options,
    ) -> Result<Self, Error> {
        let mut profile = Self::read(&[path], options, false)?;
        earlier.into_iter().for_each(|earlier| profile.binaries.take_loaded(earlier));
        Ok(profile)
    }

    fn read(paths: &[impl AsRef<Path>], options: Options, has_ended: bool) -> Result<Self, Error> {
        let mut profile = Self::without_inputs(Binaries::new(&options), options);
        for path in paths {
            let source = Source::open(path.as_ref())?;
            let (index, metadata) = Index::build(&source, profile.record_bytes, &profile.options)?;
            let mut input = profile.new_input(metadata, index.health);
            input.ended = end_of(&input).or(source.written).filter(|_| has_ended);
            let Input { metadata, ended, timeline, .. } = &mut input;
            let registrar =
                Registrar::new(&mut profile.binaries, metadata, *ended, source.archive.as_ref());
            timeline.append(index.changes, &metadata.events, registrar, &profile.texts);
            let spool = index.spool.map(|spool| Box::new(spool) as Box<dyn Storage>);
            profile.record_bytes = index.order;
            profile.inputs.push(Input {
                path: source.path,
                wrapper_damaged: source.wrapper_damaged,
                blocks: index.blocks,
                deferred: index.deferred,
                files: source.files.into_iter().chain(spool).collect(),
                ..input
            });
        }
        Ok(profile)
    }

    /// A profile of a recording that is going on. It stores no samples: give it the records as they
    /// come with [`Self::append`], and resolve each [`Self::live_sample`] with a [`crate::Resolver`].
    ///
    /// `binaries` may be taken from an earlier profile, with all that they have loaded.
    /// `follows_threads` says that each thread has counters of its own.
    pub fn live(
        events: &Events,
        features: &Features,
        follows_threads: bool,
        binaries: Binaries,
        options: Options,
    ) -> Self {
        let (mut metadata, mut health) = (Metadata::default(), Health::default());
        (metadata.events, metadata.features) = (events.clone(), features.clone());
        let opened_per_cpu_and_thread = Some((false, follows_threads));
        let counts = EventCounts { opened_per_cpu_and_thread, ..EventCounts::default() };
        health.events = vec![counts; events.list().len()];
        let mut profile = Self::without_inputs(binaries, options);
        let input = profile.new_input(metadata, health);
        profile.inputs.push(input);
        profile
    }

    /// Adds the threads and mappings among `records` to a live profile. One call should have all
    /// rings' records of a span of time, in any order.
    pub fn append(&mut self, records: &[u8]) -> Result<(), Error> {
        let Some(Input { path, metadata, timeline, .. }) = self.inputs.last_mut() else {
            return Ok(());
        };
        let changes = Index::changes_among(records, metadata, self.record_bytes);
        let registrar = Registrar::new(&mut self.binaries, metadata, None, None);
        timeline.append(
            changes.map_err(|cause| Error::reading(path, cause))?,
            &metadata.events,
            registrar,
            &self.texts,
        );
        self.record_bytes += records.len() as u64;
        Ok(())
    }

    /// `None` if the record is not a sample of one of a live profile's events.
    pub fn live_sample<'a>(&'a self, record: Record<'a>) -> Option<Sample<'a>> {
        let input = self.inputs.last().filter(|_| record.kind() == RecordType::SAMPLE)?;
        let index = input.metadata.events.of_sample(record).ok()??;
        let fields =
            skidless_perfdata::Sample::parse(record, input.metadata.events.layout(index)).ok()?;
        self.live_sample_of(index, fields)
    }

    /// `fields` as if the event at `index` of a live profile had made them.
    pub(crate) fn live_sample_of<'a>(
        &'a self,
        index: usize,
        fields: skidless_perfdata::Sample<'a>,
    ) -> Option<Sample<'a>> {
        let input = self.inputs.last()?;
        let at = Moment { time: fields.time().unwrap_or(0), order: self.record_bytes };
        let (event, period) = (input.event_ids[index], fields.period());
        Some(Sample { fields, owner: index as u32, input, event, period, at, accumulator: None })
    }

    fn without_inputs(binaries: Binaries, options: Options) -> Self {
        Self {
            inputs: Vec::new(),
            binaries,
            texts: Texts::default(),
            options,
            names: Default::default(),
            events: EventList::default(),
            derived: OnceLock::new(),
            replayed: OnceLock::new(),
            access_times: OnceLock::new(),
            record_bytes: 0,
        }
    }

    /// The next input, with its events but without records.
    fn new_input(&mut self, metadata: Metadata, health: Health) -> Input {
        let (number, origin) = (self.inputs.len(), values(&metadata, Note::ORIGIN).next());
        let is_sibling =
            |it: &&Input| origin.is_some() && values(&it.metadata, Note::ORIGIN).next() == origin;
        let first_view = self.inputs.last().map_or(0, |last| last.timeline.next_view());
        let tracepoints = events::tracepoints(&metadata);
        let names = events::names(&metadata, &tracepoints);
        let arch =
            Arch::from_name(metadata.features.arch.as_deref().unwrap_or(std::env::consts::ARCH));
        let capabilities = events::capabilities(&metadata, &names, arch, &tracepoints);
        let accumulates =
            |event| notes_on(&metadata, event, Note::ACCUMULATED_IN_STREAM_ID).next().is_some();
        let command_lines = metadata.notes.iter().filter_map(Note::as_command_line);
        Input {
            command_lines: command_lines
                .map(|(exec, words)| (exec, self.texts.intern(words)))
                .collect(),
            path: PathBuf::new(),
            number,
            process_space: self
                .inputs
                .iter()
                .find(is_sibling)
                .map_or(number as u32, |it| it.process_space),
            wrapper_damaged: false,
            ended: None,
            arch,
            event_ids: self.events.add(&metadata, &names, &capabilities, &health),
            capabilities,
            ibs: Decoder::of_each(&metadata),
            stores_accumulated: (0..names.len()).map(accumulates).collect(),
            metadata,
            health,
            tracepoints,
            timeline: Timeline::new(first_view, &self.texts),
            blocks: Vec::new(),
            deferred: Default::default(),
            files: Vec::new(),
        }
    }
}

fn values<'m>(metadata: &'m Metadata, key: &str) -> impl Iterator<Item = &'m str> {
    metadata.notes.iter().filter(move |note| note.key == key).map(|note| &*note.value)
}

/// When the recording says that it ended. The file's own time moves when it is copied or rewritten.
fn end_of(input: &Input) -> Option<SystemTime> {
    let noted = values(&input.metadata, Note::ENDED).filter_map(|it| it.parse().ok()).max();
    let by_clock = || {
        let (clock, (_, last)) = input.metadata.features.clock_data.zip(input.health.time_span)?;
        clock.wall_time.checked_add(last.saturating_sub(clock.clock_time))
    };
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(noted.or_else(by_clock)?))
}

#[cfg(test)]
mod tests {
    use skidless_perfdata::{Misc, Records};
    use skidless_testkit::Scratch;
    use skidless_testkit::made::{Made, in_process};

    use super::*;
    use crate::Resolver;

    #[test]
    fn a_live_profile_resolves_samples_as_their_records_come() {
        let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock"]));
        for name in ["first", "second", "third"] {
            made.name(Misc::USER, 1, name);
            made.map(Misc::USER, 1, 0x1000, &format!("/{name}"));
            made.time += 1;
            made.add(0, 1, in_process(1, 0x1010));
        }
        made.write(&scratch);
        let mut bytes = Vec::new();
        let metadata = Source::open(&scratch.path("perf.data")).unwrap().read(|chunk, _, _| {
            bytes.extend(chunk.bytes);
            Ok::<_, Error>(())
        });
        let Metadata { events, features, .. } = metadata.unwrap();
        let describe = |profile: &Profile, record| {
            let (sample, mut resolver) = (profile.live_sample(record)?, Resolver::new(profile));
            let binary = profile.binaries.info(resolver.mapping(&sample, 0x1010)?.binary);
            Some(format!("{} {}", profile.texts.text(resolver.thread(&sample).comm?), binary.name))
        };
        let mut binaries = Binaries::new(&Options::default());
        for _ in 0..2 {
            let mut profile = Profile::live(&events, &features, true, binaries, Options::default());
            let mut seen = Vec::new();
            for record in Records(&bytes) {
                profile.append(record.bytes()).unwrap();
                seen.extend(describe(&profile, record));
            }
            assert_eq!(seen, ["first first", "second second", "third third"]);
            assert_eq!(
                Vec::from_iter(Records(&bytes).filter_map(|it| describe(&profile, it))),
                seen
            );
            binaries = profile.binaries;
            assert_eq!(binaries.iter().count(), 4);
        }
    }
}
