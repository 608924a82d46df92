//! From version 6.16, perf keeps the thread, the period and the call chain of an `offcpu-time`
//! sample in its raw payload. They are moved to their usual places, where older versions have them.

use crate::cursor::Cursor;
use crate::{
    Attr, Event, Events, Layout, Malformed, Misc, Record, RecordType, Records, Sample,
    SampleFields, SampleType as S,
};

/// The event's index, and its layout in the file.
#[derive(Clone, Debug)]
pub(super) struct Embedded(usize, Layout);

impl Embedded {
    /// Gives such an event, if there is one, the attr that its samples will have.
    pub fn take_over(events: &mut Events) -> Option<Self> {
        let is_embedded = |it: &Event| {
            it.attr.is_bpf_output()
                && it.attr.sample_type.contains(S::RAW)
                && it.name.as_deref() == Some("offcpu-time")
        };
        let index = events.list().iter().position(is_embedded)?;
        let stored = events.layout(index).clone();
        let kept = S::IDENTIFIER | S::ID | S::IP | S::TID | S::TIME | S::CPU | S::CGROUP;
        let sample_type = stored.attr().sample_type & kept | S::PERIOD | S::CALLCHAIN;
        events.set_attr(index, Attr { sample_type, ..*stored.attr() });
        Some(Self(index, stored))
    }

    /// Copies the records. A sample whose payload is cut short keeps only its id, and so is
    /// counted as malformed.
    pub fn convert(&self, bytes: &[u8], events: &Events, out: &mut Vec<u8>) {
        for record in Records(bytes) {
            let is_own = record.kind() == RecordType::SAMPLE
                && events.of_sample(record).is_ok_and(|event| event == Some(self.0));
            let attr = events.layout(self.0).attr();
            match is_own.then(|| self.fields(record)) {
                None => out.extend_from_slice(record.bytes()),
                Some(Ok(fields)) => fields.encode(attr, out),
                Some(Err(Malformed)) => {
                    crate::encode_record(record.kind(), Misc::USER, out, |out| {
                        out.extend(record.body().iter().take(8));
                    })
                }
            }
        }
    }

    fn fields(&self, record: Record<'_>) -> Result<SampleFields, Malformed> {
        /// Far more than perf collects, and few enough to fit a record.
        const LONGEST_CHAIN: u64 = 4096;
        let sample = Sample::parse(record, &self.1)?;
        let mut raw = Cursor::little(sample.raw().ok_or(Malformed)?);
        let (pid, tid, period, length) = (raw.i32()?, raw.i32()?, raw.u64()?, raw.u64()?);
        let callchain = Vec::from_iter(raw.words(length)?.iter().take(LONGEST_CHAIN as usize));
        Ok(SampleFields {
            misc: Misc::USER,
            id: sample.id().unwrap_or(0),
            // The chain begins with the marker of user mode.
            ip: callchain.get(1).copied().unwrap_or(0),
            time: sample.time().unwrap_or(0),
            cpu: sample.cpu().unwrap_or(0),
            cgroup: raw.u64()?,
            pid,
            tid,
            period,
            callchain,
            ..SampleFields::default()
        })
    }
}
