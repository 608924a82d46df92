//! The thread that writes a recording's header and side-band records, and usually its samples.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant, SystemTime};

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{
    AttrFlags, BranchFilter, Event, Features, FileIdentity, IdIndexEntry, Misc, Mmap, Note,
    RecordType, Records, SideBand, Trailer, Writer, encode_build_id, encode_id_index, encode_note,
    encode_record,
};

use super::binaries::{Binaries, is_executable};
use super::cache::SampledPages;
use super::destination::{Destination, write_failure};
use super::filter::SampleCounts;
use super::generated::GeneratedCode;
use super::history::History;
use super::rotation::needs_samples;
use super::sink::Sink;
use super::stream::Stream;
use crate::drain::{Batch, Drops, Message, Queue, TICK};
use crate::heap::HeapSites;
use crate::synthesize::Synthesizer;
use crate::watch::CommandLine;
use crate::{Error, Notice, Options, Stacks};

/// Samples of waits and of the heap are written some time after their dates, so rounds must be longer.
const LONG_ROUND: Duration = Duration::from_millis(500);

/// What every file of a recording begins with.
pub(crate) struct Header {
    /// The side-band event is the last.
    pub events: Vec<Event>,
    pub features: Features,
    pub index: Vec<IdIndexEntry>,
    pub notes: Vec<Note>,
    pub findings: Vec<Finding>,
}

/// What the writer thread returns.
#[derive(Default)]
pub(crate) struct Written {
    pub counts: SampleCounts,
    pub lost_side_band: u64,
    pub findings: Vec<Finding>,
    pub stacks: Stacks,
    pub generated: GeneratedCode,
}

pub(crate) struct WriterThread<'a> {
    header: Header,
    destination: &'a mut Destination,
    stream: Stream<'a>,
    options: &'a Options,
    notify: &'a (dyn Fn(Notice<'_>) + Sync),
    binaries: Binaries,
    history: Option<History>,
    last_round: Instant,
    written: Written,
}

impl<'a> WriterThread<'a> {
    pub fn new(
        header: Header,
        destination: &'a mut Destination,
        stream: Stream<'a>,
        options: &'a Options,
        notify: &'a (dyn Fn(Notice<'_>) + Sync),
    ) -> Self {
        let written = Written::default();
        let history = options.switching.is_on().then(History::default);
        let binaries = Binaries::new(options.cache.clone(), stream.filter.pages.is_some());
        Self {
            header,
            destination,
            stream,
            options,
            notify,
            binaries,
            history,
            last_round: Instant::now(),
            written,
        }
    }

    /// `existing` has the records of the threads that ran before the recording did.
    pub fn run(
        mut self,
        queue: &Queue,
        file: Option<File>,
        existing: Vec<u8>,
    ) -> Result<Written, Error> {
        let result = self.write_files(queue, file, existing);
        let result = self.stream.stop_on_failure(result);
        self.written
            .findings
            .extend(self.binaries.unverified().into_iter().chain(self.binaries.finish()));
        self.written.counts = self.stream.filter.counts;
        self.written.stacks = self.stacks();
        result.map(|()| self.written).map_err(write_failure)
    }

    fn write_files(
        &mut self,
        queue: &Queue,
        file: Option<File>,
        existing: Vec<u8>,
    ) -> io::Result<()> {
        self.destination.publish(!needs_samples(&self.header.events))?;
        let mut records = self.describe_kernel();
        records.extend(existing);
        let mut writer = self.begin_file(file, &[])?;
        self.write_side_band(&mut writer, &records, SystemTime::now(), false)?;
        loop {
            // With `--threads`, samples come without a message to this thread.
            let message = queue.messages.recv_timeout(TICK);
            self.destination.publish(self.stream.progress.has_samples.load(Relaxed))?;
            match message {
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
                Ok(Message::Batch(_)) if self.stream.is_full() => {}
                Ok(Message::Batch(batch)) => self.write_batch(&mut writer, batch, queue)?,
                Ok(Message::Finish { drops, mut findings, notes, is_last }) => {
                    findings.extend(self.stream.filter.heap.as_ref().and_then(HeapSites::finding));
                    self.finish_file(writer, drops, (&notes, &findings), is_last)?;
                    if is_last {
                        self.written.findings.extend(findings);
                        break;
                    }
                    writer = self.begin_next_file()?;
                }
            }
        }
        Ok(())
    }

    fn stacks(&self) -> Stacks {
        self.stream.filter.processor.as_ref().map(|it| it.stacks()).unwrap_or_default()
    }

    fn side_band_event(&self) -> &Event {
        self.header.events.last().expect("a plan ends in its side-band event")
    }

    fn describe_kernel(&mut self) -> Vec<u8> {
        let sees_kernel = |event: &Event| {
            !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
                || event.attr.branch_sample_type.contains(BranchFilter::KERNEL)
        };
        let mut out = Vec::new();
        if !self.header.events.iter().any(sees_kernel) {
            return out;
        }
        // A cache that cannot be written is reported by its own thread.
        let cache = self.options.cache.as_ref().filter(|cache| cache.add_kallsyms().is_ok());
        match (Synthesizer { event: self.side_band_event(), out: &mut out }).kernel(cache) {
            Some(ids) => drop(self.binaries.ids.splice(..0, ids)),
            None => {
                let finding = Finding::new(
                    Kind::KernelHidden,
                    "the kernel hides its addresses, so its functions will have no names",
                )
                .remedy("run `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`");
                self.header.findings.push(finding.clone());
                self.written.findings.push(finding);
            }
        }
        out
    }

    fn update_features(&mut self) {
        self.header.features.build_ids.clone_from(&self.binaries.ids);
        self.header.features.compression =
            self.stream.compressor.as_ref().map(|zstd| zstd.feature());
    }

    fn begin_next_file(&mut self) -> io::Result<Sink<'a>> {
        let history = self.history.as_mut().map(History::replay).unwrap_or_default();
        if self.options.recent.is_none() {
            let file = self.destination.next_file()?;
            return self.begin_file(Some(file), &history);
        }
        // Such a recording may run for days, so nothing may keep the processes that have ended.
        self.stream.filter.processor.iter_mut().for_each(|it| it.restart(&history));
        self.written.generated.forget_processes();
        let attr = self.side_band_event().attr;
        let path = |record| match SideBand::parse(record, &attr) {
            Ok((SideBand::Mmap(mmap), _)) => Some(mmap.path),
            _ => None,
        };
        self.binaries.retain(&Records(&history).filter_map(path).collect());
        self.begin_file(None, &history)
    }

    /// Without a `file`, it begins a chunk in memory.
    fn begin_file(&mut self, file: Option<File>, history: &[u8]) -> io::Result<Sink<'a>> {
        self.update_features();
        let Header { events, features, index, notes, findings } = &self.header;
        let mut records = Vec::new();
        encode_id_index(index, &mut records);
        notes.iter().for_each(|note| encode_note(note, &mut records));
        findings.iter().for_each(|finding| self.encode_finding(finding, &mut records));
        if let Some(recent) = &self.options.recent {
            recent.begin_chunk((events.clone(), features.clone()), records, history);
            return Ok(Sink::Memory(recent));
        }
        let file = file.ok_or(io::ErrorKind::NotFound)?;
        let mut writer = match self.destination.is_stream() {
            true => Writer::pipe(file, events, features)?,
            false => Writer::durable_file(file, events, features)?,
        };
        writer.write(&records)?;
        writer.write(history)?;
        Ok(Sink::File(writer))
    }

    /// A recording in memory is read while it runs, so it gets the finding at once.
    fn announce(&mut self, finding: Finding) {
        (self.notify)(Notice::Finding(&finding));
        if let Some(recent) = &self.options.recent {
            let mut records = Vec::new();
            self.encode_finding(&finding, &mut records);
            recent.add_to_opening(&records);
            self.header.findings.push(finding);
        }
    }

    fn encode_finding(&self, finding: &Finding, out: &mut Vec<u8>) {
        encode_note(&Note::finding(self.side_band_event().ids[0], finding), out);
    }

    fn write_batch(
        &mut self,
        writer: &mut Sink<'_>,
        batch: Batch,
        queue: &Queue,
    ) -> io::Result<()> {
        self.write_side_band(writer, &batch.side_band, batch.since, queue.is_behind())?;
        self.write_command_lines(writer, batch.watched.command_lines)?;
        let has_late_samples = self.options.request.off_cpu || self.options.request.heap;
        // A round promises that nothing much older follows, which other rings would break.
        let ends_round = !self.options.request.overwrite
            && self.options.threads.is_none()
            && (!has_late_samples || self.last_round.elapsed() >= LONG_ROUND);
        if ends_round {
            self.last_round = Instant::now();
        }
        queue.consume(batch.samples, |samples| {
            let (observations, heap) = (batch.watched.observations, batch.heap.as_ref());
            self.stream.filter(samples, observations, &batch.bursts, heap, queue);
            if let Some(request) = self.stream.filter.pages.as_mut().and_then(SampledPages::news) {
                self.binaries.request(request);
            }
            self.destination.publish(self.stream.progress.has_samples.load(Relaxed))?;
            if ends_round {
                encode_record(RecordType::FINISHED_ROUND, Misc::default(), samples, |_| {});
            }
            writer.write_samples(self.stream.pack(samples, queue.is_behind())?)
        })
    }

    fn write_command_lines(
        &mut self,
        writer: &mut Sink<'_>,
        all: Vec<CommandLine>,
    ) -> io::Result<()> {
        let (mut out, event_id) = (Vec::new(), self.side_band_event().ids[0]);
        for (exec, words) in all {
            let start = out.len();
            encode_note(&Note::command_line(event_id, exec, &words), &mut out);
            self.history.iter_mut().for_each(|history| history.keep(exec.0, &out[start..]));
        }
        writer.write(&out)
    }

    fn write_side_band(
        &mut self,
        writer: &mut Sink<'_>,
        records: &[u8],
        since: SystemTime,
        is_behind: bool,
    ) -> io::Result<()> {
        let attr = self.side_band_event().attr;
        let (mut out, mut build_ids) = (Vec::with_capacity(records.len()), Vec::new());
        for record in Records(records) {
            let start = out.len();
            out.extend_from_slice(record.bytes());
            self.stream.filter.duplicates.iter_mut().for_each(|it| it.observe(record));
            let Ok((meaning, trailer)) = SideBand::parse(record, &attr) else { continue };
            if let Some((heap, time)) = self.stream.filter.heap.as_mut().zip(trailer.time) {
                heap.observe(&meaning, record.misc(), time);
            }
            match meaning {
                SideBand::Lost { count, .. } => self.written.lost_side_band += count,
                SideBand::Fork(task) if !record.misc().has(Misc::FORK_SYNTHESIZED) => {
                    self.written.generated.observe_fork(task.parent_pid as u32, task.pid as u32);
                }
                SideBand::Mmap(mmap) => {
                    let is_code = is_executable(&mmap);
                    self.stream.filter.pages.iter_mut().for_each(SampledPages::forget);
                    let finding =
                        is_code.then(|| self.written.generated.observe(&mmap, self.options));
                    finding.flatten().into_iter().for_each(|it| self.announce(it));
                    if let Some(id) = self.build_id(&mmap, since) {
                        out.truncate(start);
                        let mmap = Mmap { identity: FileIdentity::BuildId(&id), ..mmap };
                        SideBand::Mmap(mmap).encode(record.misc(), &trailer, &attr, &mut out);
                        let new = (!mmap.may_be_generated()).then(|| self.binaries.add(&mmap, &id));
                        new.flatten().inspect(|new| encode_build_id(new, &mut build_ids));
                    }
                }
                _ => {}
            }
            if let Some((history, record)) =
                self.history.as_mut().zip(Records(&out[start..]).next())
            {
                history.remember(record, &meaning);
            }
        }
        self.stream.filter.processor.iter_mut().for_each(|it| it.follow(&out));
        if let Some(recent) = self.options.recent.as_ref().filter(|_| !build_ids.is_empty()) {
            recent.set_build_ids(&self.binaries.ids);
        }
        writer.write(&build_ids)?;
        writer.write(self.stream.pack(&out, is_behind)?)
    }

    fn build_id(&mut self, mmap: &Mmap<'_>, since: SystemTime) -> Option<Vec<u8>> {
        let own = match mmap.identity {
            FileIdentity::BuildId(id) => Some(id.to_vec()),
            FileIdentity::Inode { inode: inode @ 1.., .. } if !mmap.has_no_file() => {
                self.binaries.identify(mmap, inode, since)
            }
            _ => None,
        };
        let is_kept =
            self.options.cache.is_some() && is_executable(mmap) && mmap.may_be_generated();
        own.or_else(|| is_kept.then(|| self.written.generated.id(mmap.pid as u32)))
    }

    fn finish_file(
        &mut self,
        mut writer: Sink<'_>,
        drops: Vec<Drops>,
        (notes, findings): (&[Note], &[Finding]),
        is_last: bool,
    ) -> io::Result<()> {
        let mut records = self.stream.filter.close();
        // As in perf's files, these totals repeat the LOST records, and add the drops at the end.
        for Drops { event, id, count } in drops {
            let trailer = Trailer { id: Some(id), ..Trailer::default() };
            let attr = &self.header.events[event].attr;
            SideBand::LostSamples { count }.encode(Misc::default(), &trailer, attr, &mut records);
        }
        writer.write_samples(&std::mem::take(&mut records))?;
        notes.iter().for_each(|note| encode_note(note, &mut records));
        findings.iter().for_each(|finding| self.encode_finding(finding, &mut records));
        // A reader finds the cuts in the chains.
        let behind = self.stacks().findings.into_iter().filter(|it| it.kind == Kind::NotUnwound);
        behind.for_each(|finding| self.encode_finding(&finding, &mut records));
        self.binaries.unverified().inspect(|finding| self.encode_finding(finding, &mut records));
        let mut writer = match writer {
            Sink::File(writer) => writer,
            Sink::Memory(recent) => {
                recent.end_chunk(records, is_last);
                return Ok(());
            }
        };
        writer.write(&records)?;
        self.update_features();
        writer.finish(&self.header.events, &self.header.features)?;
        let switching = self.options.switching;
        if !is_last || switching.stamp_last {
            let path = self.destination.stamp(switching.keep)?;
            if !is_last {
                (self.notify)(Notice::Dumped(&path));
            }
        }
        Ok(())
    }
}
