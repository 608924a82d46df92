//! Every record in the order of the file: its bytes, and what they mean.

use std::io::Write;

use skidless_engine::{Error, Source};
use skidless_perfdata::{
    Events, Metadata, Part, Record, RecordType, Records, Registers, Sample, SideBand, Trailer,
};
use skidless_pmu::sample::{Arch, DataSource};

use super::numbers::{Append, c_hex, hex_bytes};
use super::side_band;

/// Records that were compressed or byte-swapped are shown as they are after that, with offsets
/// that count on from the records before them.
pub fn dump(source: &Source, mut out: impl Write) -> Result<(), Error> {
    let (mut text, mut offset) = (Vec::new(), 0);
    let read = source.read(|chunk, _, _| {
        offset = chunk.offset.unwrap_or(offset);
        for record in Records(chunk.bytes) {
            text.clear();
            append_bytes(record, offset, &mut text);
            append_meaning(record, offset, chunk.metadata, &mut text);
            out.write_all(&text).map_err(Error::Output)?;
            offset += record.bytes().len() as u64;
        }
        Ok(())
    });
    read.and_then(|_| out.flush().map_err(Error::Output))
}

fn append_bytes(record: Record<'_>, offset: u64, out: &mut Vec<u8>) {
    let (kind, size) = (record.kind().0, record.bytes().len());
    out.format(format_args!("\n{} [{size:#x}]: event: {kind}\n.\n", c_hex(offset)));
    out.format(format_args!(". ... raw event: size {size} bytes\n"));
    for (number, line) in record.bytes().chunks(16).enumerate() {
        out.format(format_args!(".  {:04x}:  {:47}  ", 16 * number, hex_bytes(line, " ")));
        out.extend(
            line.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte } else { b'.' }),
        );
        out.push(b'\n');
    }
    out.push(b'\n');
}

fn sample<'a>(record: Record<'a>, events: &'a Events) -> Option<Sample<'a>> {
    Sample::parse(record, events.layout(events.of_sample(record).ok()??)).ok()
}

fn other<'a>(record: Record<'a>, events: &Events) -> Option<(SideBand<'a>, Trailer)> {
    SideBand::parse(record, events.layout(events.of_side_band(record)?).attr()).ok()
}

fn append_meaning(record: Record<'_>, offset: u64, metadata: &Metadata, out: &mut Vec<u8>) {
    let (kind, events) = (record.kind(), &metadata.events);
    let mut heading = |cpu: Option<u32>, time: Option<u64>| {
        out.extend(
            cpu.map(u64::from).iter().chain(&time).flat_map(|it| format!("{it} ").into_bytes()),
        );
        out.format(format_args!("{} [{:#x}]: ", c_hex(offset), record.bytes().len()));
    };
    if kind == RecordType::SAMPLE
        && let Some(sample) = sample(record, events)
    {
        heading(sample.cpu(), sample.time());
        let arch = metadata.features.arch.as_deref().unwrap_or(std::env::consts::ARCH);
        append_sample(&sample, Arch::from_name(arch), out);
    } else if kind != RecordType::SAMPLE
        && kind.is_from_kernel()
        && let Some((body, trailer)) = other(record, events)
    {
        heading(trailer.cpu, trailer.time);
        side_band::append(record, &body, None, out);
    } else {
        heading(None, None);
        let note = if kind.is_from_kernel() { ": malformed, or of no known event" } else { "" };
        out.format(format_args!("{}{note}\n", side_band::record_name(kind)));
    }
}

fn append_sample(sample: &Sample<'_>, arch: Arch, out: &mut Vec<u8>) {
    let (pid, tid) = sample.task().unwrap_or((-1, -1));
    let [ip, address] = [Part::Ip, Part::Address].map(|part| c_hex(sample.word(part).unwrap_or(0)));
    let (misc, period) = (sample.misc().0, sample.period().unwrap_or(0));
    out.format(format_args!(
        "PERF_RECORD_SAMPLE(IP, {misc:#x}): {pid}/{tid}: {ip} period: {period} addr: {address}\n"
    ));
    append_lists(sample, out);
    append_registers("user", sample.user_registers(), arch, out);
    append_registers("intr", sample.interrupt_registers(), arch, out);
    for (name, bytes) in
        [("raw", sample.raw()), ("ustack", sample.user_stack()), ("aux", sample.aux())]
    {
        if let Some(bytes) = bytes {
            out.format(format_args!("... {name}: size {}\n", bytes.len()));
        }
    }
    if let Some(weight) = sample.weight() {
        let extra = weight.extra.map(|(second, third)| format!(",{second:#x},{third:#x}"));
        out.format(format_args!("... weight: {}{}\n", weight.value, extra.unwrap_or_default()));
    }
    if let Some(word) = sample.word(Part::DataSource) {
        out.format(format_args!(" . data_src: {word:#x} {}\n", DataSource(word).script_text()));
    }
    for (name, part) in [
        ("identifier", Part::Identifier),
        ("id", Part::Id),
        ("stream id", Part::StreamId),
        ("transaction", Part::Transaction),
        ("phys_addr", Part::PhysicalAddress),
        ("cgroup", Part::Cgroup),
        ("data page size", Part::DataPageSize),
        ("code page size", Part::CodePageSize),
    ] {
        if let Some(word) = sample.word(part) {
            out.format(format_args!(" .. {name}: {word:#x}\n"));
        }
    }
}

fn append_lists(sample: &Sample<'_>, out: &mut Vec<u8>) {
    if let Some(chain) = sample.callchain() {
        out.format(format_args!("... FP chain: nr:{}\n", chain.0.len()));
        for (index, word) in chain.0.iter().enumerate() {
            out.format(format_args!("..... {index:2}: {word:016x}\n"));
        }
    }
    if let Some(branches) = sample.branches() {
        out.format(format_args!("... branch stack: nr:{}\n", branches.iter().len()));
        for (index, branch) in branches.iter().enumerate() {
            let (from, to, cycles) = (branch.from, branch.to, branch.flags.cycles().unwrap_or(0));
            out.format(format_args!("..... {index:2}: {from:016x} -> {to:016x} {cycles} cycles "));
            super::branches::append_flags(branch.flags, out);
            out.push(b'\n');
        }
    }
    if let Some(counters) = sample.counters() {
        out.text("... sample_read:\n");
        for counter in counters.iter() {
            let (id, value) = (counter.id.unwrap_or(0), counter.value);
            out.format(format_args!("..... id {id:016x}, value {value:016x}\n"));
        }
    }
}

fn append_registers(whose: &str, registers: Option<Registers<'_>>, arch: Arch, out: &mut Vec<u8>) {
    let Some(registers) = registers else { return };
    let (mask, bits) = (registers.mask, 32 * registers.abi as u8);
    out.format(format_args!("... {whose} regs: mask {mask:#x} ABI {bits}-bit\n"));
    for (bit, value) in registers.iter() {
        let name = arch.register_name(bit.into()).unwrap_or("unknown");
        out.format(format_args!(".... {name:5} {value:#018x}\n"));
    }
}
