//! Threads that end before a timer samples them.

use skidless_engine::Input;
use skidless_findings::{Finding, Kind};
use skidless_perfdata::RecordType;

/// Fewer threads than this are no pattern.
const LEAST_THREADS: u64 = 10;

/// A timer that follows threads starts anew in each, so the end of each goes unsampled: half a
/// period on average. Gives a finding if that comes to over a fifth of the sampled time.
pub fn short_lived(input: &Input) -> Option<Finding> {
    let mut events = input.metadata.events.list().iter().zip(&input.health.events);
    let (_, counts) =
        events.find(|(event, counts)| event.attr.is_timer() && counts.follows_threads())?;
    let (ended, samples) = (*input.health.records.get(&RecordType::EXIT)?, counts.samples);
    (ended >= LEAST_THREADS && ended / 2 > samples / 5).then(|| {
        let message = format!(
            "short-lived threads are undercounted: {ended} ended in the time of {samples} samples, \
             and the timer starts anew in each"
        );
        Finding::new(Kind::ShortLivedThreads, message)
            .counting(ended)
            .remedy("raise -F, or watch whole CPUs with -a")
    })
}
