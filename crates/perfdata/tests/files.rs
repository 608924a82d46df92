//! Whole recordings: written, read back, cut, and told apart by event.

use std::io::{Read, Seek};

use skidless_perfdata::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    File,
    Unfinished,
    Pipe,
}

fn event(name: &str, sample_type: SampleType, ids: &[u64]) -> Event {
    let attr = Attr { sample_type, sample_period: 1, ..Attr::default() };
    Event { attr, ids: ids.to_vec(), name: Some(name.into()) }
}

fn two_events() -> Vec<Event> {
    let common = SampleType::IDENTIFIER | SampleType::IP;
    vec![event("a", common, &[7]), event("b", common | SampleType::CALLCHAIN, &[8, 9])]
}

fn features() -> Features {
    Features {
        hostname: Some("host".into()),
        build_ids: vec![BuildId { in_kernel: false, id: vec![1; 16], path: b"/bin/x".to_vec() }],
        command_line: vec!["skidless".into(), "record".into()],
        pmu_caps: vec![("ibs_op".into(), vec![("ldlat".into(), "1".into())])],
        groups: vec![Group { name: "g".into(), leader: 0, members: 2 }],
        clock_data: Some(ClockData { clock_id: 1, wall_time: 2, clock_time: 3 }),
        ..Features::default()
    }
}

/// Sample `n` has the address `n`, and the events take turns. Each batch is one write.
fn batches(events: &[Event], count: u64) -> Vec<Vec<u8>> {
    let sample = |ip: u64| {
        let event = &events[ip as usize % events.len()];
        let (id, mut bytes) = (event.ids.last().copied().unwrap_or(0), Vec::new());
        SampleFields { id, ip, callchain: vec![ip; 2], ..<_>::default() }
            .encode(&event.attr, &mut bytes);
        bytes
    };
    (0..count).map(sample).collect()
}

fn write(form: Form, events: &[Event], batches: &[Vec<u8>]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    let mut writer = match form {
        Form::Pipe => Writer::pipe(file.try_clone().unwrap(), events, &features()).unwrap(),
        _ => Writer::file(file.try_clone().unwrap(), events).unwrap(),
    };
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    if form != Form::Unfinished {
        writer.finish(events, &features()).unwrap();
    }
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Each sample's event and address.
fn read(bytes: &[u8]) -> Result<(Vec<(usize, u64)>, Metadata), Error> {
    let mut reader = Reader::open(&bytes, bytes.len() as u64)?;
    let mut samples = Vec::new();
    while let Some(chunk) = reader.next_chunk()? {
        for record in Records(chunk.bytes).filter(|record| record.kind() == RecordType::SAMPLE) {
            let event = chunk.metadata.events.of_sample(record)?.unwrap();
            let sample = Sample::parse(record, chunk.metadata.events.layout(event)).unwrap();
            samples.push((event, sample.ip().unwrap()));
        }
    }
    Ok((samples, reader.into_metadata()))
}

fn in_turns(count: u64) -> Vec<(usize, u64)> {
    (0..count).map(|ip| (ip as usize % 2, ip)).collect()
}

fn compressed(records: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    Compressor::new(1).unwrap().compress(records, &mut out).unwrap();
    out
}

#[test]
fn files_and_pipes_read_back() {
    let events = two_events();
    let plain = batches(&events, 30_000).concat();
    for form in [Form::File, Form::Pipe] {
        for data in [plain.clone(), compressed(&plain)] {
            let (samples, metadata) = read(&write(form, &events, &[data])).unwrap();
            assert_eq!(samples, in_turns(30_000));
            assert_eq!(metadata.events.list(), events);
            assert_eq!(metadata.features.hostname, features().hostname);
            assert_eq!((metadata.features, metadata.damage), (features(), vec![]));
        }
    }
}

#[test]
fn every_cut_keeps_every_whole_sample() {
    let events = two_events();
    let plain = batches(&events, 6);
    let packed = plain.iter().map(|batch| compressed(batch)).collect();
    for (batches, is_plain) in [(plain, true), (packed, false)] {
        for form in [Form::File, Form::Unfinished, Form::Pipe] {
            let whole = write(form, &events, &batches);
            let end_of =
                |batch: &Vec<u8>| memchr::memmem::find(&whole, batch).unwrap() + batch.len();
            let ends: Vec<usize> = batches.iter().map(end_of).collect();
            for cut in 8..whole.len() {
                let (samples, metadata) = read(&whole[..cut]).unwrap();
                let expected = ends.iter().filter(|&&end| end <= cut).count() as u64;
                assert!(samples.starts_with(&in_turns(expected)), "{form:?} cut at {cut}");
                assert!(!is_plain || samples.len() as u64 == expected, "{form:?} cut at {cut}");
                // Before its opening note, a pipe that ends between two records looks whole.
                let visible = form != Form::Pipe || cut >= ends[0];
                assert!(!visible || !metadata.damage.is_empty(), "{form:?} cut at {cut}");
            }
        }
    }
}

#[test]
fn ids_in_different_places_still_tell_events_apart() {
    let by_id = SampleType::IP | SampleType::ID;
    let events = [event("a", by_id, &[70]), event("b", by_id | SampleType::TIME, &[80])];
    assert_eq!(read(&write(Form::File, &events, &batches(&events, 4))).unwrap().0, in_turns(4));
}

#[test]
fn events_without_ids_are_told_apart_by_size_or_named_in_an_error() {
    let pair =
        |second| [event("a", SampleType::IP | SampleType::TID, &[]), event("b", second, &[])];
    let events = pair(SampleType::IP);
    assert_eq!(read(&write(Form::File, &events, &batches(&events, 4))).unwrap().0, in_turns(4));
    let events = pair(SampleType::IP | SampleType::TIME);
    let error = read(&write(Form::File, &events, &batches(&events, 4))).unwrap_err();
    assert!(error.to_string().contains("`a` and `b` cannot be told apart"), "{error}");
}

#[test]
fn an_unknown_sample_bit_is_an_error() {
    let events = [event("a", SampleType::from_bits_retain(1 | 1 << 25), &[1])];
    let error = read(&write(Form::File, &events, &[])).unwrap_err();
    assert!(error.to_string().contains("sample_type bits (0x2000000)"), "{error}");
}

#[test]
fn a_compression_bomb_is_refused() {
    let mut round = Vec::new();
    encode_record(RecordType::FINISHED_ROUND, Misc::default(), &mut round, |body| {
        body.resize(0xfff8, 0)
    });
    let stream = zstd::encode_all(&round.repeat(2500)[..], 1).unwrap();
    let mut record = (81 | (stream.len() as u64 + 8) << 48).to_le_bytes().to_vec();
    record.extend(stream);
    let error = read(&write(Form::File, &two_events(), &[record])).unwrap_err();
    assert!(matches!(error, Error::ExpandsTooFar { .. }), "{error}");
}
