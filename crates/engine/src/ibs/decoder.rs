//! From a recording's description of its machine to decoded registers.

use skidless_hardware::ibs::{self, Cpu, Unit};
use skidless_perfdata::{Attr, Event, EventType, Features, Metadata, SampleType};

use crate::Sample;

/// The core events that Linux hands to `ibs_op` when they are precise: cycles and retired ops.
const REDIRECTED: [(EventType, u64); 3] =
    [(EventType::HARDWARE, 0), (EventType::RAW, 0x76), (EventType::RAW, 0xc1)];

/// What it takes to read the raw data of one event's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoder {
    pub unit: Unit,
    pub cpu: Cpu,
}

impl Decoder {
    /// For each event: `None` unless it is IBS, its samples hold the registers and the CPU is named.
    pub(crate) fn of_each(Metadata { events, features, .. }: &Metadata) -> Vec<Option<Self>> {
        let cpu = amd_cpu(features);
        let of = |Event { attr, .. }: &Event| {
            let cpu = cpu.filter(|_| attr.sample_type.contains(SampleType::RAW))?;
            Some(Self { unit: Self::unit_of(attr, features)?, cpu })
        };
        events.list().iter().map(of).collect()
    }

    /// The unit that samples an event, with or without its registers.
    pub fn unit_of(attr: &Attr, features: &Features) -> Option<Unit> {
        if attr.precise_ip > 0 && REDIRECTED.contains(&(attr.kind, attr.config)) {
            return amd_cpu(features).map(|_| Unit::Op);
        }
        let (_, pmu) = features.pmu_types.iter().find(|(kind, _)| *kind == attr.kind.0)?;
        [Unit::Op, Unit::Fetch].into_iter().find(|unit| unit.name() == pmu)
    }

    #[inline]
    pub fn decode(self, raw: &[u8]) -> Result<ibs::Sample, ibs::Error> {
        ibs::Sample::parse(self.unit, self.cpu, raw)
    }
}

/// The recorded CPU, if it is one that can have IBS.
pub fn amd_cpu(features: &Features) -> Option<Cpu> {
    let mut parts = features.cpu_id.as_deref()?.split(',');
    parts.next().filter(|vendor| ["AuthenticAMD", "HygonGenuine"].contains(vendor))?;
    let mut number = || parts.next()?.trim().parse().ok();
    Some(Cpu::new(number()?, number()?))
}

impl Sample<'_> {
    /// The decoded registers, if IBS took the sample, recorded them and marked them as valid.
    #[inline]
    pub fn ibs(&self) -> Option<ibs::Sample> {
        self.input.ibs[self.owner as usize]?.decode(self.raw()?).ok()
    }
}
