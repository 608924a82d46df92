//! IBS recordings made register by register.

use skidless_perfdata::*;

use crate::rig::{Rig, Weight, sum};

pub const ZEN4: &str = "AuthenticAMD,25,17,1";
pub const MILAN: &str = "AuthenticAMD,25,1,1";

pub const LOAD: u64 = 1;
pub const STORE: u64 = 1 << 1;
pub const MISS: u64 = 1 << 7;
pub const VALID: u64 = 0b11 << 17;
pub const COUNTS_OPS: u64 = 1 << 19;

/// An op, or a fetch. Its other fields follow from its number.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub is_fetch: bool,
    pub period: u64,
    pub cpu: u32,
    pub control: u64,
    pub data: [u64; 3],
}

impl Tag {
    pub fn op(period: u64, data3: u64) -> Self {
        Self { is_fetch: false, period, cpu: 0, control: VALID | COUNTS_OPS, data: [0, 0, data3] }
    }

    pub fn has(&self, bits: u64) -> bool {
        self.data[2] & bits == bits
    }

    /// Only a load that missed has one.
    pub fn latency(&self) -> Option<u64> {
        self.has(LOAD | MISS).then_some(self.data[2] >> 32 & 0xffff)
    }
}

/// Loads, stores and other ops on three CPUs, with a latency in every one, valid or not.
pub fn mixture(count: u64) -> Vec<Tag> {
    let tag = |n: u64| {
        let kind = [LOAD, LOAD | MISS, STORE, 0, LOAD | MISS, STORE | MISS, LOAD][n as usize % 7];
        Tag {
            cpu: (n * n / 5 % 3) as u32,
            ..Tag::op(1600 + n % 11 * 16, kind | (n * 37 % 500) << 32)
        }
    };
    (0..count).map(tag).collect()
}

pub fn weight_of(tags: &[Tag], is_wanted: impl Fn(&Tag) -> bool) -> Weight {
    sum(tags.iter().filter(|tag| is_wanted(tag)).map(|tag| (1, tag.period)))
}

/// Sample `n` is at time `n + 1`, in the thread `even` or `odd`, called from one place.
pub fn recording(cpu: &str, tags: &[Tag]) -> Rig {
    recording_with(cpu, tags, &[])
}

pub fn recording_with(cpu: &str, tags: &[Tag], notes: &[Note]) -> Rig {
    use SampleType as S;
    let fields =
        S::IDENTIFIER | S::IP | S::TID | S::TIME | S::CPU | S::PERIOD | S::CALLCHAIN | S::RAW;
    let event = |kind, id, name: &str| {
        let (kind, flags) = (EventType(kind), AttrFlags::SAMPLE_ID_ALL);
        let attr =
            Attr { kind, flags, sample_type: fields, sample_period: 1600, ..Attr::default() };
        Event { attr, ids: vec![id], name: Some(name.into()) }
    };
    let events = [event(11, 1, "ibs_op//"), event(10, 2, "ibs_fetch//")];
    let mut records = Vec::new();
    notes.iter().for_each(|note| encode_note(note, &mut records));
    for (pid, name) in [(10, "even"), (11, "odd")] {
        let comm = SideBand::Comm { pid, tid: pid, name: name.as_bytes() };
        comm.encode(Misc::USER, &Trailer::default(), &events[0].attr, &mut records);
    }
    for (n, tag) in (0u64..).zip(tags) {
        let (ip, pid, [data, data2, data3]) = (0x1000 + n % 4, 10 + n as i32 % 2, tag.data);
        let registers = [tag.control, ip, data, data2, data3, 0x5000, 0x6000, ip + 8];
        let registers = registers.iter().take(if tag.is_fetch { 4 } else { 8 });
        let caps: u32 = if cpu == ZEN4 { 0xbff } else { 0x3ff };
        let Event { attr, ids, .. } = &events[usize::from(tag.is_fetch)];
        SampleFields {
            misc: Misc::USER,
            id: ids[0],
            ip,
            pid,
            tid: pid,
            time: n + 1,
            cpu: tag.cpu,
            period: tag.period,
            callchain: vec![Callchain::USER, ip, 0x9000],
            raw: caps
                .to_le_bytes()
                .into_iter()
                .chain(registers.flat_map(|it| it.to_le_bytes()))
                .collect(),
            ..SampleFields::default()
        }
        .encode(attr, &mut records);
    }
    let features = Features {
        arch: Some("x86_64".into()),
        cpu_id: Some(cpu.into()),
        pmu_types: vec![(10, "ibs_fetch".into()), (11, "ibs_op".into())],
        ..Features::default()
    };
    let rig = Rig::default();
    let file = std::fs::File::create(rig.0.path("perf.data")).unwrap();
    let mut writer = Writer::file(file, &events).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&events, &features).unwrap();
    rig
}
