//! Any bytes as a recording, down to every field of every sample and side-band record.

#![no_main]

use std::hint::black_box;

use skidless_perfdata::{
    Error, Events, Part, Reader, Record, RecordType, Records, Sample, SideBand,
};

fn read_sample(sample: &Sample<'_>) {
    for &part in Part::ALL {
        assert!(sample.range(part).end <= sample.record().bytes().len());
        black_box(sample.word(part));
    }
    black_box((sample.period(), sample.raw(), sample.user_stack(), sample.weight(), sample.aux()));
    black_box(sample.counters().map(|counters| counters.iter().last()));
    black_box(sample.callchain().map(|chain| chain.entries().last()));
    black_box(sample.branches().map(|stack| stack.iter().next_back()));
    for registers in [sample.user_registers(), sample.interrupt_registers()].into_iter().flatten() {
        assert!(registers.iter().all(|(bit, value)| registers.get(bit) == Some(value)));
    }
}

fn read_record(record: Record<'_>, events: &Events) -> Result<(), Error> {
    if record.kind() == RecordType::SAMPLE {
        if let Some(event) = events.of_sample(record)? {
            Sample::parse(record, events.layout(event)).iter().for_each(read_sample);
        }
    } else if let Some(event) = events.of_side_band(record) {
        black_box(SideBand::parse(record, events.layout(event).attr()).ok());
    }
    Ok(())
}

fn read(bytes: &[u8]) -> Result<(), Error> {
    let mut reader = Reader::open(&bytes, bytes.len() as u64)?;
    while let Some(chunk) = reader.next_chunk()? {
        black_box(chunk.metadata.features.topology());
        let mut records = Records(chunk.bytes);
        records.try_for_each(|record| read_record(record, &chunk.metadata.events))?;
        assert!(records.0.is_empty(), "a chunk holds whole records");
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    black_box(read(bytes).map_err(|error| error.to_string()).ok());
});
