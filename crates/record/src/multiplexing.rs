//! Finding out whether sampled events had to take turns on the counters.

use std::collections::BTreeMap;

use skidless_findings::{Finding, Kind, share};
use skidless_perfdata::ReadFormat;
use skidless_pmu::{Machine, Plan, PlannedEvent};

use crate::attach::Instance;

/// The nanoseconds for which an event was enabled, and for which it also had a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Times {
    enabled: u64,
    running: u64,
}

impl Times {
    /// The whole of one event, from the times of each instance and the thread that it follows.
    fn of_all(instances: impl IntoIterator<Item = (Option<i32>, Self)>) -> Self {
        let mut by_thread = BTreeMap::<Option<i32>, Self>::new();
        for (tid, times) in instances {
            let sum = by_thread.entry(tid).or_default();
            sum.running += times.running;
            // A thread's instance for one CPU is also enabled while the thread is on another.
            sum.enabled = match tid {
                Some(_) => sum.enabled.max(times.enabled),
                None => sum.enabled + times.enabled,
            };
        }
        Self {
            enabled: by_thread.values().map(|it| it.enabled).sum(),
            running: by_thread.values().map(|it| it.running).sum(),
        }
    }

    /// The instances are started and read one after another, so a small difference means nothing.
    fn took_turns(self) -> bool {
        const LEAST_NANOSECONDS: u64 = 10_000_000;
        self.enabled.saturating_sub(self.running) > LEAST_NANOSECONDS.max(self.enabled / 20)
    }
}

/// Says so if an event had a counter for only a part of the time.
pub(crate) fn finding(plan: &Plan, instances: &[Instance], machine: &Machine) -> Option<Finding> {
    let times_of = |(index, event): (usize, &PlannedEvent)| {
        let has_times = event.attr.read_format.contains(ReadFormat::TOTAL_TIME_RUNNING);
        let read = |instance: &Instance| {
            // A thread's time on a hybrid CPU's other cores would look like time without a counter.
            let is_everywhere =
                |own: &Vec<u32>| machine.online_cpus.iter().all(|it| own.contains(it));
            if instance.tid.is_some() && !event.cpus.as_ref().is_none_or(is_everywhere) {
                return None;
            }
            // The times follow the first word, both for one event and for a group.
            let [_, enabled, running, ..] = instance.descriptor.read().ok()?[..] else {
                return None;
            };
            Some((instance.tid, Times { enabled, running }))
        };
        let own =
            instances.iter().filter(|it| has_times && !event.is_side_band && it.event == index);
        Times::of_all(own.filter_map(read))
    };
    let all = plan.events.iter().enumerate().map(times_of).zip(&plan.events);
    let part = |times: &Times| times.running as f64 / times.enabled as f64;
    let (times, event) =
        all.filter(|it| it.0.took_turns()).min_by(|a, b| part(&a.0).total_cmp(&part(&b.0)))?;
    let message = format!(
        "the events took turns on the counters, so their samples and periods are too few; {} had \
         a counter least, for {} of the time",
        event.name,
        share(times.running, times.enabled)
    );
    Some(Finding::new(Kind::Multiplexed, message).remedy("record fewer events at once"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn milliseconds(enabled: u64, running: u64) -> Times {
        Times { enabled: enabled * 1_000_000, running: running * 1_000_000 }
    }

    #[test]
    fn a_thread_that_moves_between_cpus_has_not_taken_turns() {
        let instances = [(1, 900, 600), (1, 900, 300), (2, 100, 0), (2, 100, 100)];
        let all = Times::of_all(instances.map(|it| (Some(it.0), milliseconds(it.1, it.2))));
        assert_eq!(all, milliseconds(1000, 1000));
        assert!(!all.took_turns());
    }

    #[test]
    fn the_times_of_whole_cpus_add_up() {
        let all = Times::of_all([(None, milliseconds(500, 250)); 2]);
        assert_eq!(all, milliseconds(1000, 500));
        assert!(all.took_turns());
    }

    #[test]
    fn a_short_or_small_difference_is_no_turn() {
        assert!(!milliseconds(4, 1).took_turns() && !milliseconds(1000, 980).took_turns());
    }
}
