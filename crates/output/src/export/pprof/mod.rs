//! pprof's gzipped protocol buffer.

mod messages;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use skidless_analysis::aggregate::Groups;
use skidless_analysis::samples::{Call, Detail, Location, Track, distinct_event_names, series};
use skidless_analysis::table::{Section, sections};
use skidless_engine::{BinaryId, BinaryKind, Error, Profile, Tally, Weight};
use skidless_findings::Finding;

use super::numbering::Numbering;
use super::{Request, build_id, counts_nanoseconds, findings_of, start_date};
use crate::escape::for_terminal;
use messages::{Function, Label, Line, Mapping, Sample, ValueType};

const PAGE: u64 = 4096;

pub fn write(request: Request<'_>, out: &mut (dyn Write + Send)) -> Result<Vec<Finding>, Error> {
    let Request { profile, selection, lines } = request;
    // pprof can hide inlined calls itself, and they cost nothing beside the lines.
    let inlines = profile.options.inlines.unwrap_or(lines || profile.has_unwound_stacks());
    let detail = Detail { inlines, lines };
    let mut sums = Groups::<(Track, u32), Weight>::default();
    let series = series(profile, selection, detail, |point| {
        *sums.entry(&[(point.track, point.stack)]) += point.weight;
    })?;
    let findings = findings_of(profile, &series.tally);
    let events = BTreeSet::from_iter(sums.iter().map(|(key, _)| key[0].0.event));
    let mut columns = sections(profile, &series.tally);
    columns.retain(|column| column.events.iter().any(|event| events.contains(event)));
    let mut builder = Builder::new(profile, detail, columns);
    series.locations.iter().for_each(|location| builder.add_location(location));
    builder.put_program_first(&series.tally);
    let samples = sums.iter().map(|(key, &weight)| (key[0].0, series.stack(key[0].1), weight));
    builder.write(samples, &findings, out).map_err(Error::Output)?;
    Ok(findings)
}

struct Builder<'p> {
    profile: &'p Profile,
    detail: Detail,
    /// Each event that has samples, in order, and then the sums of several.
    columns: Vec<Section>,
    message: messages::Profile,
    strings: Numbering<String>,
    /// By name and file.
    functions: Numbering<(u64, u64)>,
    binaries: Numbering<BinaryId>,
    threads: foldhash::HashMap<Track, Vec<Label>>,
}

impl<'p> Builder<'p> {
    fn new(profile: &'p Profile, detail: Detail, columns: Vec<Section>) -> Self {
        let (message, strings, functions, binaries, threads) = Default::default();
        let mut builder =
            Self { profile, detail, columns, message, strings, functions, binaries, threads };
        builder.text(""); // The format asks for it at index 0.
        builder
    }

    /// pprof prints texts to the terminal as they are.
    fn text(&mut self, text: &str) -> u64 {
        self.strings.number(for_terminal(text)) as u64
    }

    fn add_location(&mut self, location: &Location) {
        let (mapping_id, address) = match location.place {
            Some((binary, position)) => self.map(binary, position.0, location.address),
            None => (0, location.address),
        };
        let lines = location.calls.iter().map(|call| self.line(call)).collect();
        let id = self.message.locations.len() as u64 + 1;
        self.message.locations.push(messages::Location { id, mapping_id, address, lines });
    }

    /// A binary has one mapping, where the first process had it, which grows to hold each position.
    fn map(&mut self, binary: BinaryId, position: u64, seen_at: u64) -> (u64, u64) {
        let index = self.binaries.number(binary);
        if index == self.message.mappings.len() {
            let mapping = self.empty_mapping(binary, position, seen_at);
            self.message.mappings.push(mapping);
        }
        let mapping = &mut self.message.mappings[index];
        let bias = mapping.start.wrapping_sub(mapping.file_offset);
        let address = position.wrapping_add(bias);
        mapping.file_offset = mapping.file_offset.min(position / PAGE * PAGE);
        mapping.start = mapping.file_offset.wrapping_add(bias);
        mapping.limit = mapping.limit.max((address | (PAGE - 1)).saturating_add(1));
        (mapping.id, address)
    }

    fn empty_mapping(&mut self, binary: BinaryId, file_offset: u64, start: u64) -> Mapping {
        let path = String::from_utf8_lossy(self.profile.binaries.info(binary).path());
        Mapping {
            id: self.message.mappings.len() as u64 + 1,
            start,
            limit: start,
            file_offset,
            file: self.text(&path),
            build_id: self.text(&build_id(self.profile, binary).unwrap_or_default()),
            has_functions: true,
            has_files: self.detail.lines,
            has_lines: self.detail.lines,
            has_inlines: self.detail.inlines,
        }
    }

    /// pprof takes the first mapping for the program. It is the busiest file that is no library.
    fn put_program_first(&mut self, tally: &Tally) {
        self.message.mappings.sort_by_cached_key(|mapping| {
            let binary = self.binaries.items[mapping.id as usize - 1];
            let info = self.profile.binaries.info(binary);
            let is_file = *info.kind() == BinaryKind::File && !info.name.starts_with('[');
            Reverse((is_file, !info.name.contains(".so"), tally.binaries.get(&binary)))
        });
    }

    fn line(&mut self, call: &Call) -> Line {
        let name = self.text(&call.name(self.profile, Some(skidless_engine::Apart::Everywhere)));
        let file = call.line.as_ref().map_or(0, |line| self.text(&line.file));
        let function_id = self.functions.number((name, file)) as u64 + 1;
        Line { function_id, line: call.line.as_ref().map_or(0, |it| it.line.into()) }
    }

    /// The format gives every sample a value for each event, so the samples together can be far
    /// larger than the recording. Messages in a row read as one, so each is written by itself.
    fn write<'s>(
        mut self,
        samples: impl Iterator<Item = (Track, &'s [u32], Weight)>,
        findings: &[Finding],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut zipped = BufWriter::new(GzEncoder::new(out, Compression::fast()));
        for (track, stack, weight) in samples {
            let samples = vec![self.sample(track, stack, weight)];
            zipped
                .write_all(&messages::Profile { samples, ..Default::default() }.encode_to_vec())?;
        }
        zipped.write_all(&self.finish(findings).encode_to_vec())?;
        zipped.into_inner()?.try_finish()
    }

    fn sample(&mut self, track: Track, stack: &[u32], weight: Weight) -> Sample {
        let own = [weight.period.try_into().unwrap_or(i64::MAX), weight.samples.cast_signed()];
        let in_column = |it: &Section| if it.events.contains(&track.event) { own } else { [0; 2] };
        let values = Vec::from_iter(self.columns.iter().map(in_column)).into_flattened();
        if !self.threads.contains_key(&track) {
            let labels = self.labels(track);
            self.threads.insert(track, labels);
        }
        let location_ids = stack.iter().map(|&index| u64::from(index) + 1).collect();
        Sample { location_ids, values, labels: self.threads[&track].clone() }
    }

    fn labels(&mut self, track: Track) -> Vec<Label> {
        let host = self.profile.inputs[track.input].metadata.features.hostname.clone();
        let comm = track.task.map(|_| self.profile.show(track.comm).to_string());
        let mut labels = Vec::new();
        for (key, text) in [("host", host), ("comm", comm)] {
            let Some(text) = text else { continue };
            labels.push(Label { key: self.text(key), text: self.text(&text), number: 0 });
        }
        for (key, id) in track.task.iter().flat_map(|it| [("pid", it.0), ("tid", it.1)]) {
            labels.push(Label { key: self.text(key), text: 0, number: id.into() });
        }
        labels
    }

    /// Each column has two: its period, and its number of samples.
    fn sample_types(&mut self) -> Vec<ValueType> {
        let names = distinct_event_names(self.profile);
        let mut types = Vec::new();
        for Section { name, events, .. } in &self.columns {
            let name = if let [event] = events[..] { &names[event.0 as usize] } else { name };
            let is_time = counts_nanoseconds(self.profile, events[0]);
            let is_size = self.profile.event(events[0]).capabilities.counts_bytes;
            let unit = if is_size { "bytes" } else { "count" };
            types.push((name.clone(), if is_time { "nanoseconds" } else { unit }));
            types.push((format!("{name}_samples"), "count"));
        }
        if types.is_empty() {
            // pprof refuses a profile without any.
            types.push(("samples".into(), "count"));
        }
        let number =
            |(name, unit): (String, _)| ValueType { name: self.text(&name), unit: self.text(unit) };
        types.into_iter().map(number).collect()
    }

    fn finish(mut self, findings: &[Finding]) -> messages::Profile {
        let sample_types = self.sample_types();
        // pprof opens on the first event, or on the sum that it is part of.
        let has_first = |it: &Section| it.events.contains(&self.columns[0].events[0]);
        let opening =
            sample_types[2 * self.columns.iter().rposition(has_first).unwrap_or(0)].clone();
        let comments = findings.iter().map(|it| self.text(&format!("warning: {it}"))).collect();
        let function = |(id, &(name, file)): (u64, &(u64, u64))| Function { id, name, file };
        // The clocks of several recordings need not be the same one.
        let span = self.profile.time_span().filter(|_| self.profile.inputs.len() == 1);
        messages::Profile {
            default_sample_type: opening.name,
            period_type: Some(opening),
            sample_types,
            comments,
            functions: (1..).zip(&self.functions.items).map(function).collect(),
            strings: self.strings.items,
            time_nanos: start_date(self.profile).unwrap_or(0),
            duration_nanos: span.map_or(0, |(first, last)| last - first),
            ..self.message
        }
    }
}
