//! What the recorder must know of code to give samples their allocation sites.

use foldhash::HashMap;
use skidless_binary::disassembly::Pointer;
use skidless_heap::Code;
use skidless_perfdata::{CpuMode, Misc, Record, SampleFields};

use super::Driver;
use crate::{Resolver, Sample, Site, Trigger};

/// By the sampled place.
#[derive(Default)]
pub(super) struct Pointers(HashMap<Site, Option<Pointer>>);

impl Driver {
    /// For each sample, an address within the object that it touches.
    pub fn data_addresses<'a>(
        &mut self,
        samples: impl Iterator<Item = Record<'a>>,
    ) -> Vec<Option<u64>> {
        let mut resolver = Resolver::new(&self.profile);
        let addresses = samples.map(|record| {
            let sample = self.profile.live_sample(record)?;
            sample.memory().address.or_else(|| self.pointers.address(&sample, &mut resolver))
        });
        addresses.collect()
    }

    pub fn whose_code(&self, (pid, tid): (i32, i32), time: u64, return_address: u64) -> Code {
        let events = &self.profile.inputs[0].metadata.events;
        let (mut record, id) = (Vec::new(), events.list()[0].ids.first().copied().unwrap_or(0));
        let fields = SampleFields { misc: Misc::USER, id, pid, tid, time, ..Default::default() };
        fields.encode(&events.list()[0].attr, &mut record);
        let sample = Record::first(&record).and_then(|it| self.profile.live_sample(it));
        let code =
            sample.and_then(|it| Resolver::new(&self.profile).whose_code(&it, return_address));
        code.unwrap_or(Code::Library)
    }
}

impl Pointers {
    fn address(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Option<u64> {
        let is_current = sample.capabilities().trigger == Trigger::Interrupt
            && sample.misc().cpu_mode() == CpuMode::User;
        let registers = sample.user_registers().filter(|_| is_current)?;
        let sampled = resolver.frame(sample)?.site.map(|id| resolver.site(id))?;
        let pointer = *self.0.entry(sampled).or_insert_with(|| {
            let cause = resolver.cause(sample).map(|id| resolver.site(id))?;
            resolver
                .profile
                .binaries
                .load(cause.binary)?
                .pointer_of(cause.position, sampled.position)
        });
        pointer?.value(|bit| registers.get(bit))
    }
}
