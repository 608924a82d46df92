//! Fields that say whether a thread ran, and what it waited for.

use skidless_perfdata::SampleType;

use super::Kind::{Signed, Text, Unsigned};
use super::{Field, Key};
use crate::waits::Cause;
use crate::{Input, Resolver, Sample, WaitFormat};

fn has_calls(input: &Input) -> bool {
    input.capabilities.iter().any(|it| it.waits == Some(WaitFormat::Own))
}

fn text(bytes: &[u8], resolver: &Resolver<'_>) -> Option<Key> {
    (!bytes.is_empty()).then(|| Key::Text(resolver.profile.texts.intern(bytes)))
}

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::of_sample(
            "state",
            "running, runnable or blocked (record --off-cpu)",
            Text,
            |sample, resolver| {
                let state = resolver.state(sample)?;
                Some(resolver.text(("state", state as u64), || state.name()))
            },
        )
        .only_in(Input::has_waits)
        .titled("State"),
        Field::of_sample(
            "syscall",
            "the system call that the thread waits in (record --off-cpu)",
            Text,
            |sample, resolver| text(sample.recorded_wait()?.call.name, resolver),
        )
        .only_in(has_calls)
        .titled("System Call"),
        Field::of_sample(
            "wait",
            "the variable, file, socket, child or timer that it waits on (record --off-cpu)",
            Text,
            object,
        )
        .only_in(has_calls)
        .titled("Wait"),
        Field::of_sample(
            "holder",
            "the id of the thread that held the mutex (record --off-cpu)",
            Signed,
            |sample, _| {
                Some(Key::Task(sample.input.process_space, sample.recorded_wait()?.call.holder?))
            },
        )
        .only_in(has_calls)
        .titled("Holder"),
        Field::of_sample(
            "parallelism",
            "how many threads were running (record --latency)",
            Unsigned,
            |sample, resolver| {
                resolver.parallelism(sample).map(|count| Key::Unsigned(count.into()))
            },
        )
        .needing(SampleType::TIME)
        .only_in(Input::has_schedule)
        .titled("Parallelism"),
    ]
}

/// Where the members begin that are a library's own business, as those within a mutex are.
pub fn internals_start(name: &str) -> Option<usize> {
    ["._M_", ".__", ".inner.futex", ".futex."].iter().filter_map(|start| name.find(start)).min()
}

fn object(sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Option<Key> {
    /// glibc's condition variable alternates between two futexes within this many bytes.
    const CONDITION_SIZE: u64 = 48;
    let call = sample.recorded_wait()?.call;
    let Some(address) = call.futex else { return text(call.object, resolver) };
    let Key::Variable(binary, at) = resolver.variable(sample, address) else {
        return Some(Key::Unmapped(address));
    };
    let Some(mut variable) = resolver.profile.binaries.variable_at(binary, at) else {
        return Some(Key::Unmapped(address));
    };
    let internal = internals_start(&variable.member);
    if internal.is_some() || call.cause == Cause::Condition && variable.offset < CONDITION_SIZE {
        variable.offset = 0;
    }
    variable.member.truncate(internal.unwrap_or(usize::MAX));
    text(variable.to_string().as_bytes(), resolver)
}
