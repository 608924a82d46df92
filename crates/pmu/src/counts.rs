//! Counts over one run or many, and the rates that follow from them.

use std::time::Duration;

use crate::Plan;
use skidless_perfdata::{Attr, EventType};

/// One event's count over all its threads and CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub raw: u64,
    /// The estimate for the whole time, where the event had to take turns on a counter.
    pub scaled: f64,
    /// Nanoseconds for which it should have counted, and for which it did.
    pub enabled: u64,
    pub running: u64,
}

impl Count {
    /// Each counter is scaled by its own share of the time.
    pub fn add(&mut self, [raw, enabled, running]: [u64; 3]) {
        self.raw += raw;
        self.enabled += enabled;
        self.running += running;
        if running > 0 {
            self.scaled += raw as f64 * (enabled as f64 / running as f64);
        }
    }
}

/// The counts since the last reading.
pub struct Reading<'a> {
    pub plan: &'a Plan,
    /// For each event of the plan. `None` if the machine does not support it.
    pub counts: Vec<Option<Count>>,
    /// The time since the start of the run.
    pub time: Duration,
    /// The time since the last reading.
    pub span: Duration,
    /// A signal ended the run early.
    pub is_interrupted: bool,
}

/// Measurements of one thing.
#[derive(Clone, Default)]
pub struct Series(Vec<f64>);

impl Series {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.iter().sum::<f64>() / self.count() as f64)
    }

    /// The standard error of the mean.
    pub fn error(&self) -> Option<f64> {
        let (mean, count) = (self.mean().filter(|_| self.count() > 1)?, self.count() as f64);
        let squares: f64 = self.0.iter().map(|value| (value - mean).powi(2)).sum();
        Some((squares / (count - 1.0) / count).sqrt())
    }

    /// The error as a percentage of the mean.
    pub fn noise(&self) -> f64 {
        let both = self.error().zip(self.mean().filter(|&mean| mean > 0.0));
        both.map_or(0.0, |(error, mean)| 100.0 * error / mean)
    }
}

/// An event over all runs.
pub struct EventTotals {
    pub name: String,
    attr: Attr,
    pub unit: Option<(f64, String)>,
    pub is_supported: bool,
    /// The count of each run in which it got a counter.
    pub counts: Series,
    pub enabled: u64,
    pub running: u64,
}

impl EventTotals {
    /// The percentage of the time for which the event had a counter.
    pub fn share(&self) -> f64 {
        if self.enabled == 0 { 100.0 } else { 100.0 * self.running as f64 / self.enabled as f64 }
    }

    fn is(&self, kind: EventType, config: u32) -> bool {
        self.attr.kind == kind && self.attr.config as u32 == config
    }

    fn is_clock(&self) -> bool {
        self.is(EventType::SOFTWARE, 0) || self.is(EventType::SOFTWARE, 1)
    }
}

pub struct Runs {
    pub rows: Vec<EventTotals>,
    /// In seconds.
    pub elapsed: Series,
    /// The user and system time of the first run, if it was of a command.
    pub times: Option<[Duration; 2]>,
    scales: bool,
}

/// A generic event, the one that it is divided by, a factor and the name of the result.
const RATIOS: [(u32, u32, f64, &str); 3] = [
    (1, 0, 1.0, "insn per cycle"),
    (3, 2, 100.0, "% of all cache refs"),
    (5, 4, 100.0, "% of all branches"),
];

impl Runs {
    pub fn new(scales: bool) -> Self {
        Self { rows: Vec::new(), elapsed: Series::default(), times: None, scales }
    }

    pub fn add(&mut self, reading: &Reading<'_>) {
        self.elapsed.0.push(reading.span.as_secs_f64());
        if self.rows.is_empty() {
            self.rows.extend(reading.plan.events.iter().zip(&reading.counts).map(
                |(event, count)| EventTotals {
                    name: event.name.clone(),
                    attr: event.attr,
                    unit: event.unit.clone(),
                    is_supported: count.is_some(),
                    counts: Series::default(),
                    enabled: 0,
                    running: 0,
                },
            ));
        }
        for (row, count) in self.rows.iter_mut().zip(&reading.counts) {
            let count = count.unwrap_or_default();
            row.enabled += count.enabled;
            row.running += count.running;
            if count.running > 0 {
                row.counts.0.push(if self.scales { count.scaled } else { count.raw as f64 });
            }
        }
    }

    /// What a row's count means beside the others', and the unit of that.
    pub fn metric(&self, row: &EventTotals) -> Option<(f64, &'static str)> {
        let count = row.counts.mean()?;
        let mean_of = |test: &dyn Fn(&EventTotals) -> bool| {
            self.rows.iter().find(|other| test(other))?.counts.mean().filter(|&mean| mean > 0.0)
        };
        if row.is_clock() {
            return Some((count / 1e9 / self.elapsed.mean()?, "CPUs utilized"));
        }
        if let Some(&(_, base, factor, unit)) =
            RATIOS.iter().find(|ratio| row.is(EventType::HARDWARE, ratio.0))
        {
            // The same type of core, and the same privilege levels.
            let scope =
                |row: &EventTotals| (row.attr.config >> 32, row.attr.flags.bits() >> 4 & 0xf);
            let base =
                mean_of(&|other| other.is(EventType::HARDWARE, base) && scope(other) == scope(row));
            if let Some(base) = base {
                return Some((factor * count / base, unit));
            }
        }
        let rate = count * 1e9 / mean_of(&EventTotals::is_clock).filter(|_| row.unit.is_none())?;
        let units = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
        let (size, unit) = match row.is(EventType::HARDWARE, 0) {
            true => (1e9, "GHz"),
            false => units.into_iter().find(|(size, _)| rate >= *size).unwrap_or((1.0, "/sec")),
        };
        Some((rate / size, unit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PlannedEvent;

    #[test]
    fn each_counter_is_scaled_by_its_own_share_of_the_time() {
        let mut count = Count::default();
        for counter in [[100, 1000, 250], [30, 1000, 1000], [0, 1000, 0]] {
            count.add(counter);
        }
        assert_eq!(count, Count { raw: 130, scaled: 430.0, enabled: 3000, running: 1250 });
    }

    #[test]
    fn the_error_is_that_of_the_mean() {
        // The standard deviation of these is the square root of 32/7.
        let series = Series(vec![2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0]);
        assert!((series.error().unwrap() - (4.0f64 / 7.0).sqrt()).abs() < 1e-12);
        assert_eq!(Series(vec![3.0]).error(), None);
    }

    #[test]
    fn ratios_use_scaled_counts_of_the_same_core_type() {
        let (big, little) = (4 << 32, 8 << 32);
        let mut plan = Plan::default();
        for config in [big, little, little | 1] {
            plan.events.push(PlannedEvent::default());
            plan.events.last_mut().unwrap().attr.config = config;
        }
        let count = |raw, scaled| Some(Count { raw, scaled, enabled: 2, running: 1 });
        let counts = vec![count(7, 14.0), count(50, 100.0), count(100, 300.0)];
        let reading = Reading {
            plan: &plan,
            counts,
            time: Duration::ZERO,
            span: Duration::ZERO,
            is_interrupted: false,
        };
        for (scales, ratio) in [(true, 3.0), (false, 2.0)] {
            let mut runs = Runs::new(scales);
            runs.add(&reading);
            assert_eq!(runs.metric(&runs.rows[2]), Some((ratio, "insn per cycle")));
        }
    }
}
