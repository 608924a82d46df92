//! Cutting a recording's time into equal slices, and what each thread did in each.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use skidless_engine::waits::State;
use skidless_engine::{Error, Input, Profile, Selection, Weight};
use skidless_perfdata::SampleType;

use crate::aggregate::Slicer;

pub(super) const MOST_SLICES: u32 = 256;

#[derive(Clone, Copy)]
pub struct Slices {
    /// The first and the last nanosecond.
    pub first: u64,
    pub last: u64,
    /// A power of two.
    pub count: u32,
}

/// The nanoseconds that a thread spent in each [`State`], for each slice from `first` on.
#[derive(Default)]
pub struct States {
    pub first: u32,
    pub times: Vec<[u64; 3]>,
}

pub struct Schedule {
    /// By process space and thread id.
    pub threads: HashMap<(u32, i32), States>,
    /// For each slice, the mean number of running threads.
    pub parallelism: Vec<f64>,
}

impl Slices {
    /// `None` unless every sample has a time.
    pub fn of(profile: &Profile, selection: &Selection) -> Option<Self> {
        let mut sampled = profile.events().iter().filter(|event| event.samples > 0);
        let is_timed = sampled.all(|event| event.attr.sample_type.contains(SampleType::TIME))
            && !profile.inputs.iter().any(|input| input.health.has_undated);
        let (first, last) = profile.time_span().filter(|_| is_timed)?;
        let first = selection.times.iter().map(|it| *it.start()).min().unwrap_or(0).max(first);
        let last = selection.times.iter().map(|it| *it.end()).max().unwrap_or(last).min(last);
        // A slice of a sample or two would show only noise, but switches are exact.
        let samples = profile.events().iter().map(|event| event.samples).max().unwrap_or(0);
        let wanted =
            if profile.inputs.iter().any(Input::has_schedule) { u64::MAX } else { samples / 16 };
        let count = (wanted.clamp(16, MOST_SLICES.into()) as u32).next_power_of_two();
        (first < last).then_some(Self { first, last, count })
    }

    #[inline]
    fn at(self, time: u64) -> u32 {
        let scale = f64::from(self.count) / (self.last - self.first) as f64;
        ((time.saturating_sub(self.first) as f64 * scale) as u32).min(self.count - 1)
    }

    /// The slices that `span` reaches into, each with the nanoseconds that it has there.
    fn overlaps(self, span: Range<u64>) -> impl Iterator<Item = (u32, u64)> + Clone {
        let length = u128::from(self.last - self.first);
        let start = move |slice: u32| {
            self.first + (length * u128::from(slice) / u128::from(self.count)) as u64
        };
        let slices = self.at(span.start)..=self.at(span.end);
        let overlap = move |slice| {
            span.end.min(start(slice + 1)).saturating_sub(span.start.max(start(slice)))
        };
        slices.map(move |slice| (slice, overlap(slice))).filter(|it| it.1 > 0)
    }

    /// A wait is spread over its time, and counts as a sample in its last slice.
    pub(super) fn slicer(self) -> Slicer<'static, Weight> {
        Arc::new(move |sample, resolver, add| {
            let (mut rest, mut last) = (Weight::of(sample), self.at(sample.time().unwrap_or(0)));
            if let Some(span) = resolver.span(sample) {
                let parts = self.overlaps(span);
                let (period, whole) =
                    (u128::from(rest.period), parts.clone().map(|it| it.1).sum::<u64>());
                for (slice, time) in parts {
                    let period = (period * u128::from(time) / u128::from(whole)) as u64;
                    add(slice, Weight { period, samples: 0 });
                    (rest.period, last) = (rest.period - period, slice);
                }
            }
            add(last, rest);
        })
    }

    /// `None` if the recording does not show when its threads ran.
    pub fn schedule(self, profile: &Profile) -> Result<Option<Schedule>, Error> {
        if !profile.inputs.iter().any(Input::has_switches) {
            return Ok(None);
        }
        let mut schedule =
            Schedule { threads: HashMap::default(), parallelism: vec![0.0; self.count as usize] };
        let length = (self.last - self.first) as f64 / f64::from(self.count);
        profile.each_interval(|space, interval| {
            for (slice, time) in self.overlaps(interval.start..interval.end) {
                let new = || States { first: slice, times: Vec::new() };
                let states = schedule.threads.entry((space, interval.task.1)).or_insert_with(new);
                let place = slice.saturating_sub(states.first) as usize;
                states.times.resize(states.times.len().max(place + 1), [0; 3]);
                states.times[place][interval.state as usize] += time;
                if interval.state == State::Running {
                    schedule.parallelism[slice as usize] += time as f64 / length;
                }
            }
        })?;
        Ok(Some(schedule))
    }
}
