//! Counts over one run or many, and the rates that follow from them.

use std::collections::BTreeMap;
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

/// What a count covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    WholeTarget,
    Cpu(u32),
    Thread(i32),
}

/// The counts since the last reading.
pub struct Reading<'a> {
    pub plan: &'a Plan,
    /// By part and by the event's index in the plan. `None` if the machine does not support it.
    pub counts: BTreeMap<(Part, usize), Option<Count>>,
    /// The names of the threads among the parts.
    pub thread_names: &'a BTreeMap<i32, String>,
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
    pub fn values(&self) -> &[f64] {
        &self.0
    }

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

/// An event in one part of the target, over all runs.
pub struct EventTotals {
    pub name: String,
    pub part: Part,
    pub thread_name: Option<String>,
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

    /// The type and config of the event that its count is divided by, a factor, and the name of the result.
    fn ratio(&self) -> Option<(EventType, u32, f64, &'static str)> {
        let &(kind, _, base, factor, unit) =
            RATIOS.iter().find(|ratio| self.is(ratio.0, ratio.1))?;
        Some((kind, base, factor, unit))
    }

    fn is_clock(&self) -> bool {
        self.is(EventType::SOFTWARE, 0) || self.is(EventType::SOFTWARE, 1)
    }
}

pub struct Runs {
    rows: BTreeMap<(Part, usize), EventTotals>,
    /// In seconds.
    pub elapsed: Series,
    /// The user and system time of the first run, if it was of a command.
    pub times: Option<[Duration; 2]>,
    scales: bool,
}

/// In a cache event's config, it turns a cache's loads into those that missed.
const MISSES: u32 = 1 << 16;

/// A type, a generic event, the one that it is divided by, a factor and the name of the result.
const RATIOS: [(EventType, u32, u32, f64, &str); 8] = [
    (EventType::HARDWARE, 1, 0, 1.0, "insn per cycle"),
    (EventType::HARDWARE, 3, 2, 100.0, "% of all cache refs"),
    (EventType::HARDWARE, 5, 4, 100.0, "% of all branches"),
    (EventType::HW_CACHE, MISSES, 0, 100.0, "% of all L1-dcache accesses"),
    (EventType::HW_CACHE, MISSES | 1, 1, 100.0, "% of all L1-icache accesses"),
    (EventType::HW_CACHE, MISSES | 2, 2, 100.0, "% of all LL-cache accesses"),
    (EventType::HW_CACHE, MISSES | 3, 3, 100.0, "% of all dTLB cache accesses"),
    (EventType::HW_CACHE, MISSES | 4, 4, 100.0, "% of all iTLB cache accesses"),
];

impl Runs {
    pub fn new(scales: bool) -> Self {
        Self { rows: BTreeMap::new(), elapsed: Series::default(), times: None, scales }
    }

    pub fn add(&mut self, reading: &Reading<'_>) {
        self.elapsed.0.push(reading.span.as_secs_f64());
        for (&(part, index), count) in &reading.counts {
            let event = &reading.plan.events[index];
            let row = self.rows.entry((part, index)).or_insert_with(|| EventTotals {
                name: event.name.clone(),
                part,
                thread_name: match part {
                    Part::Thread(tid) => reading.thread_names.get(&tid).cloned(),
                    _ => None,
                },
                attr: event.attr,
                unit: event.unit.clone(),
                is_supported: count.is_some(),
                counts: Series::default(),
                enabled: 0,
                running: 0,
            });
            let count = count.unwrap_or_default();
            row.enabled += count.enabled;
            row.running += count.running;
            if count.running > 0 {
                row.counts.0.push(if self.scales { count.scaled } else { count.raw as f64 });
            }
        }
    }

    /// By event. Within an event, CPUs are in their order, and the busiest thread is first.
    pub fn rows(&self) -> Vec<&EventTotals> {
        let mut rows = Vec::from_iter(&self.rows);
        let rank = |row: &EventTotals| match row.part {
            Part::Thread(_) => row.counts.mean().unwrap_or(-1.0),
            _ => 0.0,
        };
        rows.sort_by(|(a, first), (b, second)| {
            a.1.cmp(&b.1).then(rank(second).total_cmp(&rank(first)))
        });
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// Leaves out the threads for which an event counted nothing.
    pub fn drop_idle_threads(&mut self) {
        self.rows
            .retain(|_, row| !row.is_supported || row.counts.mean().is_some_and(|it| it > 0.0));
    }

    /// What a row's count means beside the others', and the unit of that.
    pub fn metric(&self, row: &EventTotals) -> Option<(f64, &'static str)> {
        let count = row.counts.mean()?;
        let mean_of = |test: &dyn Fn(&EventTotals) -> bool| {
            let mut of_part = self.rows.range((row.part, 0)..=(row.part, usize::MAX));
            of_part.find(|(_, other)| test(other))?.1.counts.mean().filter(|&mean| mean > 0.0)
        };
        if row.is_clock() {
            return Some((count / 1e9 / self.elapsed.mean()?, "CPUs utilized"));
        }
        if let Some((kind, base, factor, unit)) = row.ratio() {
            // The same type of core, and the same privilege levels.
            let scope =
                |row: &EventTotals| (row.attr.config >> 32, row.attr.flags.bits() >> 4 & 0xf);
            let base = mean_of(&|other| other.is(kind, base) && scope(other) == scope(row));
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
    fn a_cpus_cache_misses_are_a_share_of_its_own_loads() {
        let mut plan = Plan::default();
        for name in ["LLC-loads", "LLC-load-misses"] {
            let (kind, config) = crate::generic::find(name).unwrap();
            let attr = Attr { kind, config, ..Attr::default() };
            plan.events.push(PlannedEvent::default());
            plan.events.last_mut().unwrap().attr = attr;
        }
        let count = |(cpu, event, raw)| {
            ((Part::Cpu(cpu), event), Some(Count { raw, scaled: 0.0, enabled: 1, running: 1 }))
        };
        let mut runs = Runs::new(false);
        runs.add(&Reading {
            plan: &plan,
            counts: [(0, 0, 200), (0, 1, 50), (1, 0, 10), (1, 1, 1)].map(count).into(),
            thread_names: &BTreeMap::new(),
            time: Duration::ZERO,
            span: Duration::ZERO,
            is_interrupted: false,
        });
        let metrics = Vec::from_iter(runs.rows().iter().filter_map(|row| runs.metric(row)));
        assert_eq!(metrics, [25.0, 10.0].map(|share| (share, "% of all LL-cache accesses")));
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
        let counts = [count(7, 14.0), count(50, 100.0), count(100, 300.0)];
        let reading = Reading {
            plan: &plan,
            counts: (0..).map(|event| (Part::WholeTarget, event)).zip(counts).collect(),
            thread_names: &BTreeMap::new(),
            time: Duration::ZERO,
            span: Duration::ZERO,
            is_interrupted: false,
        };
        for (scales, ratio) in [(true, 3.0), (false, 2.0)] {
            let mut runs = Runs::new(scales);
            runs.add(&reading);
            assert_eq!(runs.metric(runs.rows()[2]), Some((ratio, "insn per cycle")));
        }
    }
}
