//! Encoding the samples of one burst.

use skidless_perfdata::{Attr, Misc, SampleFields};

use super::timer::Tick;

pub(super) struct Samples<'a> {
    pub attr: &'a Attr,
    /// The nanoseconds that the burst stands for.
    pub period: u64,
    pub fields: SampleFields,
    out: &'a mut Vec<u8>,
}

impl<'a> Samples<'a> {
    /// `time` is that of the stop, when the mappings were those that the burst has seen.
    pub fn new(attr: &'a Attr, tick: &Tick, time: u64, out: &'a mut Vec<u8>) -> Self {
        let &Tick { id, pid, tid, cpu, .. } = tick;
        let (misc, stream_id) = (Misc::USER, id);
        let fields =
            SampleFields { misc, id, stream_id, pid, tid, cpu, time, ..SampleFields::default() };
        Self { attr, period: attr.sample_period * u64::from(tick.stretch), fields, out }
    }

    /// Writes `fields`. Each sample is a nanosecond later, which keeps their order in any reader.
    pub fn push(&mut self, ip: u64, period: u64) {
        (self.fields.ip, self.fields.period) = (ip, period.max(1));
        self.fields.encode(self.attr, self.out);
        self.fields.time += 1;
    }
}
