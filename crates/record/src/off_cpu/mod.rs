//! The samples of `offcpu-time`. They are made on the writer thread, from the watcher's observations,
//! and then filtered and unwound like the kernel's.

mod accounts;
mod classes;
#[cfg(test)]
mod tests;

use skidless_perfdata::{
    Attr, Callchain, CpuMode, Events, LARGEST_RECORD, Misc, RecordType, Records, Sample,
    SampleFields,
};
use skidless_pmu::Plan;
use skidless_pmu::sample::Arch;
use skidless_pmu::software::UNKNOWN_REGISTER;
use skidless_waits::{Call, State, UNSAMPLED_ADDRESS, Wait};

use crate::watch::{Look, Observation};
use accounts::{Accounts, Entry};

/// An event's attr, and the id of the samples that the recorder makes for it.
type Made = (Attr, u64);

pub(crate) struct OffCpu<'a> {
    events: &'a Events,
    /// The index of the event whose samples say where threads run.
    sampler: usize,
    waits: Made,
    /// The timer that accounts for all running time, if there is one.
    timer: Option<Made>,
    accounts: Accounts,
    out: Vec<u8>,
}

impl<'a> OffCpu<'a> {
    /// `None` unless the plan has the event. The last id of each event is the recorder's own.
    pub fn new(plan: &Plan, events: &'a Events) -> Option<Self> {
        let made =
            |index: usize| Some((events.list()[index].attr, *events.list()[index].ids.last()?));
        let timer = plan.events.iter().position(|event| event.counts_unsampled);
        Some(Self {
            events,
            sampler: timer.unwrap_or(0),
            waits: made(plan.events.iter().position(|event| event.is_off_cpu())?)?,
            timer: timer.and_then(made),
            accounts: Accounts::default(),
            out: Vec::new(),
        })
    }

    /// Adds to `records`, which hold the kernel's samples up to the last observation at least.
    /// Gives how many samples it has added.
    pub fn apply(&mut self, observations: Vec<(u64, Observation)>, records: &mut Vec<u8>) -> u64 {
        let (events, sampler) = (self.events, self.sampler);
        let samples = Records(records).filter(|it| it.kind() == RecordType::SAMPLE);
        let own =
            samples.filter(|&it| events.of_sample(it).is_ok_and(|event| event == Some(sampler)));
        let mut samples =
            Vec::from_iter(own.flat_map(|it| Sample::parse(it, events.layout(sampler))));
        samples.sort_by_key(Sample::time);
        let mut samples = samples.into_iter().peekable();
        for (time, observation) in observations {
            while let Some(sample) = samples.next_if(|it| it.time() <= Some(time)) {
                self.add_sample(&sample);
            }
            self.accounts.observe(time, observation);
            self.write_entries();
        }
        samples.for_each(|sample| self.add_sample(&sample));
        let count = Records(&self.out).count() as u64;
        records.append(&mut self.out);
        count
    }

    /// A thread goes on where it was preempted, so its next sample stands for that place.
    fn add_sample(&mut self, sample: &Sample<'_>) {
        let Some((task, time)) = sample.task().zip(sample.time()) else { return };
        let period = self.timer.and(sample.period());
        let Some(entry) = self.accounts.sampled(task, time, period) else { return };
        let callchain = Vec::from_iter(sample.callchain().unwrap_or_default().0.iter());
        let registers = sample.user_registers().zip(sample.user_stack());
        let room = LARGEST_RECORD.saturating_sub(512 + 8 * callchain.len());
        let (user_registers, user_stack) =
            registers.map_or_else(Default::default, |(all, stack)| {
                (
                    Some((all.abi, self.registers(|bit| all.get(bit)))),
                    stack[..stack.len().min(room)].to_vec(),
                )
            });
        let misc =
            if sample.misc().cpu_mode() == CpuMode::User { Misc::USER } else { Misc::KERNEL };
        let ip = sample.ip().unwrap_or(0);
        let place =
            SampleFields { misc, ip, callchain, user_registers, user_stack, ..Default::default() };
        self.write(&entry, place);
    }

    fn registers(&self, value: impl Fn(u8) -> Option<u64>) -> Vec<u64> {
        let bits = (0..64).filter(|bit| self.waits.0.sample_regs_user >> bit & 1 != 0);
        bits.map(|bit| value(bit).unwrap_or(UNKNOWN_REGISTER)).collect()
    }

    fn write_entries(&mut self) {
        for entry in std::mem::take(&mut self.accounts.entries) {
            let place = entry.look.as_deref().and_then(|look| self.place(look));
            self.write(&entry, place.unwrap_or_else(unsampled));
        }
    }

    fn place(&self, look: &Look) -> Option<SampleFields> {
        const RAX: u32 = 0;
        const RDI: u32 = 5;
        let (place, arch) = (look.place.as_ref()?, Arch::from_name(std::env::consts::ARCH));
        let is_x86_64 = arch == Arch::X86 && place.abi == skidless_perfdata::RegisterAbi::Bits64;
        let values = self.registers(|bit| match Some(u32::from(bit)) {
            bit if bit == arch.instruction_pointer() => Some(place.ip),
            bit if bit == arch.stack_pointer() => Some(place.sp),
            // The kernel puts this there during a call. It tells the parent of a `clone` from the child.
            Some(RAX) if is_x86_64 => place.first_argument.and(Some(-libc::ENOSYS as u64)),
            Some(RDI) if is_x86_64 => place.first_argument,
            _ => None,
        });
        Some(SampleFields {
            misc: Misc::USER,
            ip: place.ip,
            callchain: vec![Callchain::USER, place.ip],
            user_registers: Some((place.abi, values)),
            user_stack: place.stack.clone(),
            ..SampleFields::default()
        })
    }

    fn write(&mut self, entry: &Entry, place: SampleFields) {
        let Entry { task: (pid, tid), cpu, time, state, amount, seen, .. } = *entry;
        let event = if state == State::Running { self.timer } else { Some(self.waits) };
        let Some((attr, id)) = event else { return };
        let call = entry.look.as_ref().map_or_else(Call::default, |look| look.call.borrowed());
        let (count, longest, elapsed) = (amount.count, amount.longest, amount.elapsed);
        let raw = (state != State::Running)
            .then(|| Wait { state, count, longest, elapsed, seen, call }.encode());
        let (period, raw) = (amount.nanoseconds, raw.unwrap_or_default());
        SampleFields { id, pid, tid, cpu, time, period, raw, ..place }.encode(&attr, &mut self.out);
    }
}

fn unsampled() -> SampleFields {
    let (ip, callchain) = (UNSAMPLED_ADDRESS, vec![Callchain::KERNEL, UNSAMPLED_ADDRESS]);
    SampleFields { misc: Misc::KERNEL, ip, callchain, ..SampleFields::default() }
}
