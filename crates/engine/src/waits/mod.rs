//! Time off the CPU, whichever tool recorded it, and wall time.

mod occupancy;
mod replay;

pub use skidless_waits::{Call, Cause, Interval, State, UNSAMPLED, UNSAMPLED_ADDRESS, Wait};

pub(crate) use replay::Replayed;

use std::ops::Range;

use skidless_perfdata::{AttrFlags, RecordType};

use crate::{EventId, Input, Profile, Resolver, Rule, Sample, Selection, Shares, WaitFormat};

/// The name of the sum of a timer and `offcpu-time`.
pub const WALL_TIME: &str = "wall-time";

/// perf dates the sums that it writes at the end of a recording from here on.
pub(crate) const UNDATED: u64 = u64::MAX << 32;

/// The events that a scan sums as [`WALL_TIME`].
#[derive(Clone, Copy, Debug)]
pub struct WallTime {
    pub events: [EventId; 2],
    /// True if only the sum was asked for.
    pub is_alone: bool,
}

/// The threads at the moment of a sample, with its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub running: u32,
    /// Those that run, and those that were preempted.
    pub ready: u32,
    /// Whether the process could have run one more, if the records of switches show that.
    pub has_free_cpu: Option<bool>,
}

impl Input {
    /// Whether it has a record of each context switch.
    pub fn has_switches(&self) -> bool {
        let kinds = [RecordType::SWITCH, RecordType::SWITCH_CPU_WIDE];
        kinds.iter().any(|kind| self.health.records.contains_key(kind))
            || self
                .metadata
                .events
                .list()
                .iter()
                .any(|it| it.attr.flags.contains(AttrFlags::CONTEXT_SWITCH))
    }

    pub fn has_waits(&self) -> bool {
        self.capabilities.iter().any(|it| it.waits.is_some())
    }

    /// Whether it shows when its threads ran.
    pub fn has_schedule(&self) -> bool {
        self.has_switches()
            || self.capabilities.iter().any(|it| it.waits == Some(WaitFormat::Switch))
    }
}

impl Profile {
    pub fn has_waits(&self) -> bool {
        self.inputs.iter().any(Input::has_waits)
    }

    /// `offcpu-time`, as it was recorded or as [`Self::choose_events`] has derived it.
    pub fn off_cpu_event(&self) -> Option<EventId> {
        let is_whole = |id| self.derivation(id).is_none_or(|it| it.1 == Rule::OffCpu);
        let mut all = (0..).map(EventId).zip(self.events());
        all.find(|&(id, event)| event.capabilities.is_off_cpu && is_whole(id)).map(|it| it.0)
    }

    /// The recorded timer that measures running time.
    pub fn timer_event(&self) -> Option<EventId> {
        let mut all = (0..).map(EventId).zip(&self.events.list);
        all.find(|(_, it)| it.capabilities.counts_cpu_time() && !it.capabilities.comes_in_bursts())
            .map(|it| it.0)
    }
}

impl Selection {
    pub fn wall_time(&self, profile: &Profile) -> Option<WallTime> {
        let events = [profile.timer_event()?, profile.off_cpu_event()?];
        let is_selected = events.iter().all(|&event| self.has_event(profile, event));
        is_selected.then_some(WallTime { events, is_alone: self.only_wall_time })
    }

    /// The period with which a sample counts as its event. `None` if it counts nowhere.
    pub(crate) fn period_in_time(
        &self,
        sample: &Sample<'_>,
        resolver: &Resolver<'_>,
    ) -> Option<Option<u64>> {
        let capabilities = &resolver.profile.event(sample.event).capabilities;
        if !capabilities.is_off_cpu {
            if !self.has_time(sample.time().unwrap_or(sample.at.time)) {
                return None;
            }
            let threads = || resolver.parallelism(sample).unwrap_or(1).into();
            let is_divided = self.latency && capabilities.shares == Shares::Time;
            return Some(
                sample.period.map(|it| if is_divided { it.div_ceil(threads()) } else { it }),
            );
        }
        let (wait, span) = (resolver.wait(sample)?, resolver.span(sample));
        let whole = span.as_ref().map_or(sample.period.unwrap_or(0), |it| it.end - it.start);
        let period = if self.latency { wait.elapsed } else { whole };
        if self.times.is_empty() {
            return Some(Some(period));
        }
        // A wait counts for the part of it that lies in the selected time.
        let span = span?;
        let overlap = |it: &crate::TimeSpan| {
            span.end.min(it.end().saturating_add(1)).saturating_sub(span.start.max(*it.start()))
        };
        let part = self.times.iter().map(overlap).fold(0, u64::saturating_add).min(whole);
        (part > 0).then(|| Some((u128::from(period) * u128::from(part) / u128::from(whole)) as u64))
    }
}

impl Sample<'_> {
    /// As far as the sample itself says. A count of zero is not known.
    pub fn recorded_wait(&self) -> Option<Wait<'_>> {
        let plain = |count, longest| Wait {
            state: State::Blocked,
            count,
            longest,
            elapsed: 0,
            seen: None,
            call: Call::default(),
        };
        match self.capabilities().waits? {
            WaitFormat::Own => Wait::parse(self.raw()?),
            WaitFormat::Plain => Some(plain(0, 0)),
            WaitFormat::Switch => Some(plain(1, self.period.unwrap_or(0))),
        }
    }
}

impl Resolver<'_> {
    /// `None` if the sample is of no wait, or of one whose end was not recorded.
    pub fn wait<'s>(&self, sample: &'s Sample<'_>) -> Option<Wait<'s>> {
        let wait = sample.recorded_wait()?;
        if sample.capabilities().waits != Some(WaitFormat::Switch) {
            return Some(wait);
        }
        let interval = self.profile.replayed().wait_after(sample.at)?;
        Some(Wait {
            state: interval.state,
            longest: interval.length(),
            elapsed: interval.elapsed,
            ..wait
        })
    }

    pub fn state(&self, sample: &Sample<'_>) -> Option<State> {
        match sample.capabilities().waits {
            None => Some(State::Running),
            Some(_) => self.wait(sample).map(|it| it.state),
        }
    }

    /// The time that a sample of a wait stands for, if that is known.
    pub fn span(&self, sample: &Sample<'_>) -> Option<Range<u64>> {
        match sample.capabilities().waits? {
            WaitFormat::Switch => {
                self.profile.replayed().wait_after(sample.at).map(|it| it.start..it.end)
            }
            _ => {
                let end = sample.time().filter(|&time| time < UNDATED)?;
                Some(end.saturating_sub(sample.fields.period()?)..end)
            }
        }
    }

    /// How many threads ran together with the sample's own. A wait has no one number.
    pub fn parallelism(&self, sample: &Sample<'_>) -> Option<u32> {
        self.load(sample).map(|it| it.running)
    }

    pub fn load(&self, sample: &Sample<'_>) -> Option<Load> {
        let is_known = sample.input.has_schedule() && sample.capabilities().waits.is_none();
        is_known
            .then(|| self.profile.replayed().parallelism(sample.input.process_space, sample.at))?
    }
}
