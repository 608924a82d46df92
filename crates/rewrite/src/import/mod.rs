//! Turning a raw PEBS buffer into a recording.

mod maps;
mod samples;

pub use maps::{MapError, Region, read_input, regions_of_binary, regions_of_maps};
pub use samples::{Accesses, Decoding};

use std::collections::BTreeMap;

use skidless_findings::{Finding, Kind};
use skidless_hardware::pebs::{Drain, Owner, Report};
use skidless_perfdata::{
    Attr, BuildId, Event, Features, FileIdentity, Misc, Mmap, Note, SampleType, SideBand, Trailer,
    Writer, encode_note,
};

use crate::{Error, OutputFile, Written};

/// A buffer names no process, so all its samples are given to this one.
const PID: i32 = 1;
const UPPER_HALF: u64 = 1 << 63;
const FLUSHED_AT: usize = 1 << 20;

/// What a record is a sample of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PebsCounter {
    /// By its bit in the status register.
    Known(u32),
    /// Crediting it to any one event would be a guess.
    Unknown,
}

impl PebsCounter {
    const FIRST_FIXED: u32 = 32;

    fn of(owner: Owner) -> impl Iterator<Item = Self> {
        let bits = if let Owner::Counters(bits) = owner { bits } else { 0 };
        let known = (0..u64::BITS - bits.leading_zeros()).filter(move |bit| bits >> bit & 1 == 1);
        known.map(Self::Known).chain((bits == 0).then_some(Self::Unknown))
    }

    fn name(self) -> String {
        match self {
            Self::Known(bit @ Self::FIRST_FIXED..) => {
                format!("pebs-fixed{}", bit - Self::FIRST_FIXED)
            }
            Self::Known(bit) => format!("pebs-counter{bit}"),
            Self::Unknown => "pebs-unattributed".into(),
        }
    }
}

pub struct Import<'a> {
    pub records: Drain<'a>,
    pub decoding: Decoding,
    pub regions: &'a [Region],
    /// The name of the one thread.
    pub comm: &'a str,
}

impl Import<'_> {
    /// What the buffer holds.
    pub fn survey(&self) -> Report {
        let mut records = self.records.clone();
        records.by_ref().for_each(drop);
        records.report()
    }

    /// The buffer must hold a record.
    pub fn write(self, output: OutputFile) -> Result<Written, Error> {
        let path = output.path().to_owned();
        let failed = Error::writing(&path);
        let (counters, events) = self.events();
        let (features, findings) = (self.features(), self.findings(&events));
        let file = output.file().try_clone().map_err(&failed)?;
        let mut writer = match output.is_stream() {
            true => Writer::pipe(file, &events, &features),
            false => Writer::file(file, &events),
        }
        .map_err(&failed)?;
        let mut bytes = self.side_band(events.first().ok_or(Error::NoEvents)?, &findings);
        let mut samples = 0;
        for (record, owner) in self.records.clone() {
            for index in PebsCounter::of(owner).filter_map(|it| counters.binary_search(&it).ok()) {
                let Event { attr, ids, .. } = &events[index];
                let mut sample = self.decoding.sample(&record, attr);
                (sample.id, sample.pid, sample.tid) = (ids[0], PID, PID);
                sample.misc = sample.misc | self.mode_at(sample.ip);
                sample.encode(attr, &mut bytes);
                samples += 1;
            }
            if bytes.len() >= FLUSHED_AT {
                writer.write(&std::mem::take(&mut bytes)).map_err(&failed)?;
            }
        }
        writer.write(&bytes).map_err(&failed)?;
        let bytes = writer.data_size();
        writer.finish(&events, &features).map_err(&failed)?;
        output.commit()?;
        Ok(Written { samples, bytes, findings })
    }

    /// A hypervisor or a unikernel may lie in the upper half, and is still named by its regions.
    fn mode_at(&self, ip: u64) -> Misc {
        let is_mapped = || self.regions.iter().any(|region| region.addresses.contains(&ip));
        if ip >= UPPER_HALF && !is_mapped() { Misc::KERNEL } else { Misc::USER }
    }

    /// An event for each counter that occurs, with the fields that its records fill.
    fn events(&self) -> (Vec<PebsCounter>, Vec<Event>) {
        let mut attrs = BTreeMap::<PebsCounter, Attr>::new();
        for (record, owner) in self.records.clone() {
            for counter in PebsCounter::of(owner) {
                let attr = attrs.entry(counter).or_insert_with(|| self.decoding.attr(&record));
                self.decoding.widen(attr, &record);
            }
        }
        let event = |(id, (counter, &attr)): (u64, (&PebsCounter, _))| Event {
            attr,
            ids: vec![id],
            name: Some(counter.name()),
        };
        (attrs.keys().copied().collect(), (1..).zip(&attrs).map(event).collect())
    }

    fn features(&self) -> Features {
        let files = BTreeMap::from_iter(self.regions.iter().map(|it| (&it.path, &it.build_id)));
        let build_ids = files.into_iter().filter_map(|(path, id)| {
            Some(BuildId { in_kernel: false, id: id.clone()?, path: path.clone() })
        });
        Features {
            arch: Some("x86_64".into()),
            // The model is not known.
            cpu_id: Some("GenuineIntel".into()),
            build_ids: build_ids.collect(),
            ..Features::default()
        }
    }

    fn side_band(&self, event: &Event, findings: &[Finding]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for finding in findings {
            encode_note(&Note::finding(event.ids[0], finding), &mut bytes);
        }
        let trailer = Trailer { id: Some(event.ids[0]), task: Some((PID, PID)), ..<_>::default() };
        let mut add =
            |misc, record: SideBand| record.encode(misc, &trailer, &event.attr, &mut bytes);
        add(Misc::USER, SideBand::Comm { pid: PID, tid: PID, name: self.comm.as_bytes() });
        // So that --kallsyms can name the kernel's code.
        let kernel = Mmap {
            pid: -1,
            tid: 0,
            start: UPPER_HALF,
            len: UPPER_HALF - 1,
            file_offset: 0,
            identity: FileIdentity::PathOnly,
            protection: 0,
            flags: 0,
            path: b"[kernel.kallsyms]",
        };
        add(Misc::KERNEL, SideBand::Mmap(kernel));
        for region in self.regions {
            let (misc, mmap) = region.record(PID);
            add(misc, SideBand::Mmap(mmap));
        }
        bytes
    }

    fn findings(&self, events: &[Event]) -> Vec<Finding> {
        let (report, Decoding { accesses, tsc_khz, .. }) = (self.survey(), self.decoding);
        let has = |field| events.iter().any(|event| event.attr.sample_type.contains(field));
        let mut damage = format!("the PEBS buffer was not clean ({report})");
        if report.collisions + report.unowned > 0 {
            damage += &format!(
                "; those of no single counter are kept as {}",
                PebsCounter::Unknown.name()
            );
        }
        let loads = "records with a latency were taken for loads, with the source codes of Sandy \
                     Bridge to Golden Cove";
        let ticks = "times are TSC ticks, shown as if they were nanoseconds";
        let assumes_loads = accesses.is_none() && has(SampleType::DATA_SRC);
        let has_ticks = tsc_khz.is_none() && has(SampleType::TIME);
        let findings = [
            (!report.is_clean(), Kind::PebsBuffer, &*damage, "check the format and --counters"),
            (
                assumes_loads,
                Kind::AssumedLoads,
                loads,
                "import with --accesses to say what they are",
            ),
            (has_ticks, Kind::TscTime, ticks, "import with --tsc-khz"),
        ];
        let applying = findings.into_iter().filter(|(applies, ..)| *applies);
        applying.map(|(_, kind, text, remedy)| Finding::new(kind, text).remedy(remedy)).collect()
    }
}
