//! Recordings made record by record, so that every count is known.

use skidless_perfdata::*;

use crate::Scratch;

pub struct Made {
    pub events: Vec<Event>,
    records: Vec<u8>,
    pub time: u64,
    pub features: Features,
}

/// Function `n` of the made kernel is at `KERNEL + 0x100 * n`.
const KERNEL: u64 = 0xffff_ffff_9000_0000;
const FUNCTIONS: [&str; 7] =
    ["_text", "root", "a", "b", "leaf", "_raw_spin_unlock_irqrestore", "_etext"];

impl Made {
    pub fn new(names: &[&str]) -> Self {
        use SampleType as S;
        let attr = Attr {
            kind: EventType::SOFTWARE,
            sample_type: S::IDENTIFIER
                | S::IP
                | S::TID
                | S::TIME
                | S::CPU
                | S::PERIOD
                | S::CALLCHAIN,
            flags: AttrFlags::SAMPLE_ID_ALL,
            ..Attr::default()
        };
        let event = |(id, name): (u64, &&str)| {
            let config = if *name == "dummy" { 9 } else { 0 };
            Event { attr: Attr { config, ..attr }, ids: vec![id], name: Some(name.to_string()) }
        };
        let mut made = Self {
            events: (1..).zip(names).map(event).collect(),
            records: vec![],
            time: 0,
            features: Features::default(),
        };
        made.map(Misc::KERNEL, -1, KERNEL, "[kernel.kallsyms]_text");
        made.time = 1_000_000_000;
        made
    }

    /// Makes each event the tracepoint that it is named after. `formats` has the lines of each one's
    /// `format` file, from its fields on.
    pub fn as_tracepoints(&mut self, formats: &[&str]) {
        let mut data = b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0".to_vec();
        for header in ["header_page", "header_event"] {
            data.extend(header.bytes().chain([0; 9]));
        }
        data.extend([0, formats.len() as u32].into_iter().flat_map(u32::to_le_bytes));
        for ((event, fields), id) in self.events.iter_mut().zip(formats).zip(7..) {
            let attr = &mut event.attr;
            (attr.kind, attr.config, attr.sample_period) = (EventType::TRACEPOINT, id, 1);
            attr.sample_type |= SampleType::RAW;
            let (system, name) = event.name.as_ref().and_then(|it| it.split_once(':')).unwrap();
            let format = format!("name: {name}\nID: {id}\nformat:\n{fields}");
            data.extend(system.bytes().chain([0]).chain(1u32.to_le_bytes()));
            data.extend((format.len() as u64).to_le_bytes().into_iter().chain(format.bytes()));
        }
        data.extend([0; 16]);
        self.features.tracing_data = Some(data);
    }

    pub fn side_band(&mut self, event: usize, misc: Misc, record: SideBand) {
        let trailer =
            Trailer { time: Some(self.time), id: Some(event as u64 + 1), ..Trailer::default() };
        record.encode(misc, &trailer, &self.events[event].attr, &mut self.records);
    }

    /// A context switch of the process's first thread, which `misc` describes.
    pub fn switch(&mut self, misc: Misc, pid: i32) {
        let (time, task) = (Some(self.time), Some((pid, pid)));
        let trailer = Trailer { time, task, id: Some(1), ..Trailer::default() };
        SideBand::Switch.encode(misc, &trailer, &self.events[0].attr, &mut self.records);
    }

    pub fn map(&mut self, misc: Misc, pid: i32, start: u64, path: &str) {
        self.side_band(0, misc, SideBand::Mmap(page(pid, start, path)));
    }

    pub fn name(&mut self, misc: Misc, pid: i32, name: &str) {
        self.side_band(0, misc, SideBand::Comm { pid, tid: pid, name: name.as_bytes() });
    }

    pub fn note(&mut self, key: &str, value: &str) {
        encode_note(&Note { event_id: 1, key: key.into(), value: value.into() }, &mut self.records);
    }

    /// Each sample comes a millisecond after the one before.
    pub fn add(&mut self, event: usize, count: usize, sample: SampleFields) {
        for _ in 0..count {
            let sample = SampleFields {
                id: event as u64 + 1,
                time: self.time,
                tid: sample.pid,
                ..sample.clone()
            };
            sample.encode(&self.events[event].attr, &mut self.records);
            self.time += 1_000_000;
        }
    }

    pub fn write(&self, scratch: &Scratch) {
        let line = |(n, name): (u64, &str)| format!("{:x} T {name}\n", KERNEL + 0x100 * n);
        scratch.write("kallsyms", (0..).zip(FUNCTIONS).map(line).collect::<String>());
        let file = std::fs::File::create(scratch.path("perf.data")).unwrap();
        let mut writer = Writer::file(file, &self.events).unwrap();
        writer.write(&self.records).unwrap();
        writer.finish(&self.events, &self.features).unwrap();
    }
}

/// The mapping of one page, whose offset in its file is its address.
pub fn page(pid: i32, start: u64, path: &str) -> Mmap<'_> {
    Mmap {
        pid,
        tid: pid,
        start,
        len: 0x1000,
        file_offset: start,
        identity: FileIdentity::PathOnly,
        protection: 0,
        flags: 0,
        path: path.as_bytes(),
    }
}

/// A sample in the made kernel. `stack` names its functions from the root.
pub fn in_kernel(stack: &str) -> SampleFields {
    let address =
        |name| KERNEL + 0x100 * FUNCTIONS.iter().position(|it| *it == name).unwrap() as u64 + 8;
    let callchain: Vec<u64> =
        [Callchain::KERNEL].into_iter().chain(stack.rsplit(';').map(address)).collect();
    SampleFields {
        misc: Misc::KERNEL,
        pid: 1,
        period: 1,
        ip: callchain[1],
        callchain,
        ..Default::default()
    }
}

pub fn in_process(pid: i32, ip: u64) -> SampleFields {
    SampleFields { misc: Misc::USER, pid, period: 1, ip, ..Default::default() }
}
