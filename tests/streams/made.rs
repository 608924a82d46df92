//! Small recordings whose contents are known.

use std::fs::File;

use skidless_perfdata::{
    Attr, AttrFlags, BuildId, Event, EventType, Features, FileIdentity, Misc, Mmap, SampleFields,
    SampleType, SideBand, Trailer, Writer,
};

use crate::rig::Rig;

pub const CODE: u64 = 0x40_0000;
pub const KERNEL: u64 = 0xffff_ffff_8100_0000;

#[derive(Clone)]
pub struct Made {
    pub events: Vec<Event>,
    pub features: Features,
    pub records: Vec<u8>,
}

impl Made {
    /// Each event has the usual fields and the given ones. Its id is its index plus 1.
    pub fn new(events: &[(&str, SampleType)]) -> Self {
        let usual = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::PERIOD;
        let event = |(id, &(name, fields)): (u64, &(&str, SampleType))| {
            let attr = Attr {
                kind: EventType::SOFTWARE,
                config: id - 1,
                sample_period: 100,
                sample_type: usual | fields,
                flags: AttrFlags::SAMPLE_ID_ALL,
                ..Attr::default()
            };
            Event { attr, ids: vec![id], name: Some(name.into()) }
        };
        let features = Features { arch: Some("x86_64".into()), ..Features::default() };
        Self { events: (1..).zip(events).map(event).collect(), features, records: Vec::new() }
    }

    /// Process 7 runs `/bin/PROGRAM`, with a sample at each of `times`.
    pub fn of_program(program: &str, times: impl IntoIterator<Item = u64>) -> Self {
        let mut made = Self::new(&[("clock", SampleType::empty())]);
        made.start(program);
        times.into_iter().for_each(|time| made.sample(0, fields(time)));
        made
    }

    /// Two events of different layouts, which take turns.
    pub fn of_two_events(samples: u64) -> Self {
        let id = SampleType::IDENTIFIER;
        let mut made =
            Self::new(&[("clock", id | SampleType::CALLCHAIN), ("faults", id | SampleType::ADDR)]);
        made.start("both");
        for time in 1..=samples {
            made.sample(time as usize % 2, SampleFields { callchain: vec![CODE], ..fields(time) });
        }
        made
    }

    pub fn start(&mut self, program: &str) {
        self.add(0, Misc::USER, 0, SideBand::Comm { pid: 7, tid: 7, name: program.as_bytes() });
        self.map(7, CODE, &format!("/bin/{program}"));
    }

    /// Process -1 is the kernel.
    pub fn map(&mut self, pid: i32, start: u64, path: &str) {
        let mmap = Mmap {
            pid,
            tid: pid,
            start,
            len: 1 << 20,
            file_offset: if pid < 0 { start } else { 0 },
            identity: FileIdentity::PathOnly,
            protection: 0,
            flags: 0,
            path: path.as_bytes(),
        };
        self.add(0, if pid < 0 { Misc::KERNEL } else { Misc::USER }, 0, SideBand::Mmap(mmap));
    }

    pub fn identify(&mut self, path: &str, id: &[u8]) {
        let in_kernel = path.starts_with('[');
        self.features.build_ids.push(BuildId { in_kernel, id: id.into(), path: path.into() });
    }

    pub fn add(&mut self, event: usize, misc: Misc, time: u64, record: SideBand<'_>) {
        let Event { attr, ids, .. } = &self.events[event];
        let trailer = Trailer {
            task: Some((7, 7)),
            time: Some(time),
            id: Some(ids[0]),
            ..Trailer::default()
        };
        record.encode(misc, &trailer, attr, &mut self.records);
    }

    pub fn sample(&mut self, event: usize, fields: SampleFields) {
        let Event { attr, ids, .. } = &self.events[event];
        SampleFields { id: ids[0], ..fields }.encode(attr, &mut self.records);
    }

    pub fn save(&self, rig: &Rig, name: &str) -> Vec<u8> {
        self.finish(Writer::file(File::create(rig.path(name)).unwrap(), &self.events).unwrap());
        rig.read(name)
    }

    pub fn save_as_pipe(&self, rig: &Rig, name: &str) -> Vec<u8> {
        let file = File::create(rig.path(name)).unwrap();
        self.finish(Writer::pipe(file, &self.events, &self.features).unwrap());
        rig.read(name)
    }

    fn finish(&self, mut writer: Writer) {
        writer.write(&self.records).unwrap();
        writer.finish(&self.events, &self.features).unwrap();
    }

    pub fn compressed(mut self) -> Self {
        let mut compressor = skidless_perfdata::Compressor::new(1).unwrap();
        compressor.compress(&std::mem::take(&mut self.records), &mut self.records).unwrap();
        self.features.compression = Some(compressor.feature());
        self
    }
}

/// A sample of process 7, whose address and period tell its time.
pub fn fields(time: u64) -> SampleFields {
    let (ip, period) = (CODE + time % 4096, 100 + time);
    SampleFields { misc: Misc::USER, pid: 7, tid: 7, time, ip, period, ..SampleFields::default() }
}
