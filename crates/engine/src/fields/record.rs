//! Fields that say who was sampled, where and when.

use std::num::NonZeroU64;

use skidless_perfdata::{Misc, RecordType, SampleType};

use super::Kind::{Signed, Text, Unsigned};
use super::{Field, Key, Role};

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::of_sample("comm", "the thread's name", Text, |sample, resolver| {
            let (_, tid) = sample.task()?;
            Some(resolver.thread(sample).comm.map_or(Key::UnnamedThread(tid), Key::Text))
        })
        .needing(SampleType::TID)
        .role(Role::ThreadName)
        .titled("Command")
        .basic(),
        Field::of_sample("pid", "the process id", Signed, |sample, _| {
            Some(Key::Task(sample.input.process_space, sample.task()?.0))
        })
        .needing(SampleType::TID)
        .also_named(&["tgid"])
        .role(Role::Process)
        .live()
        .basic(),
        Field::of_sample("tid", "the thread id", Signed, |sample, _| {
            Some(Key::Task(sample.input.process_space, sample.task()?.1))
        })
        .needing(SampleType::TID)
        .role(Role::Thread)
        .live()
        .basic(),
        Field::of_sample(
            "ppid",
            "the id of the process that started this one",
            Signed,
            |sample, _| {
                let process = sample.input.timeline.process(sample.task()?.0, sample.at)?;
                Some(Key::Task(sample.input.process_space, process.parent?))
            },
        )
        .needing(SampleType::TID)
        .only_in(|input| input.health.records.contains_key(&RecordType::FORK)),
        Field::of_sample(
            "cmdline",
            "the process's command line (skidless record)",
            Text,
            |sample, _| {
                let process = sample.input.timeline.process(sample.task()?.0, sample.at)?;
                sample.input.command_lines.get(&process.exec).copied().map(Key::Text)
            },
        )
        .needing(SampleType::TID)
        .only_in(|input| !input.command_lines.is_empty())
        .role(Role::CommandLine)
        .titled("Command Line"),
        Field::of_sample("cpu", "the CPU's number (record --sample-cpu)", Unsigned, |sample, _| {
            Some(Key::Unsigned(sample.cpu()?.into()))
        })
        .needing(SampleType::CPU)
        .live()
        .basic(),
        Field::of_sample("time", "nanoseconds on the recording's clock", Unsigned, |sample, _| {
            sample.time().map(Key::Unsigned)
        })
        .needing(SampleType::TIME)
        .live()
        .basic(),
        Field::of_sample("event", "the event's name", Text, |sample, resolver| {
            let name = &resolver.profile.event(sample.event).name;
            Some(resolver.text(("event", sample.event.0.into()), || name))
        })
        .role(Role::Event)
        .live()
        .basic(),
        Field::of_sample(
            "period",
            "how many events the sample stands for",
            Unsigned,
            |sample, _| sample.period.map(Key::Unsigned),
        )
        .role(Role::Period)
        .live()
        .basic(),
        Field::of_sample(
            "accumulated",
            "the count since the previous kept sample of the same counter",
            Unsigned,
            |sample, _| sample.accumulated().map(Key::Unsigned),
        )
        .role(Role::Accumulated),
        Field::of_sample(
            "exact",
            "1 if `ip` is the instruction that caused the event",
            Unsigned,
            |sample, _| Some(Key::Unsigned(sample.misc().has(Misc::EXACT_IP).into())),
        )
        .live(),
        Field::of_sample("cgroup", "the path of the thread's cgroup", Text, |sample, resolver| {
            resolver.cgroup(sample).map(Key::Text)
        })
        .needing(SampleType::CGROUP),
        Field::of_sample("host", "the name of the recorded machine", Text, |sample, resolver| {
            let name = sample.input.metadata.features.hostname.as_ref()?;
            Some(resolver.text(("host", sample.input.number as u64), || name))
        })
        .live()
        .basic(),
    ]
}

impl Field {
    /// `time`, rounded down to a multiple of `quantum` nanoseconds.
    pub fn time_slice(quantum: NonZeroU64, decimals: usize) -> Self {
        Self::of_sample(
            "time",
            "the start of the sample's slice of time",
            Unsigned,
            move |it, _| it.time().map(|time| Key::Unsigned(time - time % quantum)),
        )
        .needing(SampleType::TIME)
        .role(Role::TimeSlice(decimals))
        .titled("Time")
    }
}
